// The GPU's operations. Each function adds to a script what writes `out`, which
// is not empty. A view is dense unless its function says that it may be any.

#ifndef ENGINE_BACKENDS_GPU_KERNELS_KERNELS_H_
#define ENGINE_BACKENDS_GPU_KERNELS_KERNELS_H_

#include <optional>
#include <span>
#include <vector>

#include "absl/functional/function_ref.h"
#include "engine/backends/fusion/attention_pattern.h"
#include "engine/backends/gpu/kernels/formula.h"
#include "engine/backends/gpu/kernels/script.h"
#include "engine/backends/gpu/kernels/view.h"
#include "engine/graph/op.h"
#include "engine/tensor/box_filter.h"
#include "engine/tensor/picture_record.h"

namespace inferry::gpu {

// map.cc. Any views; `out` may also be one of the formula's.
void Map(Script& s, const Formula& formula, const View& out);
// Converts between float types.
void Copy(Script& s, const View& from, const View& out);
// `view` itself if it is dense and of `dtype`, or else such a copy in scratch.
View Densified(Script& s, const View& view, DType dtype);

// lines.cc. On floats.
void Reduce(Script& s, const op::Reduce& op, const Formula& x, const View& out);
// With `zeroes_nans`, a result that is not a number becomes 0.
void Softmax(Script& s, const op::Softmax& op, bool zeroes_nans,
             const Formula& x, const View& out);
void LayerNorm(Script& s, const op::LayerNorm& op, std::span<const View> in,
               const View& out);

// indexing.cc
void Pad(Script& s, const op::Pad& op, std::span<const View> in,
         const View& out);
void Gather(Script& s, int axis, std::span<const View> in, const View& out);
void GatherElements(Script& s, int axis, std::span<const View> in,
                    const View& out);
void CumulativeSum(Script& s, int axis, const View& x, const View& out);
void Iota(Script& s, const View& out);
// On floats. `scales` is empty, or has one for each axis.
void Resize(Script& s, const op::Resize& op, std::span<const float> scales,
            const View& x, const View& out);

// tail.cc
// What follows the sums of a product, in this order. The views broadcast.
struct Tail {
  bool empty() const {
    return !bias && !activation && !residual && !final_activation;
  }
  // Continues `formula` from its last term.
  void AppendTo(Formula& formula) const;
  // Writes `out` from `sums`, which may be the same view.
  void Apply(Script& s, const View& sums, const View& out) const;
  // Offers ever plainer epilogues until `attempt` takes one, with the bias and
  // the residual for it, and then does the rest. False if it takes none.
  bool TryEpilogues(Script& s, const View& out,
                    absl::FunctionRef<bool(const Epilogue&, const View& bias,
                                           const View& residual)>
                        attempt) const;

  std::optional<View> bias;
  std::optional<op::Unary> activation;
  std::optional<View> residual;
  std::optional<op::Unary> final_activation;
};

// products.cc. Any views of floats: [..., M, K] and [..., K, N], which
// broadcast, to [..., M, N]. With a tail, they are matrices and `out` is dense.
void Multiply(Script& s, const View& left, const View& right, const View& out,
              const Tail& tail = {});
// attention.cc. Its inputs have the element type of `out`.
void Attend(Script& s, const AttentionLayout& layout, const View& out);

// packed_attention.cc. A head's depth is from 1 to this.
inline constexpr int64_t kDeepestPackedHead = 128;
void AttendPacked(Script& s, const op::Attention& op, std::span<const View> in,
                  const View& out);

// windows.cc
void Pool(Script& s, const op::Pool& op, const View& x, const View& out);
// Each row of `out` gets the window of one output pixel, from `first` on.
void CopyWindows(Script& s, std::span<const WindowAxis> axes, const View& x,
                 int64_t first, const View& out);
// A thread for each output. `filters` is any view of [O, taps, C / groups].
void ConvolveDirectly(Script& s, std::span<const WindowAxis> axes,
                      const View& x, const View& filters, const Tail& tail,
                      const View& out);

// pictures.cc. `records` has the shape of `out`, which is f32.
void DrawPictures(Script& s, const PictureInput& input, const View& records,
                  const View& out);

// boxes.cc. `x` is f32 [pictures, boxes, values], with any strides.
// Sets a byte of `out` for each box: whether the filter keeps it.
void MarkBoxes(Script& s, const BoxFilter& filter, const View& x,
               const View& out);
// Each row of `out` gets the box that has its i32 among `places`.
void CopyBoxes(Script& s, const View& x, const View& places, const View& out);

// convolution.cc
void Convolve(Script& s, const op::Conv& op, std::span<const View> in,
              const View& out);

}  // namespace inferry::gpu

#endif  // ENGINE_BACKENDS_GPU_KERNELS_KERNELS_H_
