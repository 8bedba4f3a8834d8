// Elementwise operations on views, which a kernel computes as it loads them.

#ifndef ENGINE_BACKENDS_GPU_KERNELS_FORMULA_H_
#define ENGINE_BACKENDS_GPU_KERNELS_FORMULA_H_

#include <utility>
#include <vector>

#include "engine/backends/gpu/kernels/kernel_writer.h"
#include "engine/backends/gpu/kernels/view.h"
#include "engine/graph/graph.h"

namespace inferry::gpu {

// Whether a formula can hold `node`. It has no way to report a division of
// integers by zero, so the divisor must be a constant without one.
bool IsFormula(const Graph& graph, const Node& node);

// Its value is that of the last term. Only a Cast rounds to 16 bits.
// Thread-compatible.
class Formula {
 public:
  using Term = int;

  explicit Formula(Shape shape) : shape_(std::move(shape)) {}
  static Formula Of(const View& view);

  // Each has the formula's shape.
  const std::vector<View>& views() const { return views_; }
  const Shape& shape() const { return shape_; }
  Term last() const { return static_cast<Term>(terms_.size()) - 1; }

  // `view` broadcasts.
  Term Read(const View& view);
  Term Constant(float value);
  // A Unary, Binary, Select or Cast.
  Term Apply(const Op& op, std::vector<Term> operands);

  // Computes the value from an element of each view.
  Code Write(KernelWriter& k, const Codes& elements) const;

 private:
  struct Definition {
    enum Kind : uint8_t { kView, kConstant, kOperation };

    Kind kind;
    DType dtype;
    float constant = 0;
    Op op;
    std::vector<Term> operands;
  };

  Shape shape_;
  std::vector<View> views_;
  std::vector<Definition> terms_;
};

}  // namespace inferry::gpu

#endif  // ENGINE_BACKENDS_GPU_KERNELS_FORMULA_H_
