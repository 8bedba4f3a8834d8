// The block formats of GGUF that DequantizePacked names. Thread-safe.

#ifndef ENGINE_IMPORT_ONNX_GGUF_BLOCKS_H_
#define ENGINE_IMPORT_ONNX_GGUF_BLOCKS_H_

#include <string>

#include "engine/graph/builder.h"

namespace inferry::onnx_import {

// The f32 tensor of `shape` that the u8 vector `bytes` holds in `format`, such
// as "gguf:q4_0". Errors stick to the builder.
Value DecodeGgufBlocks(Builder& b, Value bytes, const std::string& format,
                       const Shape& shape);

}  // namespace inferry::onnx_import

#endif  // ENGINE_IMPORT_ONNX_GGUF_BLOCKS_H_
