// POST /v2/models/NAME/infer, in JSON and with the binary tensor extension.
// Thread-safe.

#ifndef SERVER_HTTP_INFER_ROUTE_H_
#define SERVER_HTTP_INFER_ROUTE_H_

#include <string>

#include "server/http/message.h"
#include "server/protocol/inference.h"

namespace inferry {

// As an HttpHandler.
void ServeInfer(const Inference& inference, const std::string& model,
                const std::string& version, HttpRequest request,
                const HttpRespond& respond);

}  // namespace inferry

#endif  // SERVER_HTTP_INFER_ROUTE_H_
