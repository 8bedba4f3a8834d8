// What each path of the HTTP ports answers. The handlers are thread-safe, and
// what they are given must outlive them.

#ifndef SERVER_HTTP_ROUTES_H_
#define SERVER_HTTP_ROUTES_H_

#include <functional>
#include <string>

#include "server/protocol/control.h"
#include "server/protocol/inference.h"
#include "server/tasks/tasks.h"
#include "server/web/route.h"

namespace inferry {

// The Open Inference Protocol under /v2, our own API under /v1, the text APIs
// of others, `console`, and /openapi.json.
HttpRoutes ApiRoutes(const Tasks& tasks, const Inference& inference,
                     const Control& control, const HttpRoutes& console);

// /metrics, with the Prometheus text that `scrape` gives, and the two probes.
HttpRoutes MetricsRoutes(const Control& control,
                         std::function<std::string()> scrape);

}  // namespace inferry

#endif  // SERVER_HTTP_ROUTES_H_
