// A reply in protobuf's encoding, put together so that a tensor's bytes are
// copied once: straight into the block that gRPC sends.

#ifndef SERVER_GRPC_ENCODING_H_
#define SERVER_GRPC_ENCODING_H_

#include <cstddef>
#include <string>
#include <vector>

#include "absl/status/status.h"
#include "engine/tensor/tensor.h"

namespace google::protobuf {
class Message;
}  // namespace google::protobuf

namespace grpc {
class ByteBuffer;
}  // namespace grpc

namespace inferry {

// For a message with no tensor to add. Thread-safe.
absl::Status Serialize(const google::protobuf::Message& message,
                       grpc::ByteBuffer& bytes);

// Thread-compatible.
class Encoding {
 public:
  // It starts with the fields that `message` has.
  explicit Encoding(const google::protobuf::Message& message);

  // Each adds a field of bytes, or of a message, after those. `tensor` must
  // outlive the Encoding.
  void Add(int field, const Tensor& tensor);
  void Add(int field, std::string bytes);
  void Add(int field, Encoding message);

  absl::Status WriteTo(grpc::ByteBuffer& bytes) const;

 private:
  struct Piece {
    std::string text;
    const Tensor* tensor = nullptr;  // Follows the text.
  };

  void StartField(int field, size_t length, const Tensor* tensor = nullptr);

  std::vector<Piece> pieces_;
  size_t size_ = 0;
};

}  // namespace inferry

#endif  // SERVER_GRPC_ENCODING_H_
