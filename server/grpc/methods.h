// The gRPC methods, as handlers of single messages.
//
// Messages stay bytes until a handler parses them, and every method is served
// like a stream. Left to gRPC, a unary call's message would be buffered before
// it could be refused, and one that does not parse would silently end a stream.

#ifndef SERVER_GRPC_METHODS_H_
#define SERVER_GRPC_METHODS_H_

#include <functional>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "engine/base/status.h"
#include "grpcpp/support/byte_buffer.h"
#include "server/access/access.h"
#include "server/base/ticket.h"
#include "server/grpc/messages.h"
#include "server/repository/repository.h"
#include "server/servables/query.h"

namespace inferry {

class Control;
class Inference;
class Tasks;

// Takes a response. With an error, a stream's response holds that error too.
using Respond = std::function<void(const absl::Status&, grpc::ByteBuffer)>;

// Empties `request`, and calls `respond` exactly once, at once or later, on any
// thread. Thread-safe.
using MessageHandler = std::function<void(
    grpc::ByteBuffer& request, const TicketPtr& ticket, Respond respond)>;

struct GrpcMethod {
  enum Kind : uint8_t {
    kUnary,
    kStream,  // A response for each request, in order.
    kWatch,   // The answer to one request, and again whenever it changes.
  };

  MessageHandler handler;
  Kind kind = kUnary;
  Access access = Access::kUser;
  std::optional<Task> task;  // If it runs a model.
  bool needs_peer = false;   // For Ticket::is_local.
};

// By path, such as "/inferry.v1.Predictor/Predict".
using GrpcMethods = std::map<std::string, GrpcMethod>;

// What each is given must outlive the methods.
void AddTaskMethods(const Tasks& tasks, GrpcMethods& methods);
void AddModelsMethods(Repository& repository, GrpcMethods& methods);
void AddProtocolMethods(const Inference& inference, const Control& control,
                        GrpcMethods& methods);
// These two know of the services that have been added before them.
void AddHealthMethods(const Control& control, GrpcMethods& methods);
void AddReflectionMethods(GrpcMethods& methods);

// The full names, in order.
std::vector<std::string> ServicesOf(const GrpcMethods& methods);

template <typename Response>
void RespondWith(const Respond& respond,
                 const absl::StatusOr<Response>& response) {
  grpc::ByteBuffer bytes;
  const absl::Status status = CatchExceptions([&] {
    return response.ok() ? Serialize(*response, bytes) : response.status();
  });
  respond(status, bytes);
}

template <typename Response>
std::function<void(const absl::Status&)> RespondingEmpty(
    const Respond& respond) {
  return [respond](const absl::Status& status) {
    if (!status.ok()) return respond(status, {});
    RespondWith<Response>(respond, Response());
  };
}

// From start(request, respond), which responds now or later.
template <typename WireRequest, typename Start>
MessageHandler Starting(const Start& start) {
  return [start](grpc::ByteBuffer& bytes, const TicketPtr& ticket,
                 const Respond& respond) {
    WireRequest request;
    const absl::Status parsed =
        CatchExceptions([&] { return Parse(bytes, ticket->memory, request); });
    if (!parsed.ok()) return respond(parsed, {});
    start(request, respond);
  };
}

// From answer(request), which returns a StatusOr of the response.
template <typename WireRequest, typename Answer>
MessageHandler Answering(const Answer& answer) {
  return Starting<WireRequest>(
      [answer](const WireRequest& request, const Respond& respond) {
        RespondWith(respond, CatchExceptions([&] { return answer(request); }));
      });
}

// As Answering, once the model that name_of(request) gives is loaded.
template <typename WireRequest, typename NameOfModel, typename Answer>
MessageHandler AnsweringWhenLoaded(const Repository& repository,
                                   NameOfModel name_of, const Answer& answer) {
  return [&repository, name_of, answer](grpc::ByteBuffer& bytes,
                                        const TicketPtr& ticket,
                                        const Respond& respond) {
    const auto start = [&](const WireRequest& request,
                           const Respond& /*same*/) {
      repository.WhenLoaded(std::invoke(name_of, request), ticket,
                            [=](const absl::Status& status) {
                              if (!status.ok()) return respond(status, {});
                              RespondWith(respond, CatchExceptions([&] {
                                            return answer(request);
                                          }));
                            });
    };
    Starting<WireRequest>(start)(bytes, ticket, respond);
  };
}

}  // namespace inferry

#endif  // SERVER_GRPC_METHODS_H_
