// A profile's bounds, and what goes on beside it.

#include "server/tasks/profiler.h"

#include <atomic>
#include <future>
#include <memory>
#include <thread>

#include "engine/tensor/convert.h"
#include "gtest/gtest.h"
#include "server/base/overload.h"
#include "tests/fuzz/support/folder.h"
#include "tests/threads/stack.h"

namespace inferry::test {
namespace {

using Result = absl::StatusOr<Profile>;

std::string WriteTanh(const std::filesystem::path& repository) {
  WriteModel(repository / "m", "[-1, -1, -1, -1]", "tanh", "");
  return repository;
}

class ProfilerTest : public ::testing::Test {
 protected:
  void SetUp() override { ASSERT_TRUE(stack.repository.Start().ok()); }

  std::future<Result> Begin(int size = 2) {
    auto promise = std::make_shared<std::promise<Result>>();
    const TicketPtr ticket = stack.NewTicket();
    // The profiler asks this once before it starts, and before every run.
    ticket->caller.cancelled = [this] { return on_check(checks++); };
    profiler.TimeSteps(
        stack.repository.Find("m").value(), size, ticket,
        [promise](const Result& result) { promise->set_value(result); });
    return promise->get_future();
  }

  // Returns with the profile halted before its second run, until `go`.
  std::future<Result> BeginAndHalt() {
    on_check = [this](int check) {
      if (check != 2) return false;
      halted.set_value();
      go.get_future().wait();
      return false;
    };
    std::future<Result> result = Begin();
    halted.get_future().wait();
    return result;
  }

  const fuzz::Folder folder{{}};
  Stack stack{{.folders = {WriteTanh(folder.path())}}};
  Clock::time_point now;
  int checks = 0;
  std::function<bool(int)> on_check = [](int /*check*/) { return false; };
  std::promise<void> halted;
  std::promise<void> go;
  Profiler profiler{[this] { return now; }};
};

TEST_F(ProfilerTest, AFastModelRunsTwentyTimesAndIsNotCounted) {
  const Result profile = Begin(5).get();
  ASSERT_TRUE(profile.ok()) << profile.status();
  EXPECT_EQ(profile->times.runs(), 20);
  EXPECT_EQ(profile->inputs.at(0).shape, (Shape{1, 5, 5, 5}));
  EXPECT_EQ(
      stack.repository.Find("m").value()->statistics().Read().execution_count,
      0);
}

TEST_F(ProfilerTest, NoRunStartsAfterTwoSeconds) {
  on_check = [this](int /*check*/) {
    now += std::chrono::milliseconds(700);
    return false;
  };
  EXPECT_EQ(Begin().get().value().times.runs(), 3);
}

TEST_F(ProfilerTest, ACallerThatLeavesEndsIt) {
  on_check = [](int check) { return check == 3; };
  EXPECT_TRUE(absl::IsCancelled(Begin().get().status()));
  EXPECT_EQ(checks, 4);
}

TEST_F(ProfilerTest, InputsPastTheBudgetAreRefused) {
  EXPECT_TRUE(absl::IsResourceExhausted(Begin(1024).get().status()));
  EXPECT_TRUE(Begin().get().ok());
}

TEST_F(ProfilerTest, RequestsGoOnButASecondProfileIsRefused) {
  std::future<Result> first = BeginAndHalt();
  EXPECT_TRUE(OverloadOf(Begin().get().status()).has_value());

  std::promise<absl::Status> answered;
  stack.tasks.Predict(
      {.model = "m",
       .inputs = {{"x",
                   MakeTensor<float>(DType::kF32, {1, 1, 1, 1}, {0}).value()}},
       .ticket = stack.NewTicket()},
      {}, [&](const auto& answer) { answered.set_value(answer.status()); });
  EXPECT_TRUE(answered.get_future().get().ok());

  go.set_value();
  EXPECT_TRUE(first.get().ok());
  EXPECT_TRUE(Begin().get().ok());
}

TEST_F(ProfilerTest, StoppingEndsItAndRefusesMore) {
  std::future<Result> first = BeginAndHalt();
  const std::jthread stopper([this] { profiler.Stop(); });
  // Only once it is stopping does it answer while its thread is halted.
  const auto refused = std::make_shared<std::atomic<bool>>(false);
  while (!*refused) {
    profiler.ListSteps(
        stack.repository.Find("m").value(), stack.NewTicket(),
        [refused](const auto& steps) { *refused = !steps.ok(); });
    std::this_thread::sleep_for(std::chrono::milliseconds(1));
  }
  go.set_value();
  EXPECT_TRUE(absl::IsUnavailable(first.get().status()));
  EXPECT_TRUE(absl::IsUnavailable(Begin().get().status()));
}

}  // namespace
}  // namespace inferry::test
