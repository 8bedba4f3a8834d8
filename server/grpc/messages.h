// From gRPC's bytes to protobuf's messages, and with encoding.h back.
// Thread-safe.

#ifndef SERVER_GRPC_MESSAGES_H_
#define SERVER_GRPC_MESSAGES_H_

#include "absl/status/status.h"
#include "server/base/memory_budget.h"
#include "server/grpc/encoding.h"

namespace inferry {

// Empties `bytes`. Refuses a message with too many fields, or one that `memory`
// cannot hold once parsed, before it takes memory for it.
absl::Status Parse(grpc::ByteBuffer& bytes, MemoryCharge& memory,
                   google::protobuf::Message& message);

}  // namespace inferry

#endif  // SERVER_GRPC_MESSAGES_H_
