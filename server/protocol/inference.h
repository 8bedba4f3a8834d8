// Inference in the Open Inference Protocol, whether by gRPC or HTTP.

#ifndef SERVER_PROTOCOL_INFERENCE_H_
#define SERVER_PROTOCOL_INFERENCE_H_

#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "server/protocol/shared_memory.h"
#include "server/protocol/wire_tensor.h"
#include "server/tasks/tasks.h"

namespace inferry {

struct AskedOutput {
  std::string name;
  uint64_t classes = 0;  // If above 0, it comes as that many best classes.
  SharedPlace place;     // If it is set, the output has been written there.
};

struct InferRequest {
  Request common;  // The model, version, ticket and fault.
  std::vector<WireTensor> inputs;
  // Instead of `inputs`: the data of the model's one input, for a batch of 1.
  std::optional<std::string> sole_input;
  std::vector<AskedOutput> outputs;  // None asks for all.
  SequenceMark sequence;
  // From parameters. A network that takes no texts ignores these.
  std::optional<std::string> prompt_name;
  bool refuses_long_texts = false;
  absl::Status text_fault;
};

// Thread-safe, and never waits for a request to run.
class Inference {
 public:
  // The first two must outlive it.
  Inference(const Tasks& tasks, SharedMemory& shared_memory,
            size_t max_request_bytes)
      : tasks_(tasks),
        shared_memory_(shared_memory),
        max_request_bytes_(max_request_bytes) {}

  SharedMemory& shared_memory() const { return shared_memory_; }

  // A copy of an input that lies in shared memory. It adds to the ticket's
  // `request_bytes`.
  absl::StatusOr<WireValue> ReadShared(WireType type, Shape shape,
                                       const SharedPlace& place,
                                       Ticket& ticket) const;

  // Answers with the outputs in the order asked, or with an error in the
  // protocol's codes.
  void Infer(InferRequest request, Reply<WireTensor> reply) const;

 private:
  // `reply`, once the outputs that go to shared memory are there.
  Reply<WireTensor> AfterSharing(InferRequest& request,
                                 Reply<WireTensor> reply) const;
  void InferLoaded(InferRequest request, Reply<WireTensor> reply) const;

  const Tasks& tasks_;
  SharedMemory& shared_memory_;
  const size_t max_request_bytes_;
};

}  // namespace inferry

#endif  // SERVER_PROTOCOL_INFERENCE_H_
