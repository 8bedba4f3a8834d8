#include "server/http/message_reader.h"

#include <set>
#include <string>
#include <utility>
#include <vector>

#include "absl/strings/ascii.h"
#include "absl/strings/escaping.h"
#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_join.h"
#include "engine/base/status.h"
#include "engine/vision/picture.h"
#include "server/base/text.h"
#include "server/http/json_reader.h"
#include "server/web/multipart.h"

namespace inferry {
namespace {

using google::protobuf::Message;
using google::protobuf::Reflection;
using Field = google::protobuf::FieldDescriptor;

// Before the comma of a URL such as data:image/png;base64,...
constexpr size_t kMaxDataUrlHeadBytes = 200;

JsonValue::Kind JsonKindOf(const Field& field) {
  switch (field.cpp_type()) {
    case Field::CPPTYPE_BOOL:
      return JsonValue::kBool;
    case Field::CPPTYPE_STRING:
    case Field::CPPTYPE_ENUM:
      return JsonValue::kString;
    case Field::CPPTYPE_MESSAGE:
      return JsonValue::kObject;
    default:
      return JsonValue::kNumber;
  }
}

bool IsNameOfNumber(absl::string_view text) {
  return text == "NaN" || text == "Infinity" || text == "-Infinity";
}

// Every format has a zero byte in its header.
bool MayBePicture(absl::string_view bytes) {
  return absl::StrContains(bytes, '\0');
}

absl::StatusOr<std::string> FromBase64(absl::string_view text) {
  const size_t comma = text.substr(0, kMaxDataUrlHeadBytes).find(',');
  if (absl::StartsWithIgnoreCase(text, "data:") &&
      comma != absl::string_view::npos)
    text.remove_prefix(comma + 1);
  std::string bytes;
  if (absl::Base64Unescape(text, &bytes)) return bytes;
  return Invalid(
      "expected standard base64; the server fetches no URL and reads no path");
}

class FieldFiller {
 public:
  explicit FieldFiller(Message& message)
      : message_(message), fields_(*message.GetReflection()) {}

  const Field* Named(absl::string_view name) const {
    return message_.GetDescriptor()->FindFieldByName(std::string(name));
  }

  // `kind` is what the request calls a key.
  absl::StatusOr<const Field*> Find(absl::string_view name, const char* kind,
                                    bool (*is_allowed)(const Field&)) {
    const Field* const found = Named(name);
    if (found != nullptr && is_allowed(*found)) {
      if (found->is_repeated() || given_.insert(found).second) return found;
      return Invalid("`", name, "` is given twice");
    }
    std::vector<std::string> names;
    for (int i = 0; i < message_.GetDescriptor()->field_count(); ++i) {
      const Field& field = *message_.GetDescriptor()->field(i);
      if (is_allowed(field))
        names.push_back(absl::StrCat("`", field.name(), "`"));
    }
    return Invalid("unexpected ", kind, " ", Quoted(name), "; expected ",
                   absl::StrJoin(names, ", "));
  }

  void PutString(const Field& field, std::string text) {
    field.is_repeated() ? fields_.AddString(&message_, &field, std::move(text))
                        : fields_.SetString(&message_, &field, std::move(text));
  }

  absl::Status PutText(const Field& field, absl::string_view text) {
    const auto put = [&]<typename T>(bool (*parse)(absl::string_view, T*),
                                     const char* expected, auto set, auto add) {
      T value = {};
      if (!parse(text, &value))
        return Invalid("`", field.name(), "` must be ", expected, ", not ",
                       Quoted(text));
      (fields_.*(field.is_repeated() ? add : set))(&message_, &field, value);
      return absl::OkStatus();
    };
    constexpr const char* kWhole = "a whole number";
    switch (field.cpp_type()) {
      case Field::CPPTYPE_INT32:
        return put(&absl::SimpleAtoi<int32_t>, kWhole, &Reflection::SetInt32,
                   &Reflection::AddInt32);
      case Field::CPPTYPE_INT64:
        return put(&absl::SimpleAtoi<int64_t>, kWhole, &Reflection::SetInt64,
                   &Reflection::AddInt64);
      case Field::CPPTYPE_UINT64:
        return put(&absl::SimpleAtoi<uint64_t>, kWhole, &Reflection::SetUInt64,
                   &Reflection::AddUInt64);
      case Field::CPPTYPE_FLOAT:
        return put(&absl::SimpleAtof, "a number", &Reflection::SetFloat,
                   &Reflection::AddFloat);
      case Field::CPPTYPE_DOUBLE:
        return put(&absl::SimpleAtod, "a number", &Reflection::SetDouble,
                   &Reflection::AddDouble);
      case Field::CPPTYPE_BOOL:
        return put(&absl::SimpleAtob, "true or false", &Reflection::SetBool,
                   &Reflection::AddBool);
      case Field::CPPTYPE_STRING:
        PutString(field, std::string(text));
        return absl::OkStatus();
      case Field::CPPTYPE_ENUM:
        // An unknown name leaves it unset, and its reader lists the right ones.
        if (const auto* const value =
                field.enum_type()->FindValueByName(absl::AsciiStrToUpper(text)))
          fields_.SetEnum(&message_, &field, value);
        return absl::OkStatus();
      default:
        return Invalid("`", field.name(), "` needs a JSON body");
    }
  }

  absl::Status PutMembers(const JsonValue& object) {
    for (const JsonValue& member : object.items) {
      ASSIGN_OR_RETURN(const Field* const field,
                       Find(member.key, "key", IsInBody));
      if (member.kind == JsonValue::kElements) {
        return Invalid(
            "`data` is base64; numbers go in `float_values` or `int_values`");
      }
      if (!field->is_repeated() || member.kind != JsonValue::kArray) {
        RETURN_IF_ERROR(PutJson(*field, member));
        continue;
      }
      for (size_t i = 0; i < member.items.size(); ++i) {
        const absl::Status status = PutJson(*field, member.items[i]);
        if (!status.ok())
          return Annotate(status, absl::StrCat(field->name(), "[", i, "]"));
      }
    }
    return absl::OkStatus();
  }

 private:
  absl::Status PutJson(const Field& field, const JsonValue& value) {
    if (field.cpp_type() != Field::CPPTYPE_DOUBLE ||
        !IsNameOfNumber(value.text))
      RETURN_IF_ERROR(value.Expect(JsonKindOf(field)));
    if (value.kind == JsonValue::kObject) {
      return FieldFiller(field.is_repeated()
                             ? *fields_.AddMessage(&message_, &field)
                             : *fields_.MutableMessage(&message_, &field))
          .PutMembers(value);
    }
    if (field.type() != Field::TYPE_BYTES) return PutText(field, value.text);
    ASSIGN_OR_RETURN(std::string bytes,
                     value.key.empty() ? FromBase64(value.text)
                                       : Annotate(FromBase64(value.text),
                                                  "`" + field.name() + "`"));
    PutString(field, std::move(bytes));
    return absl::OkStatus();
  }

  Message& message_;
  const Reflection& fields_;
  std::set<const Field*> given_;
};

absl::Status PutForm(absl::string_view content_type, absl::string_view body,
                     FieldFiller& filler) {
  ASSIGN_OR_RETURN(const std::vector<FormPart> parts,
                   SplitForm(content_type, body));
  const Field* const images = filler.Named("images");
  for (const FormPart& part : parts) {
    const Field* field = filler.Named(part.name);
    const bool is_text = field != nullptr &&
                         field->type() == Field::TYPE_STRING &&
                         !IsInQuery(*field) && IsInBody(*field);
    if (part.is_file && !is_text && images != nullptr) {
      field = images;
    } else {
      ASSIGN_OR_RETURN(field, filler.Find(part.name, "form field", IsInBody));
    }
    if (field == images && !part.is_file && !MayBePicture(part.content)) {
      return Invalid(
          "the form field `images` must be a file, as from curl's -F "
          "images=@FILE; the server fetches no URL");
    }
    RETURN_IF_ERROR(filler.PutText(*field, part.content));
  }
  return absl::OkStatus();
}

absl::StatusOr<BodyForm> PutBody(HttpRequest& request, FieldFiller& filler) {
  std::string body = std::move(request.body);
  const absl::string_view type = request.Header("Content-Type").value_or("");
  const Field* const images = filler.Named("images");
  const bool is_json = StartsAsJsonObject(body) ||
                       (absl::StartsWithIgnoreCase(type, "application/json") &&
                        !MayBePicture(body));
  if (images != nullptr && !IsMultipart(type) && !is_json) {
    const absl::Status fault = MayBePicture(body)
                                   ? absl::OkStatus()
                                   : ReadPictureHeader(body).status();
    if (!fault.ok()) {
      return Invalid(
          "images[0]: ", fault.message(),
          ". With curl, send a file with --data-binary @FILE, not -d");
    }
    filler.PutString(*images, std::move(body));
    return BodyForm::kPicture;
  }
  // The message is a copy.
  MemoryCharge& memory = request.ticket->memory;
  RETURN_IF_ERROR(memory.Admit(memory.bytes() + body.size()));
  if (IsMultipart(type)) {
    RETURN_IF_ERROR(PutForm(type, body, filler));
    return BodyForm::kMultipart;
  }
  ASSIGN_OR_RETURN(
      const JsonValue json,
      ParseJsonObject(body, body.size(), memory,
                      "; send a large tensor as base64 in `data`"));
  RETURN_IF_ERROR(filler.PutMembers(json));
  return BodyForm::kJson;
}

}  // namespace

bool IsInBody(const Field& field) { return field.name() != "model"; }

bool IsInQuery(const Field& field) {
  return IsInBody(field) && !field.is_repeated() && field.name() != "query";
}

absl::StatusOr<BodyForm> ReadMessage(HttpRequest& request, Message& message) {
  FieldFiller filler(message);
  filler.PutString(*filler.Named("model"), request.name);
  for (const auto& [name, value] : QueryOf(request)) {
    ASSIGN_OR_RETURN(const Field* const field,
                     filler.Find(name, "query parameter", IsInQuery));
    RETURN_IF_ERROR(filler.PutText(*field, value));
  }
  ASSIGN_OR_RETURN(const BodyForm form, PutBody(request, filler));
  if (request.version.empty()) return form;
  const Field& version = *filler.Named("model_version");
  const std::string other =
      message.GetReflection()->GetString(message, &version);
  if (!other.empty() && other != request.version)
    return Invalid("`model_version` differs from the version in the path");
  filler.PutString(version, request.version);
  return form;
}

}  // namespace inferry
