// A graph with what is needed to serve it. A plain value.

#ifndef ENGINE_MODEL_MODEL_H_
#define ENGINE_MODEL_MODEL_H_

#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"
#include "engine/model/specs.h"
#include "engine/model/text_spec.h"
#include "engine/tensor/data_desc.h"
#include "engine/tensor/precision.h"
#include "engine/tensor/tensor.h"

namespace inferry {

class Graph;

// One setting in force, for people to read.
struct Setting {
  std::string key;     // As in inferry.json: "image.resize".
  std::string value;   // "letterbox".
  std::string source;  // "inferry.json", "ONNX metadata", "default", ...
};

// Makes the graph for a request's inputs, given in the model's order. It may
// take other sizes too. Thread-safe.
using Specializer = std::function<absl::StatusOr<std::shared_ptr<const Graph>>(
    std::span<const DataDesc> request)>;

// An output that becomes an input of the next step of the same sequence.
struct StateSpec {
  int input = 0;
  int output = 0;
  Tensor initial;
};

struct Model {
  std::string name;
  std::string version = "1";
  // Nothing else here depends on it, so it may be moved into a Network.
  std::shared_ptr<const Graph> graph;
  // As the file declares them. A Network may open their first sizes.
  std::vector<DataDesc> inputs;
  std::vector<DataDesc> outputs;
  // Of those that are quantized.
  LevelScales input_scales;
  LevelScales output_scales;
  // From other names by which requests may call inputs, to their own.
  std::map<std::string, std::string> input_aliases;
  // By name, for inputs whose file gives them a value.
  std::map<std::string, Tensor> input_defaults;
  // Set where the files leave the inputs' ranks open, so that those above are
  // only the likeliest.
  Specializer specialize;
  // Whether a request may give one sample as a flat array for each input.
  bool takes_flat_arrays = false;
  // The variables in which one call leaves state for the next: "the resource
  // variable \"total\"". Empty if there are none, or the config says to forget.
  std::string carried_state;
  // What a server passes from step to step: those variables, and what the
  // config names.
  std::vector<StateSpec> state;

  std::vector<std::string> labels;  // Valid UTF-8, by class id. May be empty.
  std::optional<ImageSpec> image;
  std::vector<AuxiliaryInput> auxiliary_inputs;
  std::optional<DetectorSpec> detector;
  std::optional<ClassifierSpec> classifier;
  std::optional<EmbedderSpec> embedder;  // Of pictures.
  // Why an ImageSpec or a head is missing although the model's files speak of
  // it: "its Ultralytics task is \"pose\"". May be empty.
  std::string unusable_settings;

  std::optional<TextSpec> text;
  // Why there is none although the network takes tokens. May be empty.
  std::string text_refusal;

  // Where and how to run it, if its config says.
  std::vector<std::string> contexts;
  std::optional<Precision> precision;

  std::vector<Setting> settings;

  bool IsAuxiliary(int input) const;
  // InvalidArgument if an answer depends on the calls before it.
  absl::Status CheckLoneRequest() const;
};

// "boxes f32[1, 100, 4], scores f32[1, 100]".
std::string ListOf(std::span<const DataDesc> tensors);

// The place of the tensor called `name`. The error blames the config's `key`
// and lists the tensors.
absl::StatusOr<int> FindTensor(std::span<const DataDesc> tensors,
                               absl::string_view name, absl::string_view key);

}  // namespace inferry

#endif  // ENGINE_MODEL_MODEL_H_
