#include "engine/import/mxnet/stated_inputs.h"

#include <algorithm>
#include <optional>
#include <set>
#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/str_split.h"
#include "engine/base/status.h"
#include "engine/base/text_file.h"
#include "engine/model/config_file.h"
#include "engine/model/json.h"

namespace inferry::mxnet_import {
namespace {

using List = std::vector<StatedInput>;

// What the files have in common.
struct Description {
  std::string name;
  Shape shape;
  std::string dtype;
  std::string layout;
};

// NumPy's names as well as ours.
absl::StatusOr<DType> ParseDType(const std::string& text) {
  const std::optional<DType> dtype = DTypeNamed(
      absl::StrReplaceAll(absl::AsciiStrToLower(text),
                          {{"float", "f"}, {"uint", "u"}, {"int", "i"}}));
  if (dtype) return *dtype;
  return Invalid("dtype is \"", text,
                 "\"; expected a name such as float32, int64 or uint8");
}

absl::Status ApplyLayout(const std::string& text, DataDesc& desc) {
  if (text.empty() || text == "__undefined__") return absl::OkStatus();
  const std::string letters = absl::AsciiStrToUpper(text);
  if (letters.size() != desc.shape.size() ||
      !std::ranges::all_of(letters, absl::ascii_isupper) ||
      std::ranges::count(letters, 'N') > 1) {
    return Invalid("layout is \"", text,
                   "\"; expected a letter for each axis of ",
                   ToString(desc.shape), ", with N for the batch");
  }
  if (const size_t batch = letters.find('N'); batch != std::string::npos)
    desc.size_names[batch] = kBatch;
  for (const Layout layout :
       {Layout::kNCHW, Layout::kNHWC, Layout::kCHW, Layout::kHWC}) {
    if (letters == NameOf(layout)) desc.layout = layout;
  }
  return absl::OkStatus();
}

absl::StatusOr<StatedInput> Check(const Description& described) {
  if (described.name.empty()) return Invalid("it needs a name");
  if (described.shape.empty()) return Invalid("it needs a shape");
  StatedInput input = {
      .desc = {.name = described.name, .shape = described.shape},
      .has_dtype = !described.dtype.empty()};
  DataDesc& desc = input.desc;
  // MXNet writes 0 for a size that it does not know.
  std::ranges::replace(desc.shape, 0, kOpenSize);
  Shape smallest = desc.shape;
  std::ranges::replace(smallest, kOpenSize, 1);
  RETURN_IF_ERROR(CheckedElementCount(smallest).status());
  desc.size_names.resize(desc.shape.size());
  if (input.has_dtype) {
    ASSIGN_OR_RETURN(desc.dtype, ParseDType(described.dtype));
  }
  RETURN_IF_ERROR(ApplyLayout(described.layout, desc));
  return input;
}

absl::StatusOr<List> CheckAll(const std::vector<Description>& descriptions) {
  List inputs;
  std::set<std::string> names;
  for (const Description& described : descriptions) {
    const std::string where = absl::StrCat("inputs[", inputs.size(), "]");
    if (!names.insert(described.name).second)
      return Invalid(where, " describes \"", described.name, "\" again");
    ASSIGN_OR_RETURN(inputs.emplace_back(), Annotate(Check(described), where));
  }
  return inputs;
}

absl::StatusOr<List> FromConfig(const config::ModelConfig& config) {
  std::vector<Description> descriptions;
  for (const config::Input& input : config.inputs()) {
    descriptions.push_back({input.name(),
                            {input.shape().begin(), input.shape().end()},
                            input.dtype(),
                            input.layout()});
  }
  return CheckAll(descriptions);
}

// Each key of an input starts with `prefix`.
absl::StatusOr<List> FromJson(const std::string& text,
                              const std::string& prefix) {
  ASSIGN_OR_RETURN(const Json json, Json::Parse(text));
  std::vector<Description> descriptions;
  for (const Json& input : json["inputs"].Items()) {
    Description& described = descriptions.emplace_back();
    described.name = input[prefix + "name"].String();
    described.dtype = input[prefix + "type"].String(input["dtype"].String());
    described.layout = input["layout"].String();
    for (const Json& size : input[prefix + "shape"].Items())
      described.shape.push_back(size.is_null() ? kOpenSize : size.Int(0));
  }
  RETURN_IF_ERROR(json.status());
  return CheckAll(descriptions);
}

absl::StatusOr<List> FromSignature(const std::string& text) {
  return FromJson(text, "data_");
}

// A bare list, whose first sizes are those of training.
absl::StatusOr<List> FromShapes(const std::string& bytes) {
  ASSIGN_OR_RETURN(const std::string text, DecodeText(bytes));
  ASSIGN_OR_RETURN(List inputs,
                   FromJson(absl::StrCat("{\"inputs\": ", text, "\n}"), ""));
  for (StatedInput& input : inputs) input.desc.size_names[0] = kBatch;
  return inputs;
}

// "512" for a detector, and "3,224,224" for a classifier.
absl::StatusOr<List> FromHyperparams(const std::string& text) {
  ASSIGN_OR_RETURN(const Json json, Json::Parse(text));
  if (json["image_shape"].is_null()) return List{};
  const std::string stated = json["image_shape"].Dump();
  Shape shape;
  for (const absl::string_view word :
       absl::StrSplit(stated, absl::ByAnyChar("\"[](), "), absl::SkipEmpty())) {
    if (!absl::SimpleAtoi(word, &shape.emplace_back())) shape.back() = 0;
  }
  if (shape.size() == 1) shape = {3, shape[0], shape[0]};
  if (shape.size() != 3 || std::ranges::min(shape) < 1) {
    return Invalid("image_shape is ", stated,
                   "; expected one size, or channels, height and width");
  }
  shape.insert(shape.begin(), kOpenSize);
  return CheckAll({{.name = "data", .shape = shape, .layout = "NCHW"}});
}

}  // namespace

absl::StatusOr<StatedInputs> ReadStatedInputs(const config::ModelConfig& config,
                                              CheckpointFiles& files) {
  if (config.inputs_size() > 0) {
    ASSIGN_OR_RETURN(List inputs, Annotate(FromConfig(config),
                                           files.PathOf(kConfigFileName)));
    return StatedInputs{kConfigFileName, std::move(inputs)};
  }
  for (const auto& [name, parse] : {std::pair{kSignatureFile, &FromSignature},
                                    {kShapesFile, &FromShapes},
                                    {kHyperparamsFile, &FromHyperparams}}) {
    if (!files.Has(name)) continue;
    ASSIGN_OR_RETURN(const std::string text, files.Take(name));
    ASSIGN_OR_RETURN(List inputs, Annotate(parse(text), files.PathOf(name)));
    if (!inputs.empty()) return StatedInputs{name, std::move(inputs)};
  }
  return StatedInputs{};
}

}  // namespace inferry::mxnet_import
