#include "server/web/message.h"

#include <array>
#include <chrono>

#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_split.h"
#include "engine/base/status.h"
#include "server/base/json_writer.h"
#include "server/base/overload.h"
#include "server/base/text.h"

namespace inferry {
namespace {

int HttpStatusOf(absl::StatusCode code) {
  switch (code) {
    case absl::StatusCode::kInvalidArgument:
    case absl::StatusCode::kFailedPrecondition:
    case absl::StatusCode::kOutOfRange:
    case absl::StatusCode::kAlreadyExists:
    case absl::StatusCode::kCancelled:
      return 400;
    case absl::StatusCode::kUnauthenticated:
      return 401;
    case absl::StatusCode::kPermissionDenied:
      return 403;
    case absl::StatusCode::kNotFound:
      return 404;
    case absl::StatusCode::kResourceExhausted:
      return 429;
    case absl::StatusCode::kUnimplemented:
      return 501;
    case absl::StatusCode::kUnavailable:
    case absl::StatusCode::kDeadlineExceeded:
      return 503;
    default:
      return 500;
  }
}

}  // namespace

std::optional<absl::string_view> HttpRequest::Header(
    absl::string_view name) const {
  for (const auto& [key, value] : headers) {
    if (key.size() == name.size() && absl::EqualsIgnoreCase(key, name))
      return value;
  }
  return std::nullopt;
}

HttpReply ErrorReply(int status, absl::string_view message) {
  JsonWriter json;
  json.BeginObject().Key("error").String(message).EndObject();
  const absl::StatusCode code = status == 404 ? absl::StatusCode::kNotFound
                                : status == 413
                                    ? absl::StatusCode::kResourceExhausted
                                    : absl::StatusCode::kInvalidArgument;
  return {.status = status,
          .body = json.Take(),
          .fault = {code, ""},
          .error = std::string(message)};
}

HttpReply ErrorReply(const absl::Status& error) {
  HttpReply reply = ErrorReply(HttpStatusOf(error.code()), ErrorText(error));
  reply.fault = error;
  if (const std::optional<Overload> overload = OverloadOf(error)) {
    const auto seconds =
        std::chrono::ceil<std::chrono::seconds>(overload->retry_after);
    reply.headers.emplace_back("Retry-After", absl::StrCat(seconds.count()));
  } else if (absl::IsUnauthenticated(error)) {
    reply.headers.emplace_back("WWW-Authenticate", "Bearer");
  }
  return reply;
}

HttpReply ObjectReply(absl::FunctionRef<absl::Status(JsonWriter&)> write) {
  HttpReply reply;
  const absl::Status status = CatchExceptions([&] {
    JsonWriter json;
    RETURN_IF_ERROR(write(json.BeginObject()));
    reply.body = json.EndObject().Take() + "\n";
    return absl::OkStatus();
  });
  if (!status.ok()) return ErrorReply(status);
  return reply;
}

std::vector<std::pair<std::string, std::string>> QueryOf(
    const HttpRequest& request) {
  std::vector<std::pair<std::string, std::string>> items;
  for (const absl::string_view item :
       absl::StrSplit(request.query, '&', absl::SkipEmpty())) {
    const std::pair<absl::string_view, absl::string_view> halves =
        absl::StrSplit(item, absl::MaxSplits('=', 1));
    items.emplace_back(PercentDecoded(halves.first),
                       PercentDecoded(halves.second));
  }
  return items;
}

absl::StatusOr<Clock::time_point> DeadlineOf(const HttpRequest& request,
                                             Clock::time_point now) {
  const std::optional<absl::string_view> text = request.Header("grpc-timeout");
  if (!text) return Clock::time_point::max();
  constexpr absl::string_view kUnits = "HMSmun";
  constexpr std::array kSecondsPerUnit = {3600.0, 60.0, 1.0, 1e-3, 1e-6, 1e-9};
  const size_t unit = text->empty() ? kUnits.size() : kUnits.find(text->back());
  uint64_t count = 0;
  if (unit >= kUnits.size() ||
      !absl::SimpleAtoi(text->substr(0, text->size() - 1), &count)) {
    return Invalid(
        "the header grpc-timeout is ", Quoted(*text),
        ", but must be like 250m for milliseconds or 5S for seconds");
  }
  const double seconds = static_cast<double>(count) * kSecondsPerUnit[unit];
  if (seconds > Seconds(std::chrono::years(1))) return Clock::time_point::max();
  return now + DurationOf(seconds);
}

}  // namespace inferry
