// Bounds a run on made-up inputs, whose values may ask for anything: a seeded
// "speed" near 0 makes hours of speech.

#ifndef ENGINE_RUNTIME_PROBE_BUDGET_H_
#define ENGINE_RUNTIME_PROBE_BUDGET_H_

#include <cstddef>
#include <span>

#include "absl/status/status.h"
#include "engine/graph/op.h"
#include "engine/tensor/shape.h"

namespace inferry {

// Counts work and not time, so that every load decides alike. The unit is one
// floating-point operation of a fast product. Not thread-safe.
class ProbeBudget {
 public:
  // Each of the `rows` has a whole allowance.
  ProbeBudget(bool sizes_are_made_up, int rows)
      : sizes_are_made_up_(sizes_are_made_up), rows_(rows) {}

  // Work at made-up sizes tells less about requests, so less of it is allowed.
  bool sizes_are_made_up() const { return sizes_are_made_up_; }
  // From a step on whose results' sizes depend on the values.
  void NoteSizesFromData();

  // DeadlineExceeded unless `work` is left, and the run may hold `bytes`.
  absl::Status Admit(double work, size_t bytes) const;
  void Spend(double work) { spent_ += work; }

 private:
  bool sizes_are_made_up_;
  const int rows_;
  double spent_ = 0;  // Since the sizes became made up, if they did.
};

// What planning one step costs, launching it, and a loop's iteration.
inline constexpr double kWorkToPlan = 2e6;
inline constexpr double kWorkToLaunch = 5e4;
inline constexpr double kWorkToIterate = 2e5;
// For each byte of a run that is planned in a loop. The plans lie between the
// tensors of a value that grows, so that the heap cannot reuse their room.
inline constexpr double kWorkPerByteInLoop = 256;
// How much slower than the others the reference back end is.
inline constexpr double kReferenceSlowdown = 30;

// A rough count for one operation on a fast back end, beside its products.
double WorkBesideProducts(const Op& op, std::span<const Shape> inputs,
                          const Shape& output);

}  // namespace inferry

#endif  // ENGINE_RUNTIME_PROBE_BUDGET_H_
