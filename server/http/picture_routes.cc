#include "server/http/picture_routes.h"

#include <utility>

#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "engine/base/status.h"
#include "proto/convert/message_json.h"
#include "server/base/json_writer.h"
#include "server/base/text.h"
#include "server/protocol/answers.h"

namespace inferry {
namespace {

absl::Status ReadQuery(const HttpRequest& request, bool detects,
                       DetectOptions& options) {
  for (const auto& [name, value] : QueryOf(request)) {
    if (name == "top_k") {
      if (absl::SimpleAtoi(value, &options.top_k)) continue;
      return Invalid("`top_k` must be a whole number, not ", Quoted(value));
    }
    if (name == "min_score" && detects) {
      if (absl::SimpleAtof(value, &options.min_score.emplace())) continue;
      return Invalid("`min_score` must be a number, not ", Quoted(value));
    }
    return Invalid("unexpected query parameter ", Quoted(name),
                   "; this path takes `top_k`",
                   detects ? " and `min_score`" : "");
  }
  return absl::OkStatus();
}

Request Read(HttpRequest http, bool detects, DetectOptions& options) {
  Request request{.model = http.name,
                  .version = http.version,
                  .ticket = http.ticket,
                  .fault = ReadQuery(http, detects, options)};
  const bool is_form = absl::StartsWithIgnoreCase(
      http.Header("Content-Type").value_or(""), "multipart/");
  if (http.body.empty() || is_form) {
    request.fault.Update(
        Invalid("the body must be a JPEG, PNG or WebP file, as from curl's "
                "--data-binary @FILE"));
  }
  request.images.push_back(std::move(http.body));
  return request;
}

template <typename Result>
Reply<Result> Responding(const HttpRespond& respond) {
  return [respond](const absl::StatusOr<Answer<Result>>& answer) {
    respond(ObjectReply([&](JsonWriter& json) {
      RETURN_IF_ERROR(answer.status());
      json.Key("model").String(answer->model);
      json.Key("model_version").String(answer->model_version);
      WriteMembers(ToProto(answer->results.front()), json);
      return absl::OkStatus();
    }));
  };
}

}  // namespace

void ServeDetect(const Tasks& tasks, HttpRequest request,
                 const HttpRespond& respond) {
  DetectOptions options;
  Request read = Read(std::move(request), true, options);
  tasks.Detect(std::move(read), options, Responding<Detections>(respond));
}

void ServeClassify(const Tasks& tasks, HttpRequest request,
                   const HttpRespond& respond) {
  DetectOptions options;
  Request read = Read(std::move(request), false, options);
  tasks.Classify(std::move(read), options.top_k, Responding<Classes>(respond));
}

}  // namespace inferry
