// The inferences of inferry.v1, whether by gRPC or HTTP: from a request's
// message to its response's. Thread-safe, and never waits.

#ifndef SERVER_PROTOCOL_NATIVE_CALLS_H_
#define SERVER_PROTOCOL_NATIVE_CALLS_H_

#include <functional>
#include <vector>

#include "absl/status/statusor.h"
#include "inferry/v1/object_detector.pb.h"
#include "inferry/v1/predictor.pb.h"
#include "server/tasks/tasks.h"

namespace inferry {

struct NativeCall {
  const Tasks& tasks;
  TicketPtr ticket;
  absl::Status fault;  // As a Request's.
};

template <typename Response>
struct NativeAnswer {
  Response message;
  // Predict's outputs, unless they were asked for as values. They are not in
  // `message`, so that a transport copies them only once.
  std::vector<NamedTensor> raw_outputs;
};

// Called exactly once: at once, or later on a worker.
template <typename Response>
using NativeReply = std::function<void(absl::StatusOr<NativeAnswer<Response>>)>;

// Each takes the pictures, texts and tensors out of `message`.
void StartNative(const NativeCall& call, v1::PredictRequest& message,
                 NativeReply<v1::PredictResponse> reply);
void StartNative(const NativeCall& call, v1::ClassifyRequest& message,
                 NativeReply<v1::ClassifyResponse> reply);
void StartNative(const NativeCall& call, v1::DetectRequest& message,
                 NativeReply<v1::DetectResponse> reply);
void StartNative(const NativeCall& call, v1::EmbedRequest& message,
                 NativeReply<v1::EmbedResponse> reply);
void StartNative(const NativeCall& call, v1::RerankRequest& message,
                 NativeReply<v1::RerankResponse> reply);

}  // namespace inferry

#endif  // SERVER_PROTOCOL_NATIVE_CALLS_H_
