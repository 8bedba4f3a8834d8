#include "server/grpc/messages.h"

#include <cstdint>

#include "engine/base/status.h"
#include "google/protobuf/descriptor.h"
#include "google/protobuf/io/coded_stream.h"
#include "google/protobuf/message.h"
#include "grpcpp/impl/codegen/proto_utils.h"

namespace inferry {
namespace {

using google::protobuf::Descriptor;
using google::protobuf::FieldDescriptor;
using google::protobuf::Message;
using google::protobuf::io::CodedInputStream;

// Two bytes on the wire can parse to a hundred, so fields are counted first.
constexpr int kMaxRequestFields = 1 << 14;

struct Census {
  int fields = 0;
  size_t list_bytes = 0;  // Of lists of numbers, and the tensors made of them.
};

// A tag's low bits, from protobuf's encoding. The others are proto2's groups.
enum TagType : uint8_t { kVarint = 0, kI64 = 1, kLen = 2, kI32 = 5 };
constexpr int kWireTypeBits = 3;

// A whole number takes one byte on the wire, and up to eight after it.
size_t GrowthOf(const FieldDescriptor& field, uint32_t wire_type) {
  const bool is_real = field.type() == FieldDescriptor::TYPE_FLOAT ||
                       field.type() == FieldDescriptor::TYPE_DOUBLE;
  return is_real && wire_type != kVarint ? 2 : 2 * sizeof(int64_t);
}

bool SkipValue(CodedInputStream& input, uint32_t wire_type) {
  uint64_t number = 0;
  int length = 0;
  switch (wire_type) {
    case kVarint:
      return input.ReadVarint64(&number);
    case kI64:
      return input.Skip(sizeof(int64_t));
    case kLen:
      return input.ReadVarintSizeAsInt(&length) && input.Skip(length);
    case kI32:
      return input.Skip(sizeof(int32_t));
    default:
      return false;
  }
}

// Stops with false past the limit, or at a fault. No request holds its own
// type, so the depth is small.
bool CountFields(CodedInputStream& input, const Descriptor& type,
                 Census& census) {
  while (const uint32_t tag = input.ReadTag()) {
    const uint32_t wire_type = tag % (1 << kWireTypeBits);
    const FieldDescriptor* field =
        type.FindFieldByNumber(static_cast<int>(tag >> kWireTypeBits));
    // A list of numbers may come as a field for each, and costs no more so.
    const bool is_number = field != nullptr && field->is_packable();
    if (!is_number && ++census.fields > kMaxRequestFields) return false;
    if (field == nullptr || field->message_type() == nullptr ||
        wire_type != kLen) {
      const int start = input.CurrentPosition();
      if (!SkipValue(input, wire_type)) return false;
      if (is_number)
        census.list_bytes +=
            GrowthOf(*field, wire_type) * (input.CurrentPosition() - start);
      continue;
    }
    int length = 0;
    if (!input.ReadVarintSizeAsInt(&length)) return false;
    const CodedInputStream::Limit outer = input.PushLimit(length);
    if (!CountFields(input, *field->message_type(), census)) return false;
    input.PopLimit(outer);
  }
  return true;
}

absl::Status NotValid(const Descriptor& type) {
  return Invalid("the message is not a valid ", type.full_name(),
                 ", or has text that is not UTF-8");
}

absl::Status CheckSize(grpc::ByteBuffer& bytes, const Descriptor& type,
                       MemoryCharge& memory) {
  // That includes every probe, which must pass however full the budget is.
  if (bytes.Length() <= kMaxRequestFields) return absl::OkStatus();
  grpc::ProtoBufferReader reader(&bytes);
  CodedInputStream input(&reader);
  Census census;
  const bool is_counted = CountFields(input, type, census);
  if (census.fields > kMaxRequestFields) {
    return Invalid("a request may hold ", kMaxRequestFields,
                   " tensors, pictures and other fields in all");
  }
  if (!is_counted) return NotValid(type);
  return memory.Admit(bytes.Length() + census.list_bytes);
}

}  // namespace

absl::Status Parse(grpc::ByteBuffer& bytes, MemoryCharge& memory,
                   Message& message) {
  RETURN_IF_ERROR(CheckSize(bytes, *message.GetDescriptor(), memory));
  if (!grpc::SerializationTraits<Message>::Deserialize(&bytes, &message).ok()) {
    return NotValid(*message.GetDescriptor());
  }
  return absl::OkStatus();
}

}  // namespace inferry
