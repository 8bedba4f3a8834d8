#include "server/grpc/encoding.h"

#include <algorithm>
#include <array>
#include <cstdint>
#include <iterator>
#include <memory>
#include <utility>

#include "absl/functional/function_ref.h"
#include "engine/base/status.h"
#include "engine/memory/pages.h"
#include "google/protobuf/io/coded_stream.h"
#include "google/protobuf/message.h"
#include "grpcpp/support/byte_buffer.h"

namespace inferry {
namespace {

// A large reply gets pages of its own, which go back to the system when it has
// been sent. In a worker's heap it would leave a hole among lasting blocks.
absl::StatusOr<grpc::Slice> AllocateSlice(size_t bytes) {
  if (bytes > INT32_MAX) {
    return absl::ResourceExhaustedError(
        "the response is too large; ask for less in each request");
  }
  if (bytes < kOwnPagesBytes) return grpc::Slice(bytes);
  using Pages = std::shared_ptr<std::byte>;
  ASSIGN_OR_RETURN(const Pages pages, MapPages(bytes));
  return grpc::Slice(
      pages.get(), bytes,
      [](void* owner) { delete static_cast<Pages*>(owner); }, new Pages(pages));
}

// Gives `bytes` a block of `size` that `fill` has written.
absl::Status WriteBlock(size_t size, absl::FunctionRef<void(uint8_t*)> fill,
                        grpc::ByteBuffer& bytes) {
  // Not const, since a small slice holds its bytes itself.
  ASSIGN_OR_RETURN(grpc::Slice slice, AllocateSlice(size));
  fill(const_cast<uint8_t*>(slice.begin()));
  grpc::ByteBuffer whole(&slice, 1);
  bytes.Swap(&whole);
  return absl::OkStatus();
}

}  // namespace

absl::Status Serialize(const google::protobuf::Message& message,
                       grpc::ByteBuffer& bytes) {
  return WriteBlock(
      message.ByteSizeLong(),
      [&](uint8_t* block) { message.SerializeWithCachedSizesToArray(block); },
      bytes);
}

Encoding::Encoding(const google::protobuf::Message& message)
    : size_(message.ByteSizeLong()) {
  if (size_ > INT32_MAX) return;  // WriteTo refuses it.
  pieces_.reserve(2);
  std::string& text = pieces_.emplace_back().text;
  text.resize(size_);
  message.SerializeWithCachedSizesToArray(
      reinterpret_cast<uint8_t*>(text.data()));
}

void Encoding::StartField(int field, size_t length, const Tensor* tensor) {
  using google::protobuf::io::CodedOutputStream;
  constexpr uint32_t kLengthDelimited = 2;
  std::array<uint8_t, 16> head;
  uint8_t* end = CodedOutputStream::WriteTagToArray(
      static_cast<uint32_t>(field) << 3 | kLengthDelimited, head.data());
  end = CodedOutputStream::WriteVarint64ToArray(length, end);
  pieces_.push_back({{head.data(), end}, tensor});
  size_ += pieces_.back().text.size() + length;
}

void Encoding::Add(int field, const Tensor& tensor) {
  StartField(field, tensor.byte_size(), &tensor);
}

void Encoding::Add(int field, std::string bytes) {
  StartField(field, bytes.size());
  pieces_.push_back({std::move(bytes)});
}

void Encoding::Add(int field, Encoding message) {
  StartField(field, message.size_);
  std::ranges::move(message.pieces_, std::back_inserter(pieces_));
}

absl::Status Encoding::WriteTo(grpc::ByteBuffer& bytes) const {
  const auto fill = [&](uint8_t* block) {
    auto* next = reinterpret_cast<char*>(block);
    for (const auto& [text, tensor] : pieces_) {
      next = std::ranges::copy(text, next).out;
      if (tensor == nullptr) continue;
      next = std::copy_n(reinterpret_cast<const char*>(tensor->bytes()),
                         tensor->byte_size(), next);
    }
  };
  return WriteBlock(size_, fill, bytes);
}

}  // namespace inferry
