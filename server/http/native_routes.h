// The inferences of inferry.v1 as /v1/models/NAME:TASK. The handlers are
// thread-safe, and what they are given must outlive them.

#ifndef SERVER_HTTP_NATIVE_ROUTES_H_
#define SERVER_HTTP_NATIVE_ROUTES_H_

#include "server/tasks/tasks.h"
#include "server/web/route.h"

namespace inferry {

// They answer with the response's message as JSON. For a body that is one
// picture, the members of its one result stand in the place of `results`.
HttpRoutes NativeRoutes(const Tasks& tasks);

}  // namespace inferry

#endif  // SERVER_HTTP_NATIVE_ROUTES_H_
