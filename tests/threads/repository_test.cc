// Requests race with loads, unloads and changed files.

#include <atomic>
#include <fstream>
#include <functional>
#include <future>
#include <thread>
#include <vector>

#include "engine/tensor/convert.h"
#include "gtest/gtest.h"
#include "tests/fuzz/support/folder.h"
#include "tests/threads/stack.h"

namespace inferry::test {
namespace {

constexpr int kVersions = 12;
constexpr int kClients = 3;

// Version N adds N to its input.
void WriteVersion(const std::filesystem::path& model, int version) {
  const std::string name = std::to_string(version);
  WriteModel(model / ".draft", "[-1, 2]", "_plus_scalar",
             R"("scalar": ")" + name + "\"");
  std::filesystem::rename(model / ".draft", model / name);
}

template <typename Result, typename Start>
Result Await(const Start& start) {
  auto promise = std::make_shared<std::promise<Result>>();
  start([promise](const Result& result) { promise->set_value(result); });
  return promise->get_future().get();
}

// Keeps asking until it is destroyed. Each answer must be that of the version
// that it names.
class Traffic {
 public:
  Traffic(Stack& stack, bool may_be_unloaded, std::string model = "m")
      : stack_(stack),
        model_(std::move(model)),
        may_be_unloaded_(may_be_unloaded) {
    for (int i = 0; i < kClients; ++i) {
      threads_.emplace_back([this, i](const std::stop_token& stop) {
        for (int n = 0; !stop.stop_requested(); ++n)
          Ask(100 * i + n % 100, n % 5 == 0);
      });
    }
    threads_.emplace_back([&stack](const std::stop_token& stop) {
      while (!stop.stop_requested()) {
        EXPECT_TRUE(stack.repository.Index().ok());
        stack.repository.UpdateMetrics();
        stack.metrics.Serialize();
        stack.scheduler.Sweep();
        stack.repository.Sweep(std::chrono::hours(1));
      }
    });
  }

  void AwaitAnswerOf(int version) const {
    while (newest_ < version) std::this_thread::yield();
  }

 private:
  void Ask(float x, bool gives_up) {
    Request request = {
        .model = model_,
        .inputs = {{"x",
                    MakeTensor<float>(DType::kF32, {1, 2}, {x, -x}).value()}},
        .ticket = stack_.NewTicket()};
    request.ticket->caller.cancelled = [gives_up] { return gives_up; };
    const auto answer =
        Await<absl::StatusOr<Answer<NamedTensor>>>([&](const auto& reply) {
          stack_.tasks.Predict(std::move(request), {}, reply);
        });
    if (gives_up && absl::IsCancelled(answer.status())) return;
    if (may_be_unloaded_ && absl::IsFailedPrecondition(answer.status())) return;
    ASSERT_TRUE(answer.ok()) << answer.status();
    // An ensemble does not name its member's version, but has only one.
    const int version =
        model_ == "m" ? std::stoi(answer->model_version)
                      : static_cast<int>(
                            answer->results[0].tensor.values<float>()[0] - x);
    for (const NamedTensor& output : answer->results) {
      EXPECT_EQ(ToVector<float>(output.tensor),
                (std::vector{version + x, version - x}));
    }
    newest_ = version;
  }

  Stack& stack_;
  const std::string model_;
  const bool may_be_unloaded_;
  std::atomic<int> newest_ = 0;
  std::vector<std::jthread> threads_;  // Last, so that they end first.
};

TEST(RepositoryThreads, LoadsAndUnloadsUnderTraffic) {
  const fuzz::Folder folder({});
  WriteVersion(folder.path() / "m", 1);
  Stack stack({.folders = {folder.path()},
               .mode = ControlMode::kExplicit,
               .startup_models = {"m"}});
  ASSERT_TRUE(stack.repository.Start().ok());
  const Traffic traffic(stack, /*may_be_unloaded=*/true);
  for (int version = 2; version <= kVersions; ++version) {
    if (version % 3 == 0) {
      ASSERT_TRUE(Await<absl::Status>([&](const auto& done) {
                    stack.repository.Unload("m", done);
                  }).ok());
    }
    WriteVersion(folder.path() / "m", version);
    stack.repository.Rescan([](const absl::Status&) {});
    ASSERT_TRUE(Await<absl::Status>([&](const auto& done) {
                  stack.repository.Load("m", std::nullopt, done);
                }).ok());
    traffic.AwaitAnswerOf(version);
  }
}

TEST(RepositoryThreads, FollowsItsFilesWithoutFailingARequest) {
  const fuzz::Folder folder({});
  WriteVersion(folder.path() / "m", 1);
  Stack stack({.folders = {folder.path()},
               .mode = ControlMode::kPoll,
               .poll_interval = std::chrono::milliseconds(1)});
  ASSERT_TRUE(stack.repository.Start().ok());
  const Traffic traffic(stack, /*may_be_unloaded=*/false);
  for (int version = 2; version <= 4; ++version) {
    WriteVersion(folder.path() / "m", version);
    traffic.AwaitAnswerOf(version);
  }
}

TEST(RepositoryThreads, SwapsAnEnsemblesMemberWithoutFailingARequest) {
  const fuzz::Folder folder({});
  WriteVersion(folder.path() / "m", 1);
  WriteModel(folder.path() / "same", "[-1, 2]", "_plus_scalar",
             R"("scalar": "0")");
  std::filesystem::create_directories(folder.path() / "fork");
  std::ofstream(folder.path() / "fork/config.pbtxt") << R"(
      platform: "ensemble" max_batch_size: 4
      input { name: "x" data_type: TYPE_FP32 dims: 2 }
      output { name: "a" data_type: TYPE_FP32 dims: 2 }
      output { name: "b" data_type: TYPE_FP32 dims: 2 }
      ensemble_scheduling {
        max_inflight_requests: 2
        step { model_name: "m" model_version: -1
               input_map { key: "x" value: "x" }
               output_map { key: "y_output" value: "sum" } }
        step { model_name: "same" model_version: -1
               input_map { key: "x" value: "sum" }
               output_map { key: "y_output" value: "a" } }
        step { model_name: "same" model_version: -1
               input_map { key: "x" value: "sum" }
               output_map { key: "y_output" value: "b" } }
      })";
  Stack stack({.folders = {folder.path()},
               .mode = ControlMode::kPoll,
               .poll_interval = std::chrono::milliseconds(1),
               .exit_on_error = true});
  ASSERT_EQ(stack.repository.Start(), absl::OkStatus());
  const Traffic traffic(stack, /*may_be_unloaded=*/false, "fork");
  for (int version = 2; version <= 4; ++version) {
    WriteVersion(folder.path() / "m", version);
    traffic.AwaitAnswerOf(version);
  }
}

}  // namespace
}  // namespace inferry::test
