#include "engine/import/mxnet/node_view.h"

#include <algorithm>
#include <array>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "engine/base/status.h"
#include "engine/graph/compose.h"

namespace inferry::mxnet_import {
namespace {

constexpr size_t kMaxQuoted = 80;

// For tuning, for placing the work, or a count of the inputs.
constexpr std::array kIdleNames = {"ctx",           "cudnn_off", "cudnn_tune",
                                   "forward_stype", "num_args",  "workspace"};
// Old files spell these annotations bare, or after the name of an input.
constexpr std::array kIdleEndings = {"ctx_group", "force_mirroring", "lr_mult",
                                     "mirror_stage", "wd_mult"};

bool IsIdle(const std::string& name) {
  return (absl::StartsWith(name, "__") && absl::EndsWith(name, "__")) ||
         std::ranges::find(kIdleNames, name) != kIdleNames.end() ||
         std::ranges::any_of(kIdleEndings, [&](const char* ending) {
           return absl::EndsWith(name, ending);
         });
}

// Python 2 writes its longs with an L.
absl::string_view WithoutLongMark(absl::string_view text) {
  return absl::StripSuffix(absl::StripAsciiWhitespace(text), "L");
}

std::optional<int64_t> ParseInt(absl::string_view text) {
  int32_t value = 0;
  if (!absl::SimpleAtoi(WithoutLongMark(text), &value)) return std::nullopt;
  return value;
}

std::optional<double> ParseFloat(absl::string_view text) {
  double value = 0;
  if (!absl::SimpleAtod(WithoutLongMark(text), &value)) return std::nullopt;
  return value;
}

std::vector<absl::string_view> TupleItems(absl::string_view text) {
  if ((absl::StartsWith(text, "(") && absl::EndsWith(text, ")")) ||
      (absl::StartsWith(text, "[") && absl::EndsWith(text, "]"))) {
    text = text.substr(1, text.size() - 2);
  }
  std::vector<absl::string_view> items = absl::StrSplit(text, ',');
  for (absl::string_view& item : items) item = absl::StripAsciiWhitespace(item);
  if (items.back().empty()) items.pop_back();
  return items;
}

template <typename T>
std::optional<std::vector<T>> ParseTuple(
    absl::string_view text, std::optional<T> (*parse)(absl::string_view)) {
  std::vector<T> values;
  for (const absl::string_view item : TupleItems(text)) {
    const std::optional<T> value = parse(item);
    if (!value) return std::nullopt;
    values.push_back(*value);
  }
  return values;
}

}  // namespace

NodeView::NodeView(Builder& builder, std::string name, std::string op,
                   Attributes attributes, Values inputs,
                   std::optional<uint64_t> seed, bool follows_inferred_size)
    : builder_(builder),
      name_(std::move(name)),
      op_(std::move(op)),
      attributes_(std::move(attributes)),
      inputs_(std::move(inputs)),
      outputs_(1),
      seed_(seed),
      follows_inferred_size_(follows_inferred_size) {
  for (auto& attribute : attributes_)
    absl::StripAsciiWhitespace(&attribute.second);
}

Value NodeView::Input(int index) {
  const Value value = OptionalInput(index);
  if (!value.valid()) builder_.Fail(Invalid("input ", index, " is missing"));
  return value;
}

Value NodeView::OptionalInput(int index) const {
  return index < input_count() ? inputs_[index] : Value{};
}

Values NodeView::AllInputs() {
  Values inputs = {Input(0)};
  for (int i = 1; i < input_count(); ++i) inputs.push_back(Input(i));
  return inputs;
}

bool NodeView::Has(const char* name) const {
  return attributes_.contains(name) && !IsNone(name);
}

bool NodeView::IsNone(const char* name) const {
  const auto found = attributes_.find(name);
  return found != attributes_.end() && found->second == "None";
}

const std::string* NodeView::Find(const char* name, bool required) {
  attributes_read_.insert(name);
  if (Has(name)) return &attributes_.at(name);
  if (required) builder_.Fail(Invalid("attribute \"", name, "\" is missing"));
  return nullptr;
}

Value NodeView::Refuse(const char* name, const std::string& expected) {
  const auto found = attributes_.find(name);
  const std::string value =
      found == attributes_.end()
          ? "missing"
          : absl::StrCat("\"", found->second.substr(0, kMaxQuoted), "\"");
  return builder_.Fail(
      Invalid("attribute \"", name, "\" is ", value, "; expected ", expected));
}

int64_t NodeView::Int(const char* name, std::optional<int64_t> otherwise) {
  if (const std::string* text = Find(name, !otherwise)) {
    if (const std::optional<int64_t> value = ParseInt(*text)) return *value;
    Refuse(name, "a whole number of 32 bits");
  }
  return otherwise.value_or(1);
}

double NodeView::Float(const char* name, std::optional<double> otherwise) {
  if (const std::string* text = Find(name, !otherwise)) {
    if (const std::optional<double> value = ParseFloat(*text)) return *value;
    Refuse(name, "a number");
  }
  return otherwise.value_or(1);
}

bool NodeView::Flag(const char* name, bool otherwise) {
  if (const std::string* text = Find(name, false)) {
    if (*text == "1" || absl::EqualsIgnoreCase(*text, "true")) return true;
    if (*text == "0" || absl::EqualsIgnoreCase(*text, "false")) return false;
    Refuse(name, "True or False");
  }
  return otherwise;
}

std::string NodeView::String(const char* name, const char* otherwise) {
  if (const std::string* text = Find(name, otherwise == nullptr)) return *text;
  return otherwise != nullptr ? otherwise : "";
}

Shape NodeView::Ints(const char* name, Shape otherwise) {
  if (const std::string* text = Find(name, false)) {
    if (auto values = ParseTuple(*text, ParseInt)) return *std::move(values);
    Refuse(name, "a tuple of whole numbers of 32 bits");
  }
  return otherwise;
}

std::vector<double> NodeView::Floats(const char* name,
                                     std::vector<double> otherwise) {
  if (const std::string* text = Find(name, false)) {
    if (auto values = ParseTuple(*text, ParseFloat)) return *std::move(values);
    Refuse(name, "a tuple of numbers");
  }
  return otherwise;
}

std::vector<std::optional<int64_t>> NodeView::IntsOrNones(const char* name) {
  std::vector<std::optional<int64_t>> values;
  const std::string* text = Find(name, false);
  if (text == nullptr) return values;
  for (const absl::string_view item : TupleItems(*text)) {
    int64_t value = 0;
    if (item == "None") {
      values.emplace_back();
    } else if (absl::SimpleAtoi(WithoutLongMark(item), &value)) {
      // No axis is longer, and the largest number often stands for the end.
      values.emplace_back(std::clamp(value, -kMaxElements - 1, kMaxElements));
    } else {
      Refuse(name, "a tuple of whole numbers or None");
    }
  }
  return values;
}

DType NodeView::ElementType(const char* name, DType otherwise) {
  if (String(name, "-1") == "-1") return otherwise;
  return Choice<DType>(name, {{"float32", DType::kF32},
                              {"float64", DType::kF64},
                              {"float16", DType::kF16},
                              {"bfloat16", DType::kBF16},
                              {"int8", DType::kI8},
                              {"uint8", DType::kU8},
                              {"int32", DType::kI32},
                              {"int64", DType::kI64},
                              {"bool", DType::kBool}});
}

int NodeView::Axis(const char* name, std::optional<int64_t> otherwise,
                   int rank) {
  const absl::StatusOr<int> axis = ResolveAxis(Int(name, otherwise), rank);
  if (axis.ok()) return *axis;
  builder_.Fail(
      Annotate(axis.status(), absl::StrCat("attribute \"", name, "\"")));
  return 0;
}

size_t NodeView::ChoiceIndex(const char* name,
                             const std::vector<const char*>& names) {
  const auto found = std::ranges::find(names, String(name, names[0]));
  if (found != names.end()) return found - names.begin();
  Refuse(name, absl::StrJoin(names, " or "));
  return 0;
}

void NodeView::Ignore(std::initializer_list<const char*> names) {
  attributes_read_.insert(names.begin(), names.end());
}

std::optional<uint64_t> NodeView::NextSeed() {
  // A long stride, since the seeds of other nodes lie close by.
  if (seed_) *seed_ += uint64_t{1} << 48;
  return seed_;
}

void NodeView::SetOutput(int index, Value value) {
  if (index >= std::ssize(outputs_)) outputs_.resize(index + 1);
  outputs_[index] = value;
}

Values NodeView::Finish(Value first_output) {
  outputs_[0] = first_output;
  // MXNet never looks at the attributes of an operator that takes none.
  const bool takes_attributes = !attributes_read_.empty();
  for (const auto& [name, value] : attributes_) {
    if (takes_attributes && !attributes_read_.contains(name) &&
        value != "None" && !IsIdle(name)) {
      builder_.Fail(Unsupported("attribute \"", name.substr(0, kMaxQuoted),
                                "\" is not supported"));
    }
  }
  return ok() ? outputs_ : Values();
}

}  // namespace inferry::mxnet_import
