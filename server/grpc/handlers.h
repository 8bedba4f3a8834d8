// Between the wire's messages and the tasks. Thread-safe.

#ifndef SERVER_GRPC_HANDLERS_H_
#define SERVER_GRPC_HANDLERS_H_

#include "server/grpc/reactors.h"
#include "server/tasks/tasks.h"

namespace inferry {

// `tasks` must outlive the handler.
MessageHandler PredictHandler(const Tasks& tasks);
MessageHandler ClassifyHandler(const Tasks& tasks);
MessageHandler DetectHandler(const Tasks& tasks);

}  // namespace inferry

#endif  // SERVER_GRPC_HANDLERS_H_
