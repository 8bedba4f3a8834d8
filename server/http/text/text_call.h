// What all routes for texts do with a request and with its answer.

#ifndef SERVER_HTTP_TEXT_TEXT_CALL_H_
#define SERVER_HTTP_TEXT_TEXT_CALL_H_

#include <functional>
#include <initializer_list>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "engine/base/status.h"
#include "server/base/json_writer.h"
#include "server/http/json_reader.h"
#include "server/http/schema.h"
#include "server/protocol/answers.h"
#include "server/tasks/tasks.h"
#include "server/web/route.h"

namespace inferry {

// A request's JSON, as it is read. The first fault sticks, and becomes the
// answer; none quotes a text. Use it from one thread.
class TextCall {
 public:
  TextCall(const Tasks& tasks, HttpRequest http);
  TextCall(const TextCall&) = delete;
  TextCall& operator=(const TextCall&) = delete;

  const Tasks& tasks() const { return tasks_; }
  void Fail(const absl::Status& fault) { fault_.Update(fault); }

  // A member of any kind, or one of kind kNull. Options are also looked for
  // under `parameters`, where Hugging Face's clients put them.
  const JsonValue& operator[](absl::string_view key) const;
  std::optional<bool> Bool(absl::string_view key);
  std::optional<std::string> String(absl::string_view key);
  // A whole number from `least` up, or 0 if there is none.
  int Count(absl::string_view key, int least);
  std::string RequiredString(absl::string_view key);
  // From a list of strings, or one alone. Empty if there is none.
  std::vector<std::string> Strings(const JsonValue& value);
  // The same, where an item may be a list of token ids instead.
  std::vector<TextInput> TextsOrTokens(const JsonValue& value);

  // With the options that the other APIs have for prompts and for long texts.
  TextBatch BatchOf(std::vector<TextInput> items, const char* field);
  void RefuseKeys(std::initializer_list<absl::string_view> keys);
  // Allows `key` only with `value`, a string or a literal.
  void RefuseUnless(absl::string_view key, absl::string_view value);

  // The one in the query or the body. May be empty.
  std::string StatedModel();
  // That one, or else the only one for `task`.
  absl::StatusOr<ModelPtr> FindModel(Task task);
  Request Finish(Task task, TextBatch batch);

 private:
  std::vector<int64_t> TokenIds(const JsonValue& list, absl::string_view key);

  const Tasks& tasks_;
  HttpRequest http_;
  JsonValue body_;  // It points into `http_`.
  absl::Status fault_;
};

std::optional<std::string> ModelInQuery(const HttpRequest& request);

using TextHandler = void (*)(TextCall&, const HttpRespond&);

// `own` members, with those that StatedModel and BatchOf read.
RouteDoc::Schemas TextBody(schema::Members own);

// A POST that runs `task`.
HttpRoute TextRoute(const Tasks& tasks, absl::string_view pattern, Task task,
                    TextHandler handler, void (*reshape_error)(HttpReply&));

template <typename Result>
int64_t CountTokens(const std::vector<Result>& results) {
  int64_t tokens = 0;
  for (const Result& result : results) tokens += result.extent.tokens;
  return tokens;
}

// Responds with the JSON from write(answer, json), and says in a header how
// many texts were cut.
template <typename Result, typename Write>
Reply<Result> RespondingInJson(const HttpRespond& respond, Write write) {
  return [respond, write = std::move(write)](
             const absl::StatusOr<Answer<Result>>& answer) {
    HttpReply reply;
    const absl::Status status = CatchExceptions([&] {
      RETURN_IF_ERROR(answer.status());
      JsonWriter json;
      write(*answer, json);
      reply.body = json.Take() + "\n";
      if constexpr (requires(Result result) { result.extent; })
        reply.headers.emplace_back(
            "Inferry-Truncated",
            absl::StrCat(CountTruncated<Result>(answer->results)));
      return absl::OkStatus();
    });
    respond(status.ok() ? std::move(reply) : ErrorReply(status));
  };
}

}  // namespace inferry

#endif  // SERVER_HTTP_TEXT_TEXT_CALL_H_
