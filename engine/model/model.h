// A graph with what is needed to serve it. A plain value.

#ifndef ENGINE_MODEL_MODEL_H_
#define ENGINE_MODEL_MODEL_H_

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "engine/model/specs.h"
#include "engine/tensor/data_desc.h"

namespace inferry {

class Graph;

// One setting in force, for people to read.
struct Setting {
  std::string key;     // As in inferry.json: "image.resize".
  std::string value;   // "letterbox".
  std::string source;  // "inferry.json", "ONNX metadata", "default", ...
};

struct Model {
  std::string name;
  std::string version = "1";
  // Nothing else here depends on it, so it may be moved into a Network.
  std::shared_ptr<const Graph> graph;
  // As the file declares them. A Network may open their first sizes.
  std::vector<DataDesc> inputs;
  std::vector<DataDesc> outputs;

  std::vector<std::string> labels;  // Valid UTF-8, by class id. May be empty.
  std::optional<ImageSpec> image;
  std::vector<AuxiliaryInput> auxiliary_inputs;
  std::optional<DetectorSpec> detector;
  std::optional<ClassifierSpec> classifier;
  // Why the model's own files gave no ImageSpec or head, where they tried to:
  // "its ONNX metadata gives the task \"pose\"". May be empty.
  std::string unusable_settings;

  std::vector<Setting> settings;
};

}  // namespace inferry

#endif  // ENGINE_MODEL_MODEL_H_
