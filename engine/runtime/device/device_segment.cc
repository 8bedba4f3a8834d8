#include "engine/runtime/device/device_segment.h"

#include <algorithm>
#include <set>
#include <utility>
#include <vector>

#include "engine/base/status.h"

namespace inferry {
namespace {

// Such an export is the import itself, as the host has it.
bool ExportsViewOf(const Segment& segment, Value import) {
  std::set<int> views = {import.id};
  for (const Step& step : segment.steps) {
    if (step.is_view() && views.contains(step.operands[0].id))
      views.insert(step.node.outputs[0].id);
  }
  return std::ranges::any_of(
      segment.exports, [&](Value value) { return views.contains(value.id); });
}

}  // namespace

absl::Status MoveToDevice(Program& program, gpu::Gpu& gpu,
                          Precision precision) {
  // Segments may share constants.
  std::unordered_map<int, size_t> places;
  std::vector<Tensor> tensors;
  for (const Segment& segment : program.segments) {
    for (const auto& [id, tensor] : segment.device_constants) {
      if (!places.emplace(id, tensors.size()).second) continue;
      tensors.push_back(tensor);
      program.device_weight_bytes += tensor.byte_size();
    }
  }
  ASSIGN_OR_RETURN(gpu::Resident uploaded, gpu.Upload(tensors));
  const auto weights = std::make_shared<gpu::Resident>(std::move(uploaded));
  for (Segment& segment : program.segments) {
    if (segment.on_device()) {
      segment.device = std::make_shared<DeviceSegment>(gpu, precision, weights);
      for (const auto& [id, tensor] : segment.device_constants) {
        segment.device->constants[id] = weights->addresses[places[id]];
      }
      segment.device->host_constants.swap(segment.device_constants);
    }
    if (!segment.closing_step) continue;
    for (Program& branch : segment.closing_step->branches) {
      RETURN_IF_ERROR(MoveToDevice(branch, gpu, precision));
      program.device_weight_bytes += branch.device_weight_bytes;
    }
  }
  program.weight_bytes += program.device_weight_bytes;
  return absl::OkStatus();
}

bool AcceptPictures(Program& program, const PictureInput& pictures) {
  const Value input = program.inputs[pictures.input];
  const auto has_input = [&](const Values& values) {
    return std::ranges::count(values, input) > 0;
  };
  const auto needs_it_on_host = [&](const Segment& segment) {
    return (!segment.on_device() && has_input(segment.imports)) ||
           ExportsViewOf(segment, input) ||
           (segment.closing_step &&
            has_input(segment.closing_step->node.inputs));
  };
  const Type& type = program.types[input.id];
  if (type.dtype != DType::kF32 ||
      type.dims[pictures.channel_axis] != pictures.channels() ||
      has_input(program.outputs) ||
      std::ranges::any_of(program.segments, needs_it_on_host)) {
    return false;
  }
  for (const Segment& segment : program.segments) {
    if (!has_input(segment.imports)) continue;
    segment.device->pictures = pictures;
    segment.device->pictures->input = static_cast<int>(
        std::ranges::find(segment.imports, input) - segment.imports.begin());
  }
  return true;
}

PlacedFilter PlaceFilter(const Program& program, BoxFilter filter) {
  const Value output = program.outputs[filter.output];
  if (std::ranges::count(program.outputs, output) > 1) return {};
  PlacedFilter placed;
  for (const Segment& segment : program.segments) {
    if (std::ranges::count(segment.imports, output) > 0 ||
        (segment.closing_step &&
         std::ranges::count(segment.closing_step->node.inputs, output) > 0)) {
      return {};
    }
    const auto place = std::ranges::find(segment.exports, output);
    if (!segment.on_device() || place == segment.exports.end()) continue;
    filter.output = static_cast<int>(place - segment.exports.begin());
    placed = {&segment, filter};
  }
  return placed;
}

}  // namespace inferry
