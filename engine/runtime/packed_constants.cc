#include "engine/runtime/packed_constants.h"

#include <algorithm>

#include "engine/base/status.h"
#include "engine/tensor/deferred.h"

namespace inferry {
namespace {

absl::Status CopyElements(const Tensor& source, BlockWriter& writer) {
  constexpr size_t kPieceBytes = 128 << 10;
  return ForEachPart(source, 1, [&](const Tensor& part) {
    for (size_t at = 0; at < part.byte_size(); at += kPieceBytes) {
      const size_t bytes = std::min(kPieceBytes, part.byte_size() - at);
      ASSIGN_OR_RETURN(std::byte* const to, writer.Next(bytes));
      std::copy_n(part.bytes() + at, bytes, to);
    }
    return absl::OkStatus();
  });
}

// The same elements, without the leading axes that would make one vast row.
Tensor InRows(const Tensor& tensor) {
  Shape shape = tensor.deferred() != nullptr ? tensor.deferred()->shape()
                                             : tensor.shape();
  shape.erase(shape.begin(), std::ranges::find_if(
                                 shape, [](int64_t size) { return size > 1; }));
  return tensor.Reshaped(std::move(shape));
}

}  // namespace

absl::Status PackedConstants::Take(Program& program, bool takes_all) {
  for (auto& [id, tensor] : program.constants) {
    if (tensor.deferred() == nullptr &&
        (!takes_all || tensor.byte_size() < kLeastDeferredBytes))
      continue;
    WeightPacker::Block& block =
        blocks_[{tensor.identity(), tensor.byte_size()}];
    if (block == nullptr) {
      ASSIGN_OR_RETURN(block,
                       WeightPacker::Later("plain", InRows(tensor),
                                           tensor.byte_size(), CopyElements));
    }
    places_.emplace_back(&tensor, block);
    tensor = {tensor.dtype(), tensor.shape(), nullptr};
  }
  for (Segment& segment : program.segments) {
    if (!segment.closing_step) continue;
    for (Program& branch : segment.closing_step->branches)
      RETURN_IF_ERROR(Take(branch, takes_all));
  }
  return absl::OkStatus();
}

void PackedConstants::PutBack() {
  for (const auto& [tensor, block] : places_)
    *tensor = {tensor->dtype(), tensor->shape(),
               std::const_pointer_cast<std::byte>(block->data)};
}

}  // namespace inferry
