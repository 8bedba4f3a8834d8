// The table of sequences, with a clock of its own and a model that the test
// answers for.

#include "server/tasks/sequences.h"

#include <chrono>
#include <memory>
#include <thread>
#include <vector>

#include "gtest/gtest.h"
#include "server/servables/sequencing.h"

namespace inferry::test {
namespace {

using std::chrono::seconds;

// Its state is a byte longer after each step, and is also its answer.
class Lengthener final : public Servable {
 public:
  explicit Lengthener(Metrics& metrics) : Servable(Info(), metrics) {}

  absl::Status Offers(Task) const override { return absl::OkStatus(); }
  std::string ListContexts() const override { return ""; }
  std::string UnbatchableReason() const override { return ""; }
  std::vector<StepReport> ListSteps() const override { return {}; }
  absl::StatusOr<std::shared_ptr<const Announcement>> Screen(
      const Caller&) const override {
    return nullptr;
  }

  int64_t growth = 1;

 private:
  static ServableInfo Info() {
    Signature signature = {.model_inputs = {{"before"}},
                           .model_outputs = {{"after"}}};
    signature.sequencing = std::make_shared<Sequencing>(
        Sequencing{.step_view = signature, .state = {StateSpec()}});
    return {"m", "1", signature};
  }

  absl::Status Start(Query, Inputs inputs, const TicketPtr&,
                     Done done) const override {
    const int64_t size = inputs.tensors[0].value_or(Tensor()).size() + growth;
    done(Results(std::vector<NamedTensor>{
        {"after", Tensor::Zeros(DType::kU8, {size}).value()}}));
    return absl::OkStatus();
  }
};

class SequencesTest : public ::testing::Test {
 protected:
  // The length of the state after the step.
  absl::StatusOr<int64_t> Step(uint64_t id, bool starts = false,
                               bool is_cancelled = false) {
    const auto ticket = std::make_shared<Ticket>(budget);
    ticket->caller.cancelled = [is_cancelled] { return is_cancelled; };
    absl::StatusOr<int64_t> length;
    sequences.Step(
        {model, "", {id, starts}, ticket},
        [](const Servable&) { return Inputs(); },
        [&](const Servable&, const absl::StatusOr<Results>& made) {
          if (made.ok()) {
            length = std::get<std::vector<NamedTensor>>(*made)[0].tensor.size();
          } else {
            length = made.status();
          }
        });
    return length;
  }

  void SweepAt(seconds time) { sequences.Sweep(Clock::time_point(time)); }

  MemoryBudget budget{128 << 20};
  Metrics metrics{"0"};
  const std::shared_ptr<Lengthener> model =
      std::make_shared<Lengthener>(metrics);
  Sequences sequences{budget, [](const std::string&) { return 0; }};
};

TEST_F(SequencesTest, OnlyAnIdleOneExpires) {
  ASSERT_EQ(*Step(1, true), 1);
  ASSERT_EQ(*Step(2, true), 1);
  SweepAt(seconds(100));
  SweepAt(seconds(160));
  EXPECT_EQ(*Step(1), 2);
  SweepAt(seconds(161));
  EXPECT_EQ(*Step(1), 3);
  EXPECT_TRUE(absl::IsInvalidArgument(Step(2).status()));
  SweepAt(seconds(162));
  SweepAt(seconds(223));
  EXPECT_EQ(budget.used(), 0);
}

TEST_F(SequencesTest, ACancelledStepLeavesTheState) {
  ASSERT_EQ(*Step(1, true), 1);
  EXPECT_TRUE(absl::IsCancelled(Step(1, false, true).status()));
  EXPECT_EQ(*Step(1), 2);
}

TEST_F(SequencesTest, TheirNumberIsBounded) {
  for (uint64_t id = 1; id <= Sequences::kMostOpen; ++id)
    ASSERT_TRUE(Step(id, true).ok());
  EXPECT_TRUE(absl::IsResourceExhausted(Step(UINT64_MAX, true).status()));
  EXPECT_EQ(*Step(1), 2);
  EXPECT_EQ(*Step(1, true), 1);
}

TEST_F(SequencesTest, TheirMemoryIsBounded) {
  model->growth = 20 << 20;
  ASSERT_TRUE(Step(1, true).ok());
  EXPECT_TRUE(absl::IsResourceExhausted(Step(1).status()));
  model->growth = 1;
  EXPECT_EQ(*Step(1), (20 << 20) + 1);
}

TEST_F(SequencesTest, StepsFromManyThreadsRunOneAtATime) {
  ASSERT_TRUE(Step(1, true).ok());
  std::vector<std::jthread> threads(4);
  for (std::jthread& thread : threads) {
    thread = std::jthread([this] {
      for (int i = 0; i < 500; ++i) {
        sequences.Step(
            {model, "", {uint64_t{1}}, std::make_shared<Ticket>(budget)},
            [](const Servable&) { return Inputs(); },
            [](const Servable&, const absl::StatusOr<Results>&) {});
        if (i % 50 == 0) SweepAt(seconds(0));
      }
    });
  }
  threads.clear();
  EXPECT_EQ(*Step(1), 2002);
}

}  // namespace
}  // namespace inferry::test
