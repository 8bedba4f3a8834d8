// What a network takes or gives, as its callers see it. A plain value.

#ifndef ENGINE_TENSOR_DATA_DESC_H_
#define ENGINE_TENSOR_DATA_DESC_H_

#include <cstdint>
#include <string>
#include <vector>

#include "engine/tensor/dtype.h"
#include "engine/tensor/shape.h"

namespace inferry {

// The meaning of a picture tensor's axes.
enum class Layout : uint8_t { kUndefined, kNCHW, kNHWC, kCHW, kHWC };

// "NCHW" and so on; empty for kUndefined.
absl::string_view NameOf(Layout layout);

// A size that each request chooses.
inline constexpr int64_t kOpenSize = -1;

struct DataDesc {
  std::string name;
  DType dtype = DType::kF32;
  Shape shape;  // May hold kOpenSize.
  // One per axis: the name of an open size, or empty.
  std::vector<std::string> size_names;
  // Set where the graph shows it: the input reaches a 2-D convolution.
  Layout layout = Layout::kUndefined;
  // Of an input: set where its rows are proved to lie on an inner axis.
  int row_axis = 0;
};

// "f32[batch, 3, 224, 224]", with "?" for an open size that has no name.
std::string TypeString(const DataDesc& desc);

}  // namespace inferry

#endif  // ENGINE_TENSOR_DATA_DESC_H_
