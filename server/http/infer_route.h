// POST /v2/models/NAME/infer, in JSON and with the binary tensor extension.
// Thread-safe.

#ifndef SERVER_HTTP_INFER_ROUTE_H_
#define SERVER_HTTP_INFER_ROUTE_H_

#include "server/protocol/inference.h"
#include "server/web/message.h"

namespace inferry {

// As an HttpHandler.
void ServeInfer(const Inference& inference, HttpRequest request,
                const HttpRespond& respond);

}  // namespace inferry

#endif  // SERVER_HTTP_INFER_ROUTE_H_
