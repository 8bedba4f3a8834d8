#include "engine/backends/cpu/conv/window_rows.h"

#include <utility>

namespace inferry::cpu {

WindowRows::WindowRows(const Window& window, const BindArgs& args)
    : axes_(AxesOf(window, args.inputs[0].shape, args.outputs[0].shape)),
      channels_(args.outputs[0].shape.back()) {
  if (axes_.empty()) axes_.emplace_back();
  count_ = ElementCount(args.outputs[0].shape) / size();
}

WindowRows::Row WindowRows::At(int64_t index, int64_t pitch) const {
  Row row = {0, {{0, 0}}, 1};
  int64_t stride = axes_.back().input * pitch;
  int64_t tap_stride = axes_.back().size;
  for (auto axis = axes_.rbegin() + 1; axis != axes_.rend(); ++axis) {
    const int64_t position = index % axis->output;
    const int64_t end = axis->TapsBefore(position, axis->input);
    decltype(row.sources) wider;
    for (int64_t k = axis->TapsBefore(position, 0); k < end; ++k) {
      const int64_t at = axis->start(position) + k * axis->dilation;
      for (const auto& [offset, tap] : row.sources)
        wider.push_back({offset + at * stride, tap + k * tap_stride});
    }
    row.sources = std::move(wider);
    row.padded_sources *= axis->TapsBefore(position, axis->input + axis->after);
    index /= axis->output;
    stride *= axis->input;
    tap_stride *= axis->size;
  }
  row.start = index * stride;
  return row;
}

}  // namespace inferry::cpu
