// Runs one operation on the CPU back end and compares it with the reference.

#ifndef TESTS_ENGINE_CPU_HARNESS_H_
#define TESTS_ENGINE_CPU_HARNESS_H_

#include <cstdint>
#include <functional>
#include <initializer_list>
#include <random>
#include <vector>

#include "engine/backends/backend.h"

namespace inferry::cpu {

class Random {
 public:
  // The same sequence each time, unless --gtest_random_seed names another.
  Random();

  // From `low` to `high`, both included.
  int64_t Int(int64_t low, int64_t high);
  bool Coin() { return Int(0, 1) == 1; }
  template <typename T>
  T Pick(std::initializer_list<T> choices) {
    return choices.begin()[Int(0, std::ssize(choices) - 1)];
  }

  // Mostly small, with one axis that is sometimes long enough for several
  // vectors or tasks.
  Shape AnyShape(int rank);
  // `shape` with some sizes replaced by 1.
  Shape Narrowed(Shape shape);
  DType AnyType();
  // Floats in [-reach, reach], or small whole numbers.
  Tensor Values(const Shape& shape, DType dtype = DType::kF32, float reach = 2);
  // The same with a few NaNs and infinities.
  Tensor Awkward(const Shape& shape);

 private:
  std::mt19937 engine_;
};

struct Sliding {
  Window window;
  Shape input;  // Without the channels.
};

// `wild` allows more padding than the window can cross.
Sliding AnySliding(Random& random, int rank, bool wild);

struct Case {
  Op op;
  std::vector<Tensor> inputs;
  std::vector<int> constants;
  // Whether the graph leaves all but the last size of each variable open.
  bool open = false;
  // An element may be off by this much times (floor + its magnitude).
  double tolerance = 0;
  double floor = 1;
  // The share of u8 results, rounded up, that may be one level off.
  double near_ties = 0;
};

// A graph of the one operation; null if the builder found it needless.
std::shared_ptr<const Graph> GraphOf(const Case& test);

// Binds `kernel` to the sizes of `test` and runs it alone, on several threads,
// and in place, which must all give the same bits. Every buffer touches a page
// that may not be read.
void ExpectKernelAgrees(const Kernel& kernel, const Case& test);
// The same for the back end's own kernel. Half the cases of a Repeat may need
// none; those that the builder rewrites run as a network.
void ExpectAgrees(const Case& test);

// What running `test` returns.
absl::Status StatusOfRun(const Case& test);

// Calls `body` `rounds` times on each instruction set that this processor has,
// and stops at the first failure.
void OnEachTarget(int rounds, const std::function<void(Random&)>& body);
// The same on the best one alone.
void Repeat(int rounds, const std::function<void(Random&)>& body);

}  // namespace inferry::cpu

#endif  // TESTS_ENGINE_CPU_HARNESS_H_
