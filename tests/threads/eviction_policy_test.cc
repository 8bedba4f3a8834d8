#include "server/repository/eviction_policy.h"

#include <chrono>
#include <vector>

#include "gtest/gtest.h"

namespace inferry {
namespace {

using namespace std::chrono_literals;  // NOLINT(google-build-using-namespace)

constexpr Clock::time_point kChoiceTime(1h);

std::string Evicted(const std::vector<EvictionCandidate>& candidates,
                    Clock::duration waited, bool may_drain = true) {
  const EvictionCandidate* const chosen =
      ChooseEviction(candidates, kChoiceTime, waited, may_drain);
  return chosen != nullptr ? chosen->name : "none";
}

TEST(EvictionPolicy, TakesTheIdleOneThatWasUsedLongestAgo) {
  EXPECT_EQ(Evicted({{"newer", kChoiceTime - 5s, 1s},
                     {"older", kChoiceTime - 9s, 1s},
                     {"held", kChoiceTime - 20s, 1s, true}},
                    1min),
            "older");
}

TEST(EvictionPolicy, SparesAModelForItsLoadTimeUntilTheWaitIsLong) {
  EXPECT_EQ(Evicted({{"a", kChoiceTime - 99ms, 100ms}}, 399ms), "none");
  EXPECT_EQ(Evicted({{"a", kChoiceTime - 100ms, 100ms}}, 0ms), "a");
  EXPECT_EQ(Evicted({{"a", kChoiceTime, 100ms}}, 400ms), "a");
  EXPECT_EQ(Evicted({{"slow", kChoiceTime, 1min}}, 4s), "slow");
}

TEST(EvictionPolicy, DrainsABusyModelOnlyForAnOverdueLoad) {
  EXPECT_EQ(Evicted({{"a", kChoiceTime - 1min, 100ms, true}}, 399ms), "none");
  EXPECT_EQ(Evicted({{"a", kChoiceTime, 100ms, true}}, 400ms), "a");
  EXPECT_EQ(
      Evicted({{"a", kChoiceTime, 100ms, true}}, 400ms, /*may_drain=*/false),
      "none");
  EXPECT_EQ(Evicted({{"sequences", kChoiceTime, 100ms, true, false}}, 1min),
            "none");
}

}  // namespace
}  // namespace inferry
