#include "engine/backends/cpu/conv/subsample.h"

#include <algorithm>
#include <array>
#include <utility>

#include "engine/backends/cpu/kernels.h"
#include "engine/backends/cpu/tasks.h"
#include "engine/base/status.h"

namespace inferry::cpu {

bool IsPointwise(const Window& window) {
  for (int i = 0; i < window.rank(); ++i) {
    if (window.size[i] != 1 || window.pad_before[i] != 0 ||
        window.pad_after[i] != 0) {
      return false;
    }
  }
  return true;
}

absl::StatusOr<Launch> WithSubsampledInput(Launch conv, const BindArgs& args) {
  const TensorType& input = args.inputs[0];
  TensorType kept = args.outputs[0];
  kept.shape.back() = input.shape.back();
  if (kept.shape == input.shape) return conv;
  Shape steps(input.shape.size(), 1);
  const Shape& strides = std::get<op::Conv>(args.op).window.strides;
  std::copy(strides.begin(), strides.end(), steps.begin() + 1);
  ASSIGN_OR_RETURN(
      Launch slice,
      BindCopy({op::Slice{Dims(steps.size()), steps, ToDims(kept.shape)},
                {&input, 1},
                {&kept, 1}}));
  return Launch{
      [slice = std::move(slice.run), conv = std::move(conv.run),
       bytes = ElementCount(kept.shape) * sizeof(float)](const RunArgs& run) {
        return WithLaunchScratch(bytes, [&](std::byte* pixels) {
          std::array<Buffer, 4> inputs;
          std::copy(run.inputs.begin(), run.inputs.end(), inputs.begin());
          inputs[0] = {pixels};
          RETURN_IF_ERROR(slice({run.inputs, {inputs.data(), 1}, run.team}));
          return conv({inputs, run.outputs, run.team});
        });
      },
      slice.bytes + conv.bytes};
}

}  // namespace inferry::cpu
