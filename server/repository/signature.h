// A model's tensors as the Open Inference Protocol's clients see them: through
// the dims, reshape and max_batch_size of its config.pbtxt, or else as its file
// declares them.

#ifndef SERVER_REPOSITORY_SIGNATURE_H_
#define SERVER_REPOSITORY_SIGNATURE_H_

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "engine/tensor/tensor.h"

namespace inferry {

struct WirePort {
  std::string name;
  DType dtype = DType::kF32;
  // An input that the config declares as BYTES: encoded pictures.
  bool is_bytes = false;
  Shape shape;  // -1 for any size. With the batch axis, if the model has one.
  // The model's own view, without the batch axis, where that is another.
  std::optional<Shape> reshape;
  // The model holds one number, or one for each row. Triton's configs cannot
  // say that, and give it an axis of size 1. A request may have it or not.
  bool is_scalar = false;
  std::vector<std::string> labels;  // An output's. Valid UTF-8; may be empty.
};

// A plain value; its methods are thread-safe.
struct Signature {
  // Null if there is none of that name.
  const WirePort* FindInput(const std::string& name) const;
  const WirePort* FindOutput(const std::string& name) const;

  // InvalidArgument past max_batch_size, where a config states one.
  absl::Status CheckBatchSize(int64_t rows) const;
  // Checks a request's tensor against what the config states, and gives it the
  // model's shape. The model itself checks the rest.
  absl::StatusOr<Tensor> ToModel(const WirePort& input,
                                 const Tensor& given) const;
  absl::StatusOr<Tensor> FromModel(const WirePort& output,
                                   const Tensor& made) const;

  // Above 0 if the first axis of every tensor is a batch axis.
  int64_t max_batch_size = 0;
  bool limits_batch = false;  // Whether a config states it.
  bool limits_shapes = false;
  std::vector<WirePort> inputs;
  std::vector<WirePort> outputs;  // May be fewer than the model's.
};

}  // namespace inferry

#endif  // SERVER_REPOSITORY_SIGNATURE_H_
