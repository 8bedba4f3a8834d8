#include "server/grpc/messages.h"

#include <cstdint>

#include "engine/base/status.h"
#include "google/protobuf/descriptor.h"
#include "google/protobuf/message.h"
#include "google/protobuf/wire_format_lite.h"
#include "grpcpp/impl/codegen/proto_utils.h"

namespace inferry {
namespace {

using google::protobuf::Descriptor;
using google::protobuf::FieldDescriptor;
using google::protobuf::Message;
using google::protobuf::internal::WireFormatLite;
using google::protobuf::io::CodedInputStream;

// Two bytes on the wire can parse to a hundred, so fields are counted first.
constexpr int kMaxRequestFields = 1 << 14;

// Stops past the limit, or at a fault, which parsing will find too. No request
// holds its own type, so the depth is small.
bool CountFields(CodedInputStream& input, const Descriptor& type, int& count) {
  while (const uint32_t tag = input.ReadTag()) {
    const FieldDescriptor* field =
        type.FindFieldByNumber(WireFormatLite::GetTagFieldNumber(tag));
    // A list of numbers may come as a field for each, and costs no more so.
    const bool is_number = field != nullptr && field->is_packable();
    if (!is_number && ++count > kMaxRequestFields) return false;
    if (field == nullptr || field->message_type() == nullptr ||
        WireFormatLite::GetTagWireType(tag) !=
            WireFormatLite::WIRETYPE_LENGTH_DELIMITED) {
      if (!WireFormatLite::SkipField(&input, tag)) return false;
      continue;
    }
    int length = 0;
    if (!input.ReadVarintSizeAsInt(&length)) return false;
    const CodedInputStream::Limit outer = input.PushLimit(length);
    if (!CountFields(input, *field->message_type(), count)) return false;
    input.PopLimit(outer);
  }
  return true;
}

bool HasTooManyFields(grpc::ByteBuffer& bytes, const Descriptor& type) {
  if (bytes.Length() <= kMaxRequestFields) return false;
  grpc::ProtoBufferReader reader(&bytes);
  CodedInputStream input(&reader);
  int count = 0;
  CountFields(input, type, count);
  return count > kMaxRequestFields;
}

}  // namespace

absl::Status Parse(grpc::ByteBuffer& bytes, Message& message) {
  if (HasTooManyFields(bytes, *message.GetDescriptor())) {
    return Invalid("a request may hold ", kMaxRequestFields,
                   " tensors, pictures and other fields in all");
  }
  if (!grpc::SerializationTraits<Message>::Deserialize(&bytes, &message).ok()) {
    return Invalid("the message is not a valid ", message.GetTypeName(),
                   ", or has text that is not UTF-8");
  }
  return absl::OkStatus();
}

absl::Status Serialize(const Message& message, grpc::ByteBuffer& bytes) {
  bytes.Clear();
  bool owned = false;
  if (message.ByteSizeLong() > INT32_MAX ||
      !grpc::SerializationTraits<Message>::Serialize(message, &bytes, &owned)
           .ok()) {
    return absl::ResourceExhaustedError(
        "the response is too large; ask for less in each request");
  }
  return absl::OkStatus();
}

}  // namespace inferry
