// Runs preprocessing and heads with no network between them, so that Python
// tests can compare each with Pillow, OpenCV, transformers and NumPy.
//
// Usage: vision_probe FOLDER
//
// FOLDER has the model's configs and case.json, which lists "inputs" and
// "outputs" (name, dtype, shape, and an output's raw data in NAME.bin) and
// "pictures". The probe writes input I to FOLDER/I.bin, and prints a line for
// each input's shape and each answer.

#include <filesystem>
#include <iomanip>
#include <iostream>
#include <string>
#include <vector>

#include "absl/strings/str_join.h"
#include "engine/base/file.h"
#include "engine/base/status.h"
#include "engine/import/hub/hub_settings.h"
#include "engine/model/config_file.h"
#include "engine/model/configure.h"
#include "engine/model/json.h"
#include "engine/vision/detector_heads.h"
#include "engine/vision/vision_model.h"

namespace inferry {
namespace {

namespace fs = std::filesystem;

std::vector<DataDesc> DescsOf(const Json& list) {
  std::vector<DataDesc> descs;
  for (const Json& item : list.Items()) {
    DataDesc& desc = descs.emplace_back();
    desc.name = item["name"].String();
    desc.dtype = DTypeNamed(item["dtype"].String()).value();
    for (const Json& size : item["shape"].Items())
      desc.shape.push_back(size.Int(0));
  }
  return descs;
}

absl::StatusOr<Model> MakeModel(const fs::path& folder, const Json& job) {
  Model model = {.name = "probe",
                 .inputs = DescsOf(job["inputs"]),
                 .outputs = DescsOf(job["outputs"])};
  ASSIGN_OR_RETURN(const auto stated, ReadConfig(folder / kConfigFileName));
  const std::vector<FinalActivation> activations(model.outputs.size());
  RETURN_IF_ERROR(Configure(ReadHubSettings(folder), stated, activations,
                            DetectorHeads(), model));
  return model;
}

absl::StatusOr<std::vector<Geometry>> WriteInputs(
    const VisionModel& vision, const fs::path& folder,
    const std::vector<Json>& pictures) {
  std::vector<Geometry> geometries;
  std::vector<Tensor> inputs;
  for (int row = 0; row < std::ssize(pictures); ++row) {
    ASSIGN_OR_RETURN(const std::string encoded,
                     ReadFile(folder / pictures[row].String(), UINT32_MAX));
    ASSIGN_OR_RETURN(geometries.emplace_back(), vision.Measure(encoded));
    if (row == 0) {
      ASSIGN_OR_RETURN(inputs, vision.AllocateInputs(geometries[0].input,
                                                     std::ssize(pictures)));
    }
    RETURN_IF_ERROR(vision.FillRow(encoded, geometries[row], row, inputs));
  }
  for (size_t i = 0; i < inputs.size(); ++i) {
    std::cout << "input " << absl::StrJoin(inputs[i].shape(), " ") << "\n";
    RETURN_IF_ERROR(WriteFile(folder / absl::StrCat(i, ".bin"),
                              {reinterpret_cast<const char*>(inputs[i].bytes()),
                               inputs[i].byte_size()}));
  }
  return geometries;
}

absl::Status Probe(const fs::path& folder) {
  ASSIGN_OR_RETURN(const Json job, Json::Read(folder / "case.json"));
  ASSIGN_OR_RETURN(const Model model, MakeModel(folder, job));
  const VisionModel vision(model);
  ASSIGN_OR_RETURN(const auto geometries,
                   WriteInputs(vision, folder, job["pictures"].Items()));
  if (!model.detector) return absl::OkStatus();
  std::vector<Tensor> outputs;
  for (const DataDesc& desc : model.outputs) {
    ASSIGN_OR_RETURN(const std::string bytes,
                     ReadFile(folder / (desc.name + ".bin"), UINT32_MAX));
    ASSIGN_OR_RETURN(outputs.emplace_back(),
                     Tensor::FromBytes(desc.dtype, desc.shape, bytes));
  }
  for (int row = 0; row < std::ssize(geometries); ++row) {
    ASSIGN_OR_RETURN(const auto detections,
                     vision.Detect(outputs, row, geometries[row], {}));
    for (const Detection& found : detections) {
      const Box& box = found.box;
      std::cout << std::setprecision(9) << "box " << row << " "
                << found.class_id << " " << found.probability << " "
                << box.x_min << " " << box.y_min << " " << box.x_max << " "
                << box.y_max << "\n";
    }
  }
  return absl::OkStatus();
}

}  // namespace
}  // namespace inferry

int main(int argc, char** argv) {
  const absl::Status status =
      argc == 2 ? inferry::Probe(argv[1])
                : inferry::Invalid("usage: vision_probe FOLDER");
  std::cerr << status.message();
  return status.ok() ? 0 : 1;
}
