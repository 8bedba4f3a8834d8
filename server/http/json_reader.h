// Reads a request's JSON through RapidJSON, into a tree that leaves the
// elements of tensors as text. Plain values; the functions are thread-safe.

#ifndef SERVER_HTTP_JSON_READER_H_
#define SERVER_HTTP_JSON_READER_H_

#include <cstddef>
#include <cstdint>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"
#include "server/base/memory_budget.h"

namespace inferry {

struct JsonValue {
  enum Kind : uint8_t {
    kNull,
    kBool,
    kNumber,  // NaN, Infinity and -Infinity too.
    kString,
    kArray,
    kObject,  // Members that are null are left out.
    // The array of a member `data`, flat or nested. It has `count` leaves, of
    // which only the strings and objects are in `items`.
    kElements,
  };

  // Fails unless it is of the `wanted` kind.
  absl::Status Expect(Kind wanted) const;
  // An object's last member of that name, which must be of the `wanted` kind.
  // If there is none, an empty value of kind kNull.
  absl::StatusOr<const JsonValue*> Member(absl::string_view name,
                                          Kind wanted) const;

  Kind kind = kNull;
  absl::string_view key;  // Of a member.
  // A string without its escapes, or else the value as it was written. Empty
  // for kArray and kObject.
  absl::string_view text;
  std::vector<JsonValue> items;
  int64_t count = 0;
};

bool StartsAsJsonObject(absl::string_view body);

// The object in the first `length` bytes of `body`, which it overwrites and
// points into. `memory` is charged for a large tree as that grows.
// `on_too_many` ends the error for a body with too many values.
absl::StatusOr<JsonValue> ParseJsonObject(
    std::string& body, size_t length, MemoryCharge& memory,
    absl::string_view on_too_many = " besides the numbers in `data`");

}  // namespace inferry

#endif  // SERVER_HTTP_JSON_READER_H_
