// Parses a large Protobuf message from a file. Thread-safe.

#ifndef ENGINE_IMPORT_ONNX_MESSAGE_FILE_H_
#define ENGINE_IMPORT_ONNX_MESSAGE_FILE_H_

#include <google/protobuf/message.h>

#include <cstdint>
#include <istream>
#include <map>
#include <utility>

namespace inferry::onnx_import {

// By message and field number: where the bytes of that field lie in the file.
struct FileRange {
  uint64_t offset = 0;
  uint64_t bytes = 0;
};
using UnreadFields =
    std::map<std::pair<const google::protobuf::Message*, int>, FileRange>;

// Merges the first `size` bytes of `file` into `message`. False if they are
// damaged or missing. Beside the message it holds `window_bytes`, which is at
// least 20, or the largest field that is neither a message nor bytes. From a
// stream, Protobuf would grow a string of over 50 MB by doubling, and so ask
// for up to three times its size.
//
// With `unread`, a field called raw_data that is longer than a window is listed
// there instead. One that is set in the message all the same came later.
bool MergeFromFile(std::istream& file, uint64_t size,
                   google::protobuf::Message& message, uint64_t window_bytes,
                   UnreadFields* unread = nullptr);

}  // namespace inferry::onnx_import

#endif  // ENGINE_IMPORT_ONNX_MESSAGE_FILE_H_
