// Parses a large Protobuf message from a file. Thread-safe.

#ifndef ENGINE_IMPORT_ONNX_MESSAGE_FILE_H_
#define ENGINE_IMPORT_ONNX_MESSAGE_FILE_H_

#include <google/protobuf/message.h>

#include <cstdint>
#include <istream>

namespace inferry::onnx_import {

// Merges the first `size` bytes of `file` into `message`. False if they are
// damaged or missing. Beside the message it holds `window_bytes`, which is at
// least 20, or the largest field that is neither a message nor bytes. From a
// stream, Protobuf would grow a string of over 50 MB by doubling, and so ask
// for up to three times its size.
bool MergeFromFile(std::istream& file, uint64_t size,
                   google::protobuf::Message& message,
                   uint64_t window_bytes = uint64_t{1} << 20);

}  // namespace inferry::onnx_import

#endif  // ENGINE_IMPORT_ONNX_MESSAGE_FILE_H_
