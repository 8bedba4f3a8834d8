// A tensor's elements as a JSON array. Thread-safe.

#ifndef SERVER_HTTP_JSON_TENSORS_H_
#define SERVER_HTTP_JSON_TENSORS_H_

#include <cstdint>

#include "absl/status/statusor.h"
#include "server/http/json_reader.h"
#include "server/http/json_writer.h"
#include "server/protocol/wire_tensor.h"

namespace inferry {

// An array, flat or nested, that is known to be JSON. It is read in a second
// pass, because its type and shape may come after it, and so that no memory is
// taken for a shape that it does not fill.
struct JsonData {
  JsonReader start;
  int64_t count = 0;
};

absl::StatusOr<JsonData> SkipData(JsonReader& json);
absl::StatusOr<WireValue> ReadData(WireType type, Shape shape, JsonData data);

// As a flat array.
absl::Status WriteData(const WireValue& value, JsonWriter& json);

}  // namespace inferry

#endif  // SERVER_HTTP_JSON_TENSORS_H_
