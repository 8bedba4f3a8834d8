#include "engine/import/onnx/message_file.h"

#include <google/protobuf/io/coded_stream.h>

#include <algorithm>
#include <optional>
#include <string>
#include <string_view>
#include <utility>

namespace inferry::onnx_import {
namespace {

using google::protobuf::FieldDescriptor;
using google::protobuf::Message;

// Deeper messages are parsed whole, under Protobuf's own limit on nesting.
constexpr int kMaxDepth = 32;

struct Field {
  uint64_t bytes() const { return head_bytes + body_bytes; }

  int number = 0;
  uint64_t head_bytes = 0;
  uint64_t body_bytes = 0;
};

// The field that `text` starts with, if its head is whole. ONNX has no groups.
std::optional<Field> FirstField(std::string_view text) {
  enum WireType : uint8_t { kVarint, kFixed64, kDelimited, kFixed32 = 5 };
  google::protobuf::io::CodedInputStream input(
      reinterpret_cast<const uint8_t*>(text.data()),
      static_cast<int>(text.size()));
  const uint32_t tag = input.ReadTag();
  const uint32_t type = tag % 8;
  uint64_t value = 0;
  if (type == kFixed32 || type == kFixed64) {
    value = type == kFixed32 ? 4 : 8;
  } else if (tag == 0 || type > kDelimited || !input.ReadVarint64(&value)) {
    return std::nullopt;
  }
  if (type == kVarint) value = 0;
  if (value > INT32_MAX) return std::nullopt;
  return Field{static_cast<int>(tag / 8),
               static_cast<uint64_t>(input.CurrentPosition()), value};
}

size_t BytesOfWholeFields(std::string_view text) {
  size_t bytes = 0;
  while (const std::optional<Field> field = FirstField(text.substr(bytes))) {
    if (field->bytes() > text.size() - bytes) break;
    bytes += field->bytes();
  }
  return bytes;
}

// Where the field `number` of `message` is parsed to, if it is a message.
Message* PartOf(Message& message, int number) {
  const FieldDescriptor* const field =
      message.GetDescriptor()->FindFieldByNumber(number);
  if (field == nullptr || field->type() != FieldDescriptor::TYPE_MESSAGE)
    return nullptr;
  return field->is_repeated()
             ? message.GetReflection()->AddMessage(&message, field)
             : message.GetReflection()->MutableMessage(&message, field);
}

bool Read(std::istream& file, uint64_t start, uint64_t bytes,
          std::string& text) {
  text.resize(bytes);
  return file.seekg(static_cast<std::streamoff>(start))
      .read(text.data(), std::ssize(text))
      .good();
}

// Merges the field at `start` in one piece. It is longer than a window, and so
// delimited. Weights are read straight into the string that keeps them.
bool MergeWhole(std::istream& file, uint64_t start, const Field& field,
                Message& message, UnreadFields* unread) {
  const FieldDescriptor* const known =
      message.GetDescriptor()->FindFieldByNumber(field.number);
  std::string text;
  if (known == nullptr || known->type() != FieldDescriptor::TYPE_BYTES ||
      known->is_repeated()) {
    return Read(file, start, field.bytes(), text) &&
           message.MergeFromString(text);
  }
  if (unread != nullptr && known->name() == "raw_data") {
    message.GetReflection()->ClearField(&message, known);
    (*unread)[{&message, field.number}] = {start + field.head_bytes,
                                           field.body_bytes};
    return true;
  }
  if (!Read(file, start + field.head_bytes, field.body_bytes, text))
    return false;
  message.GetReflection()->SetString(&message, known, std::move(text));
  return true;
}

// Merging a message's fields in turn is the same as parsing all of them.
bool Merge(std::istream& file, uint64_t start, uint64_t end, int depth,
           uint64_t window_bytes, Message& message, UnreadFields* unread) {
  std::string window;
  while (start < end) {
    if (!Read(file, start, std::min(end - start, window_bytes), window))
      return false;
    if (window.size() == end - start) return message.MergeFromString(window);
    if (const size_t bytes = BytesOfWholeFields(window); bytes > 0) {
      window.resize(bytes);
      if (!message.MergeFromString(window)) return false;
      start += bytes;
      continue;
    }
    const std::optional<Field> field = FirstField(window);
    if (!field || field->bytes() > end - start) return false;
    if (Message* const part =
            depth < kMaxDepth ? PartOf(message, field->number) : nullptr) {
      std::string().swap(window);  // The part has its own.
      if (!Merge(file, start + field->head_bytes, start + field->bytes(),
                 depth + 1, window_bytes, *part, unread)) {
        return false;
      }
    } else if (!MergeWhole(file, start, *field, message, unread)) {
      return false;
    }
    start += field->bytes();
  }
  return true;
}

}  // namespace

bool MergeFromFile(std::istream& file, uint64_t size, Message& message,
                   uint64_t window_bytes, UnreadFields* unread) {
  return Merge(file, 0, size, 0, window_bytes, message, unread);
}

}  // namespace inferry::onnx_import
