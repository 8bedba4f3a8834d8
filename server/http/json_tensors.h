// A tensor's elements as a JSON array. Thread-safe.

#ifndef SERVER_HTTP_JSON_TENSORS_H_
#define SERVER_HTTP_JSON_TENSORS_H_

#include "absl/status/statusor.h"
#include "server/base/json_writer.h"
#include "server/http/json_reader.h"
#include "server/protocol/wire_tensor.h"

namespace inferry {

// `data` is of the kind kElements.
absl::StatusOr<WireValue> ReadData(WireType type, Shape shape,
                                   const JsonValue& data);

// As a flat array.
absl::Status WriteData(const WireValue& value, JsonWriter& json);

}  // namespace inferry

#endif  // SERVER_HTTP_JSON_TENSORS_H_
