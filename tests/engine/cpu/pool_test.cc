#include <gtest/gtest.h>

#include "tests/engine/cpu/conv_cases.h"

namespace inferry::cpu {
namespace {

TEST(Pool, LongRowsUnderWideWindowsAreCutIntoTasks) {
  OnEachTarget(4, [](Random& random) {
    const int64_t stride = random.Int(1, 2);
    const Window window = {{500},
                           {stride},
                           {random.Int(1, 2)},
                           {random.Int(0, 499)},
                           {random.Int(0, 499)}};
    const Shape shape = {1, 1000 + 1400 * stride, 13};
    if (random.Coin())
      return ExpectAgrees(ConvCase(random, {window, {1, shape[1]}}, 1, 13, 13));
    ExpectAgrees({.op = op::Pool{static_cast<op::Pool::Kind>(random.Int(0, 2)),
                                 window, random.Coin()},
                  .inputs = {random.Values(shape)},
                  .tolerance = 1e-6});
  });
}

TEST(Pool, AnyWindow) {
  OnEachTarget(100, [](Random& random) {
    Sliding sliding = AnySliding(random, random.Int(1, 3), random.Coin());
    sliding.input.push_back(random.Pick({1, 3, 6, 16, 21}));
    ExpectAgrees({.op = op::Pool{static_cast<op::Pool::Kind>(random.Int(0, 2)),
                                 sliding.window, random.Coin()},
                  .inputs = {random.Awkward(sliding.input)},
                  .tolerance = 1e-6});
  });
}

}  // namespace
}  // namespace inferry::cpu
