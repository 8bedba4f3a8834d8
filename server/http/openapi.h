// The OpenAPI 3.1 description of the HTTP port, from its routes. Thread-safe.

#ifndef SERVER_HTTP_OPENAPI_H_
#define SERVER_HTTP_OPENAPI_H_

#include <string>

#include "server/web/route.h"

namespace inferry {

// Of the routes that have a RouteDoc. `version` is the server's.
std::string DescribeRoutes(const HttpRoutes& routes,
                           const std::string& version);

}  // namespace inferry

#endif  // SERVER_HTTP_OPENAPI_H_
