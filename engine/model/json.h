// Typed reading of JSON, for the configuration files that come with models.

#ifndef ENGINE_MODEL_JSON_H_
#define ENGINE_MODEL_JSON_H_

#include <cstdint>
#include <memory>
#include <nlohmann/json_fwd.hpp>
#include <string>
#include <vector>

#include "absl/status/statusor.h"

namespace inferry {

// A value in a parsed document, cheap to copy. A getter that finds null or
// nothing gives its fallback. One that finds the wrong type does too, and the
// document's status() then names the first such key, so a reader checks once,
// after many reads. One thread at a time may use a document.
class Json {
 public:
  static constexpr int kMaxDepth = 32;

  // `bytes` must hold an object, in an encoding that DecodeText reads. Comments
  // as in C++ are skipped. Duplicate keys are refused.
  static absl::StatusOr<Json> Parse(const std::string& bytes);
  // The same for a list.
  static absl::StatusOr<Json> ParseList(const std::string& bytes);
  // As Parse for a file, which parse errors name.
  static absl::StatusOr<Json> Read(const std::string& path);

  absl::Status status() const;
  const std::string& key_path() const { return key_path_; }  // "image.mean".

  bool is_null() const;
  bool is_object() const;
  bool is_list() const;
  bool is_string() const;

  Json operator[](const std::string& key) const;
  std::vector<std::string> Keys() const;
  // A list's items. Anything else but null counts as a list of one.
  std::vector<Json> Items() const;

  bool Bool(bool fallback) const;
  int64_t Int(int64_t fallback) const;
  double Number(double fallback) const;
  std::string String(const std::string& fallback = "") const;

  // Compact JSON text.
  std::string Dump() const;

 private:
  struct Document;

  Json(std::shared_ptr<Document> document, const nlohmann::json* value,
       std::string key_path);

  static absl::StatusOr<Json> ParseAny(const std::string& bytes);

  // Whether to read the value. Records the error if it is of the wrong type.
  bool Expect(bool has_type, const char* type) const;

  std::shared_ptr<Document> document_;
  const nlohmann::json* value_;
  std::string key_path_;
};

}  // namespace inferry

#endif  // ENGINE_MODEL_JSON_H_
