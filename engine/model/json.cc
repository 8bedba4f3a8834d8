#include "engine/model/json.h"

#include <cmath>
#include <nlohmann/json.hpp>
#include <set>
#include <utility>

#include "engine/base/file.h"
#include "engine/base/status.h"
#include "engine/base/text_file.h"

namespace inferry {
namespace {

constexpr uint64_t kMaxFileBytes = 16 << 20;
constexpr size_t kMaxQuotedBytes = 200;
constexpr double kMaxExactInteger = 9007199254740992.0;

// Finds what the parser would accept or throw on: a duplicate key, deep nesting
// or bad syntax. (The parser's own callback takes quadratic time.)
class Checker final : public nlohmann::json::json_sax_t {
 public:
  const absl::Status& status() const { return status_; }

  bool null() override { return true; }
  bool boolean(bool /*value*/) override { return true; }
  bool number_integer(int64_t /*value*/) override { return true; }
  bool number_unsigned(uint64_t /*value*/) override { return true; }
  bool number_float(double /*value*/, const std::string& /*text*/) override {
    return true;
  }
  bool string(std::string& /*value*/) override { return true; }
  bool binary(binary_t& /*value*/) override { return true; }
  bool start_object(size_t /*size*/) override { return Enter(); }
  bool start_array(size_t /*size*/) override { return Enter(); }
  bool end_object() override { return Leave(); }
  bool end_array() override { return Leave(); }

  bool key(std::string& key) override {
    return keys_.back().insert(key).second ||
           Fail(Invalid("the key \"", key, "\" appears twice"));
  }

  bool parse_error(size_t /*position*/, const std::string& /*token*/,
                   const nlohmann::json::exception& error) override {
    // The rest holds an error code and raw input, which may not be text.
    const std::string what = error.what();
    const size_t begin = what.find("] ") + 2;
    const size_t end = std::min(what.find("; last read"), kMaxQuotedBytes);
    return Fail(
        Invalid("not valid JSON in UTF-8: ", what.substr(begin, end - begin)));
  }

 private:
  bool Enter() {
    keys_.emplace_back();
    return keys_.size() <= Json::kMaxDepth ||
           Fail(Invalid("nested more than ", Json::kMaxDepth, " deep"));
  }
  bool Leave() {
    keys_.pop_back();
    return true;
  }
  bool Fail(absl::Status status) {
    status_ = std::move(status);
    return false;
  }

  std::vector<std::set<std::string>> keys_;
  absl::Status status_;
};

}  // namespace

struct Json::Document {
  nlohmann::json root;
  nlohmann::json null;
  absl::Status status;
};

Json::Json(std::shared_ptr<Document> document, const nlohmann::json* value,
           std::string key_path)
    : document_(std::move(document)),
      value_(value),
      key_path_(std::move(key_path)) {}

absl::StatusOr<Json> Json::ParseAny(const std::string& bytes) {
  ASSIGN_OR_RETURN(const std::string text, DecodeText(bytes));
  Checker checker;
  if (!nlohmann::json::sax_parse(text, &checker,
                                 nlohmann::json::input_format_t::json,
                                 /*strict=*/true, /*ignore_comments=*/true)) {
    return checker.status();
  }
  auto document = std::make_shared<Document>();
  document->root = nlohmann::json::parse(
      text, nullptr, /*allow_exceptions=*/true, /*ignore_comments=*/true);
  return Json(document, &document->root, "");
}

absl::StatusOr<Json> Json::Parse(const std::string& bytes) {
  ASSIGN_OR_RETURN(Json json, ParseAny(bytes));
  if (!json.is_object()) return Invalid("expected a JSON object");
  return json;
}

absl::StatusOr<Json> Json::ParseList(const std::string& bytes) {
  ASSIGN_OR_RETURN(Json json, ParseAny(bytes));
  if (!json.is_list()) return Invalid("expected a JSON list");
  return json;
}

absl::StatusOr<Json> Json::Read(const std::string& path) {
  ASSIGN_OR_RETURN(const std::string text,
                   ReadConfinedFile(path, kMaxFileBytes));
  return Annotate(Parse(text), path);
}

absl::Status Json::status() const { return document_->status; }

bool Json::is_null() const { return value_->is_null(); }
bool Json::is_object() const { return value_->is_object(); }
bool Json::is_list() const { return value_->is_array(); }
bool Json::is_string() const { return value_->is_string(); }

bool Json::Expect(bool has_type, const char* type) const {
  // A key that is null has its default, but an item of a list has none.
  const bool is_absent = is_null() && !key_path_.ends_with(']');
  if (!has_type && !is_absent && document_->status.ok()) {
    document_->status = Invalid(key_path_, " must be ", type, ", not ",
                                Dump().substr(0, kMaxQuotedBytes));
  }
  return has_type;
}

Json Json::operator[](const std::string& key) const {
  const bool found = Expect(is_object(), "an object") && value_->contains(key);
  return {document_, found ? &value_->at(key) : &document_->null,
          key_path_.empty() ? key : absl::StrCat(key_path_, ".", key)};
}

std::vector<std::string> Json::Keys() const {
  std::vector<std::string> keys;
  if (!Expect(is_object(), "an object")) return keys;
  for (const auto& item : value_->items()) keys.push_back(item.key());
  return keys;
}

std::vector<Json> Json::Items() const {
  if (is_null()) return {};
  if (!is_list()) return {*this};
  std::vector<Json> items;
  for (const nlohmann::json& item : *value_) {
    items.push_back(
        {document_, &item, absl::StrCat(key_path_, "[", items.size(), "]")});
  }
  return items;
}

bool Json::Bool(bool fallback) const {
  return Expect(value_->is_boolean(), "true or false") ? value_->get<bool>()
                                                       : fallback;
}

int64_t Json::Int(int64_t fallback) const {
  const double number = value_->is_number() ? value_->get<double>() : NAN;
  const bool whole =
      number == std::trunc(number) && std::abs(number) <= kMaxExactInteger;
  return Expect(whole, "a whole number") ? static_cast<int64_t>(number)
                                         : fallback;
}

double Json::Number(double fallback) const {
  return Expect(value_->is_number(), "a number") ? value_->get<double>()
                                                 : fallback;
}

std::string Json::String(const std::string& fallback) const {
  return Expect(is_string(), "a string") ? value_->get<std::string>()
                                         : fallback;
}

std::string Json::Dump() const {
  return value_->dump(-1, ' ', /*ensure_ascii=*/true);
}

}  // namespace inferry
