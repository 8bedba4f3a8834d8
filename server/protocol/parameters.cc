#include "server/protocol/parameters.h"

#include "engine/base/status.h"

namespace inferry {
namespace {

// Some clients send the parameters of sequences with every request.
bool IsBlank(const Parameter& value) {
  return std::visit([]<typename T>(const T& x) { return x == T(); }, value);
}

}  // namespace

absl::StatusOr<uint64_t> AsCount(absl::string_view name,
                                 const Parameter& value) {
  if (const auto* count = std::get_if<uint64_t>(&value)) return *count;
  const auto* count = std::get_if<int64_t>(&value);
  if (count != nullptr && *count >= 0) return *count;
  return Invalid("`", name, "` must be a whole number, 0 or more");
}

absl::StatusOr<bool> AsFlag(absl::string_view name, const Parameter& value) {
  if (const auto* flag = std::get_if<bool>(&value)) return *flag;
  return Invalid("`", name, "` must be true or false");
}

absl::Status SetRequestParameter(absl::string_view name, const Parameter& value,
                                 InferRequest& request) {
  Caller& caller = request.common.ticket->caller;
  if (name == "priority") {
    ASSIGN_OR_RETURN(caller.priority, AsCount(name, value));
  } else if (name == "timeout") {
    ASSIGN_OR_RETURN(caller.timeout_microseconds, AsCount(name, value));
  } else if (name == "prompt_name") {
    const auto* const text = std::get_if<std::string>(&value);
    request.prompt_name = text != nullptr ? *text : "";
  } else if (name == "refuse_long_texts" || name == "truncate") {
    const absl::StatusOr<bool> flag = AsFlag(name, value);
    request.text_fault.Update(flag.status());
    if (flag.ok()) request.refuses_long_texts |= *flag != (name == "truncate");
  } else if (name == "sequence_id" && !IsBlank(value)) {
    if (const auto* const text = std::get_if<std::string>(&value)) {
      request.sequence.id = *text;
    } else {
      ASSIGN_OR_RETURN(request.sequence.id, AsCount(name, value));
    }
  } else if (name == "sequence_start" && !IsBlank(value)) {
    ASSIGN_OR_RETURN(request.sequence.starts, AsFlag(name, value));
  } else if (name == "sequence_end" && !IsBlank(value)) {
    ASSIGN_OR_RETURN(request.sequence.ends, AsFlag(name, value));
  }
  return absl::OkStatus();
}

absl::Status SetPlaceParameter(absl::string_view name, const Parameter& value,
                               SharedPlace& place) {
  if (name == "shared_memory_region") {
    const auto* const text = std::get_if<std::string>(&value);
    if (text == nullptr) return Invalid("`", name, "` must be a string");
    place.region = *text;
  } else if (name == "shared_memory_byte_size") {
    ASSIGN_OR_RETURN(place.byte_size, AsCount(name, value));
  } else if (name == "shared_memory_offset") {
    ASSIGN_OR_RETURN(place.offset, AsCount(name, value));
  }
  return absl::OkStatus();
}

absl::Status SetOutputParameter(absl::string_view name, const Parameter& value,
                                AskedOutput& output) {
  if (name != "classification")
    return SetPlaceParameter(name, value, output.place);
  ASSIGN_OR_RETURN(output.classes, AsCount(name, value));
  return absl::OkStatus();
}

}  // namespace inferry
