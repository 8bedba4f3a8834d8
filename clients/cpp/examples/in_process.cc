// Finds what is in a picture with the engine alone, and no server.
//
//   in_process models/detr-resnet-50 cat.jpg

#include <inferry/engine.h>

#include <cstdint>
#include <iostream>
#include <string>
#include <utility>

namespace {

constexpr uint64_t kMaxPictureBytes = 100 << 20;

absl::Status Detect(const std::string& model_path, const std::string& path) {
  ASSIGN_OR_RETURN(const auto context, inferry::Context::Create({}));
  ASSIGN_OR_RETURN(inferry::Model model, inferry::LoadModel(model_path));
  inferry::VisionModel vision(model);
  RETURN_IF_ERROR(vision.CanDetect());
  ASSIGN_OR_RETURN(const auto network,
                   inferry::Network::Create(std::move(model.graph), *context));
  RETURN_IF_ERROR(
      vision.CheckAgainst([&](auto inputs) { return network->Probe(inputs); }));

  ASSIGN_OR_RETURN(const auto bytes, inferry::ReadFile(path, kMaxPictureBytes));
  ASSIGN_OR_RETURN(const auto geometry, vision.Measure(bytes));
  ASSIGN_OR_RETURN(auto inputs, vision.AllocateInputs(geometry.input, 1));
  RETURN_IF_ERROR(vision.FillRow(bytes, geometry, 0, inputs));
  ASSIGN_OR_RETURN(const auto outputs, network->Run(inputs));
  ASSIGN_OR_RETURN(const auto found, vision.Detect(outputs, 0, geometry, {}));
  for (const inferry::Detection& object : found) {
    const inferry::Box& box = object.box;
    std::cout << object.class_name << " " << object.probability << " "
              << box.x_min << " " << box.y_min << " " << box.x_max << " "
              << box.y_max << "\n";
  }
  return absl::OkStatus();
}

}  // namespace

int main(int argc, char** argv) {
  if (argc != 3) {
    std::cerr << "usage: in_process MODEL_PATH PICTURE\n";
    return 2;
  }
  const absl::Status status = Detect(argv[1], argv[2]);
  if (!status.ok()) std::cerr << status << "\n";
  return status.ok() ? 0 : 1;
}
