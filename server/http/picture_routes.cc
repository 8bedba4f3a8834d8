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

struct PictureOptions {
  DetectOptions detect;  // Its top_k is Classify's too.
  EmbedOptions embed;
};

absl::Status ReadQuery(const HttpRequest& request, Task task,
                       PictureOptions& options) {
  const bool embeds = task == Task::kEmbed;
  for (const auto& [name, value] : QueryOf(request)) {
    if (name == (embeds ? "dimensions" : "top_k")) {
      if (absl::SimpleAtoi(value, embeds ? &options.embed.dimensions
                                         : &options.detect.top_k))
        continue;
      return Invalid("`", name, "` must be a whole number, not ",
                     Quoted(value));
    }
    if (name == "min_score" && task == Task::kDetect) {
      if (absl::SimpleAtof(value, &options.detect.min_score.emplace()))
        continue;
      return Invalid("`min_score` must be a number, not ", Quoted(value));
    }
    if (name == "normalize" && embeds) {
      if (absl::SimpleAtob(value, &options.embed.normalize.emplace())) continue;
      return Invalid("`normalize` must be true or false, not ", Quoted(value));
    }
    return Invalid("unexpected query parameter ", Quoted(name),
                   "; this path takes ",
                   embeds ? "`dimensions` and `normalize`" : "`top_k`",
                   task == Task::kDetect ? " and `min_score`" : "");
  }
  return absl::OkStatus();
}

Request Read(HttpRequest http, Task task, PictureOptions& options) {
  Request request{.model = http.name,
                  .version = http.version,
                  .ticket = http.ticket,
                  .fault = ReadQuery(http, task, options)};
  const bool is_form = absl::StartsWithIgnoreCase(
      http.Header("Content-Type").value_or(""), "multipart/");
  if (http.body.empty() || is_form) {
    request.fault.Update(
        Invalid("the body must be a picture file, as from curl's "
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
  PictureOptions options;
  Request read = Read(std::move(request), Task::kDetect, options);
  tasks.Detect(std::move(read), options.detect,
               Responding<Detections>(respond));
}

void ServeClassify(const Tasks& tasks, HttpRequest request,
                   const HttpRespond& respond) {
  PictureOptions options;
  Request read = Read(std::move(request), Task::kClassify, options);
  tasks.Classify(std::move(read), options.detect.top_k,
                 Responding<Classes>(respond));
}

void ServeEmbed(const Tasks& tasks, HttpRequest request,
                const HttpRespond& respond) {
  PictureOptions options;
  Request read = Read(std::move(request), Task::kEmbed, options);
  tasks.Embed(std::move(read), options.embed, Responding<Embedding>(respond));
}

}  // namespace inferry
