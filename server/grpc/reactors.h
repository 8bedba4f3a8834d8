// Unary calls and streams around a handler of single messages.
//
// Messages stay bytes until the handler parses them. Left to gRPC, one that
// does not parse would silently end its stream.

#ifndef SERVER_GRPC_REACTORS_H_
#define SERVER_GRPC_REACTORS_H_

#include <functional>

#include "absl/status/status.h"
#include "grpcpp/server_context.h"
#include "grpcpp/support/byte_buffer.h"
#include "grpcpp/support/server_callback.h"
#include "server/batching/job.h"
#include "server/grpc/open_calls.h"

namespace inferry {

// Takes a response. With an error, the response holds that error too.
using Respond = std::function<void(const absl::Status&, grpc::ByteBuffer)>;

// Calls `respond` exactly once, at once or later, on any thread.
using MessageHandler = std::function<void(grpc::ByteBuffer request,
                                          Caller caller, Respond respond)>;

using ByteStream = grpc::ServerBidiReactor<grpc::ByteBuffer, grpc::ByteBuffer>;

// `handler` and `calls` must outlive the call.
grpc::ServerUnaryReactor* ServeUnary(grpc::CallbackServerContext* context,
                                     const grpc::ByteBuffer* request,
                                     grpc::ByteBuffer* response,
                                     const MessageHandler& handler,
                                     OpenCalls& calls);

// Works on several messages at once, so that they can share batches, and
// answers in their order. Stops reading while too many answers are owed. When
// the server stops, it answers what it has read and ends with UNAVAILABLE.
ByteStream* ServeStream(grpc::CallbackServerContext* context,
                        const MessageHandler& handler, OpenCalls& calls);

// For a unary call whose answer is ready.
grpc::ServerUnaryReactor* FinishNow(grpc::CallbackServerContext* context,
                                    const absl::Status& status);

// With a message that every client can receive.
grpc::Status ToGrpcStatus(const absl::Status& status);

}  // namespace inferry

#endif  // SERVER_GRPC_REACTORS_H_
