// NumPy's .npy files. Errors name the file. Thread-safe.

#ifndef ENGINE_TENSOR_NPY_H_
#define ENGINE_TENSOR_NPY_H_

#include <string>

#include "absl/status/statusor.h"
#include "engine/tensor/tensor.h"

namespace inferry {

// Reads format versions 1 to 3, in either byte order and in C or Fortran order.
// Refuses elements that are not plain floats, integers or booleans, and a file
// whose length does not fit its header, before it allocates the tensor.
absl::StatusOr<Tensor> ReadNpy(const std::string& path);

// NumPy has no bf16, so that type is written as f32, which loses nothing.
absl::Status WriteNpy(const std::string& path, const Tensor& tensor);

}  // namespace inferry

#endif  // ENGINE_TENSOR_NPY_H_
