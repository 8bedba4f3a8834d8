#include "engine/runtime/steady_loop.h"

#include <algorithm>
#include <utility>

#include "engine/base/status.h"

namespace inferry {
namespace {

// Each turn copies it.
constexpr size_t kMaxCarriedBytes = size_t{64} << 10;

void Copy(const Tensor& from, std::byte* to) {
  std::copy_n(from.bytes(), from.byte_size(), to);
}

}  // namespace

bool MayBeSteady(const Step& step, std::span<const Tensor> arguments) {
  const Program& body = step.branches[0];
  size_t carried_bytes = 0;
  for (const int index : step.node.as<op::Loop>()->carried)
    carried_bytes += arguments[index].byte_size();
  const auto condition = body.constants.find(body.outputs[0].id);
  if (body.segments.size() != 1 || condition == body.constants.end())
    return false;
  const Segment& segment = body.segments[0];
  return !segment.steps.empty() && !segment.on_device() &&
         !segment.closing_step && carried_bytes <= kMaxCarriedBytes &&
         condition->second.values<uint8_t>()[0] != 0;
}

absl::StatusOr<std::vector<Tensor>> WithOwnState(
    const op::Loop& loop, std::span<const Tensor> arguments) {
  std::vector<Tensor> own(arguments.begin(), arguments.end());
  ASSIGN_OR_RETURN(own[0], Tensor::Zeros(DType::kI64, {}));
  for (const int index : loop.carried) {
    const Tensor& given = arguments[index];
    ASSIGN_OR_RETURN(own[index],
                     Tensor::Uninitialized(given.dtype(), given.shape()));
    Copy(given, own[index].mutable_bytes());
  }
  return own;
}

bool SteadyLoop::IsSteady() const {
  for (size_t k = 0; k < loop.carried.size(); ++k) {
    const Tensor& next = outputs[1 + k];
    const auto is_next = [&](const Tensor& argument) {
      return argument.bytes() == next.bytes();
    };
    if (next.shape() != arguments[loop.carried[k]].shape() ||
        std::ranges::any_of(arguments, is_next)) {
      return false;
    }
  }
  return true;
}

size_t SteadyLoop::CollectedBytes(int64_t turns) const {
  double bytes = 0;
  for (size_t k = 1 + loop.carried.size(); k < outputs.size(); ++k)
    bytes += static_cast<double>(outputs[k].byte_size());
  // Past any limit, and still a size_t.
  return static_cast<size_t>(
      std::min(bytes * static_cast<double>(turns), 0x1p62));
}

absl::StatusOr<std::vector<Tensor>> SteadyLoop::Run(
    int64_t turns, absl::FunctionRef<absl::Status()> turn) {
  std::vector<Tensor> results;
  results.reserve(loop.results.size());
  for (const int index : loop.carried) results.push_back(arguments[index]);
  const size_t carried = results.size();
  for (size_t k = 1 + carried; k < outputs.size(); ++k) {
    Shape shape = outputs[k].shape();
    shape.insert(shape.begin(), turns);
    ASSIGN_OR_RETURN(
        results.emplace_back(),
        Tensor::Uninitialized(outputs[k].dtype(), std::move(shape)));
  }
  for (int64_t i = 0; i < turns; ++i) {
    arguments[0].mutable_values<int64_t>()[0] = i;
    RETURN_IF_ERROR(turn());
    // The collected ones first, since they may be this turn's state.
    for (size_t k = results.size(); k-- > 0;) {
      const Tensor& output = outputs[1 + k];
      Copy(output, results[k].mutable_bytes() +
                       (k < carried ? 0 : i * output.byte_size()));
    }
  }
  return results;
}

}  // namespace inferry
