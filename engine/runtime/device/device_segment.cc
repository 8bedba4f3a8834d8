#include "engine/runtime/device/device_segment.h"

#include <algorithm>
#include <utility>
#include <vector>

#include "engine/base/status.h"

namespace inferry {

absl::Status MoveToDevice(Program& program, gpu::Gpu& gpu,
                          Precision precision) {
  // Segments may share constants.
  std::unordered_map<int, size_t> places;
  std::vector<Tensor> tensors;
  for (const Segment& segment : program.segments) {
    for (const auto& [id, tensor] : segment.device_constants) {
      if (!places.emplace(id, tensors.size()).second) continue;
      tensors.push_back(tensor);
      program.weight_bytes += tensor.byte_size();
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
      program.weight_bytes -= branch.weight_bytes;
      RETURN_IF_ERROR(MoveToDevice(branch, gpu, precision));
      program.weight_bytes += branch.weight_bytes;
    }
  }
  return absl::OkStatus();
}

bool AcceptBytes(Program& program, const ByteInput& byte_input) {
  const Value input = program.inputs[byte_input.input];
  const auto has_input = [&](const Values& values) {
    return std::ranges::count(values, input) > 0;
  };
  const auto needs_it_on_host = [&](const Segment& segment) {
    return (!segment.on_device() && has_input(segment.imports)) ||
           (segment.closing_step &&
            has_input(segment.closing_step->node.inputs));
  };
  const Type& type = program.types[input.id];
  if (type.dtype != DType::kF32 ||
      type.dims[byte_input.channel_axis] != std::ssize(byte_input.mean) ||
      has_input(program.outputs) ||
      std::ranges::any_of(program.segments, needs_it_on_host)) {
    return false;
  }
  for (const Segment& segment : program.segments) {
    if (!has_input(segment.imports)) continue;
    segment.device->byte_input = byte_input;
    segment.device->byte_input->input = static_cast<int>(
        std::ranges::find(segment.imports, input) - segment.imports.begin());
  }
  return true;
}

}  // namespace inferry
