// POST /v2/models/NAME/infer, in JSON and with the binary tensor extension.
// Thread-safe.

#ifndef SERVER_HTTP_INFER_ROUTE_H_
#define SERVER_HTTP_INFER_ROUTE_H_

#include "server/protocol/inference.h"
#include "server/web/route.h"

namespace inferry {

// Both must outlive it.
HttpRoute InferRoute(const Tasks& tasks, const Inference& inference);

}  // namespace inferry

#endif  // SERVER_HTTP_INFER_ROUTE_H_
