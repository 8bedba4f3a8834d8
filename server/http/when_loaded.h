// For routes that tell of a model, which may have to load first. Thread-safe.

#ifndef SERVER_HTTP_WHEN_LOADED_H_
#define SERVER_HTTP_WHEN_LOADED_H_

#include <memory>
#include <string>
#include <utility>

#include "server/http/text/text_call.h"
#include "server/tasks/tasks.h"
#include "server/web/message.h"

namespace inferry {

// `handler`, once the model in the path or the query is loaded.
inline HttpHandler WhenLoaded(const Tasks& tasks, HttpHandler handler) {
  if (!tasks.loads_on_demand()) return handler;
  return [&tasks, handler = std::move(handler)](HttpRequest request,
                                                const HttpRespond& respond) {
    const auto waiting = std::make_shared<HttpRequest>(std::move(request));
    const std::string name = waiting->name.empty()
                                 ? ModelInQuery(*waiting).value_or("")
                                 : waiting->name;
    tasks.WhenLoaded(name, waiting->ticket, [=](const absl::Status& status) {
      status.ok() ? handler(std::move(*waiting), respond)
                  : respond(ErrorReply(status));
    });
  };
}

}  // namespace inferry

#endif  // SERVER_HTTP_WHEN_LOADED_H_
