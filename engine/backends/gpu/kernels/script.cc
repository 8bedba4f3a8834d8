#include "engine/backends/gpu/kernels/script.h"

#include <algorithm>
#include <numeric>
#include <utility>

#include "engine/backends/gpu/device/gpu.h"
#include "engine/base/status.h"

namespace inferry::gpu {

Place Script::TakeScratch(size_t bytes) {
  const Place place = {Place::kScratch, 0, scratch_top_};
  scratch_top_ += Aligned(bytes);
  launch_.scratch_bytes = std::max(launch_.scratch_bytes, scratch_top_);
  return place;
}

View Script::Scratch(DType dtype, const Shape& shape) {
  const absl::StatusOr<int64_t> count = CheckedElementCount(shape);
  Fail(count.status());
  return View::Dense(TakeScratch(count.value_or(0) * SizeOf(dtype)), dtype,
                     shape);
}

View Script::Table(const absl::StatusOr<Tensor>& tensor) {
  Fail(tensor.status());
  if (!status_.ok()) return {};
  absl::StatusOr<Resident> resident = gpu_.Upload({&*tensor, 1});
  Fail(resident.status());
  if (!status_.ok()) return {};
  tables_.push_back(std::make_shared<const Resident>(*std::move(resident)));
  launch_.bytes += tensor->byte_size();
  return View::Dense({Place::kTable, static_cast<int>(tables_.size()) - 1},
                     tensor->dtype(), tensor->shape());
}

View Script::Fault(int64_t size) {
  launch_.indexed_size = size;
  return View::Dense({Place::kFault}, DType::kI64, {});
}

const DeviceInfo& Script::device() const { return gpu_.info(); }

KernelWriter Script::NewKernel() const {
  return KernelWriter(gpu_.info().group_size);
}

void Script::Run(KernelWriter kernel) {
  KernelText text = std::move(kernel).Finish();
  if (!status_.ok() || text.groups == 0) return;
  const absl::StatusOr<const Function*> function =
      gpu_.FunctionFor(text.source);
  if (!function.ok()) return Fail(function.status());
  commands_.push_back({std::move(text.buffers), *function,
                       static_cast<uint32_t>(text.groups),
                       std::move(text.numbers)});
}

template <typename Spec>
bool Script::Try(Spec spec, std::span<const View> operands) {
  if (!status_.ok()) return true;
  spec.arithmetic = {operands.front().dtype, allows_tf32_};
  Command command;
  for (const View& operand : operands) {
    command.places.push_back(operand.place);
    spec.arithmetic.alignment = static_cast<int>(
        std::gcd<size_t>(spec.arithmetic.alignment, operand.place.offset));
  }
  const auto routine = gpu_.routines().For(spec);
  Fail(routine.status());
  if (!routine.ok() || *routine == nullptr) return !routine.ok();
  command.routine = *routine;
  command.spec = std::move(spec);
  const Scope scope(*this);
  command.places.push_back(TakeScratch(command.routine->workspace_bytes()));
  commands_.push_back(std::move(command));
  return true;
}

bool Script::TryRoutine(ProductSpec spec, std::span<const View> operands) {
  return Try(spec, operands);
}

bool Script::TryRoutine(ConvolutionSpec spec, std::span<const View> operands) {
  return Try(std::move(spec), operands);
}

bool Script::TryRoutine(AttentionSpec spec, std::span<const View> operands) {
  return Try(spec, operands);
}

absl::Status Script::Enqueue(Gpu& gpu, const Command& command,
                             const Tables& tables, const RunArgs& run) {
  const auto start_of = [&](const Place& place) -> Address {
    switch (place.kind) {
      case Place::kInput:
        return {run.inputs[place.index].handle, run.inputs[place.index].offset};
      case Place::kOutput:
        return {run.outputs[0].handle, run.outputs[0].offset};
      case Place::kScratch:
        return run.device->scratch;
      case Place::kTable:
        return tables[place.index]->addresses[0];
      case Place::kFault:
        return run.device->fault;
      case Place::kNone:
        break;
    }
    return {};
  };
  std::vector<Address> addresses;
  addresses.reserve(command.places.size());
  for (const Place& place : command.places) {
    addresses.emplace_back(start_of(place)).offset += place.offset;
  }
  Stream& stream = run.device->stream;
  if (command.routine == nullptr) {
    return stream.Launch(*command.function, command.groups, addresses,
                         command.numbers);
  }
  absl::Status status = command.routine->Enqueue(
      stream, std::span(addresses).first(addresses.size() - 1),
      addresses.back());
  if (status.ok() || absl::IsResourceExhausted(status) ||
      run.device->is_recorded)
    return status;
  // The cause may be a fault in earlier work.
  RETURN_IF_ERROR(stream.Finish());
  gpu.routines().Decline(command.spec, status);
  return status;
}

absl::StatusOr<Launch> Script::Finish() && {
  RETURN_IF_ERROR(status_);
  // A driver's own record of a command is far larger than ours.
  constexpr size_t kCommandBytes = 4096;
  launch_.bytes += commands_.size() * kCommandBytes;
  const auto commands =
      std::make_shared<const std::vector<Command>>(std::move(commands_));
  launch_.is_outdated = [&routines = gpu_.routines(), commands] {
    return std::ranges::any_of(*commands, [&](const Command& command) {
      return command.routine != nullptr &&
             routines.HasReplaced(command.spec, *command.routine);
    });
  };
  launch_.run = [&gpu = gpu_, commands,
                 tables = std::move(tables_)](const RunArgs& run) {
    for (const Command& command : *commands) {
      RETURN_IF_ERROR(Enqueue(gpu, command, tables, run));
    }
    return absl::OkStatus();
  };
  return std::move(launch_);
}

}  // namespace inferry::gpu
