#include <algorithm>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "engine/base/status.h"
#include "engine/model/detector_head.h"
#include "engine/model/head_shapes.h"
#include "engine/model/resolve.h"

namespace inferry {
namespace {

using config::Detector;

static_assert(Detector::ANGLE == static_cast<int>(BoxExtra::kAngle));
static_assert(Detector::XYWH == static_cast<int>(BoxOrder::kXYWH));
static_assert(Detector::PICTURE_PIXELS ==
              static_cast<int>(BoxUnits::kPicturePixels));

// Hands out the model's outputs, each for one purpose.
class OutputPicker {
 public:
  explicit OutputPicker(const Model& model)
      : model_(model), free_(model.outputs) {}

  // Takes the output that the config names, if it names one.
  absl::Status TakeStated(const char* key, const std::string& name) {
    if (name.empty()) return absl::OkStatus();
    RETURN_IF_ERROR(FindTensor(model_.outputs, name, key).status());
    return Take(name)
               ? absl::OkStatus()
               : Invalid(key, " names \"", name, "\", as another key does");
  }

  // Unless `name` is set, takes the only output whose name has one of `words`.
  void TakeByWord(const std::vector<const char*>& words, std::string& name) {
    TakeOnly(name, [&](const DataDesc& output) {
      return std::ranges::any_of(words, [&](const char* word) {
        return absl::StrContains(absl::AsciiStrToLower(output.name), word);
      });
    });
  }

  // For exports whose names say nothing: labels are the only integers, and
  // boxes have more axes than any other output.
  void TakeByType(std::string& labels, std::string& boxes) {
    TakeOnly(labels,
             [](const DataDesc& output) { return IsInteger(output.dtype); });
    size_t rank = 0;
    for (const DataDesc& output : free_)
      rank = std::max(rank, output.shape.size());
    TakeOnly(boxes, [&](const DataDesc& output) {
      return output.shape.size() == rank;
    });
  }

  void TakeMap(std::string& name) {
    TakeOnly(name,
             [](const DataDesc& output) { return output.shape.size() == 4; });
  }

  // The place of the output `name`, or else of the only one left.
  absl::StatusOr<int> Finish(const char* key, std::string& name) {
    if (name.empty() && free_.size() == 1) {
      name = free_[0].name;
      Take(name);
    }
    if (name.empty()) {
      return Invalid(key,
                     " must name one of the outputs: ", ListOf(model_.outputs));
    }
    return FindTensor(model_.outputs, name, key);
  }

 private:
  // Unless `name` is set, takes the only output that `fits`.
  template <typename Predicate>
  void TakeOnly(std::string& name, const Predicate& fits) {
    if (!name.empty() || std::ranges::count_if(free_, fits) != 1) return;
    name = std::ranges::find_if(free_, fits)->name;
    Take(name);
  }

  bool Take(const std::string& name) {
    return std::erase_if(free_, [&](const DataDesc& output) {
             return output.name == name;
           }) > 0;
  }

  const Model& model_;
  std::vector<DataDesc> free_;
};

// An output that a head reads, and the words that exporters name it by.
struct Role {
  const char* key;
  std::vector<const char*> words;
  std::string* name;
  int* place;
};

absl::Status ResolveOutputs(Detector& detector, const Model& model,
                            DetectorSpec& spec) {
  const int needed = spec.head->outputs;
  if (spec.head->read != nullptr) {
    detector.clear_labels_output();
    detector.clear_scores_output();
    detector.clear_count_output();
  }
  if (needed == 0) {
    detector.clear_boxes_output();
    return absl::OkStatus();
  }
  // The count is first, so that "bbox_num" is not taken for the boxes.
  std::vector<Role> roles = {{"detector.count_output",
                              {"num_det", "_num"},
                              detector.mutable_count_output(),
                              &spec.count_output},
                             {"detector.boxes_output",
                              {"box"},
                              detector.mutable_boxes_output(),
                              &spec.boxes_output}};
  if (needed > 1) {
    roles.push_back({"detector.scores_output",
                     {"score", "logit", "conf"},
                     detector.mutable_scores_output(),
                     &spec.scores_output});
  }
  if (needed > 2) {
    roles.push_back({"detector.labels_output",
                     {"label", "class"},
                     detector.mutable_labels_output(),
                     &spec.labels_output});
  }
  OutputPicker picker(model);
  if (detector.extra() == Detector::MASK) {
    std::string& name = *detector.mutable_prototypes_output();
    constexpr const char* kKey = "detector.prototypes_output";
    RETURN_IF_ERROR(picker.TakeStated(kKey, name));
    picker.TakeMap(name);
    ASSIGN_OR_RETURN(spec.prototypes_output, picker.Finish(kKey, name));
  }
  for (const Role& role : roles)
    RETURN_IF_ERROR(picker.TakeStated(role.key, *role.name));
  // torchvision's segmenters also give "aux", which is for training.
  if (spec.head->read != nullptr && model.outputs.size() == 2 &&
      model.outputs[1].name == "aux" && detector.boxes_output().empty()) {
    detector.set_boxes_output(model.outputs[0].name);
    RETURN_IF_ERROR(
        picker.TakeStated("detector.boxes_output", detector.boxes_output()));
  }
  for (const Role& role : roles) picker.TakeByWord(role.words, *role.name);
  if (needed > 2) {
    picker.TakeByType(*detector.mutable_labels_output(),
                      *detector.mutable_boxes_output());
  }
  if (detector.count_output().empty()) {
    detector.clear_count_output();
    roles.erase(roles.begin());
  }
  for (const Role& role : roles) {
    ASSIGN_OR_RETURN(*role.place, picker.Finish(role.key, *role.name));
  }
  return absl::OkStatus();
}

absl::Status ResolveBoxes(Detector& detector, const Model& model,
                          DetectorSpec& spec) {
  const DetectorHead& head = *spec.head;
  if (head.read != nullptr) {
    detector.clear_box_order();
    detector.clear_box_units();
    spec.box_units = BoxUnits::kInputPixels;
    return absl::OkStatus();
  }
  if (!detector.has_box_order())
    detector.set_box_order(static_cast<Detector::BoxOrder>(head.box_order));
  const bool knows_picture_size =
      std::ranges::count(model.auxiliary_inputs,
                         AuxiliaryInput::Kind::kPictureSize,
                         &AuxiliaryInput::kind) > 0;
  if (!detector.has_box_units()) {
    if (knows_picture_size) {
      detector.set_box_units(Detector::PICTURE_PIXELS);
    } else if (head.box_units) {
      detector.set_box_units(static_cast<Detector::BoxUnits>(*head.box_units));
    } else {
      return Invalid(
          "this head needs detector.box_units: normalized or input_pixels");
    }
  }
  if (detector.box_units() == Detector::PICTURE_PIXELS && !knows_picture_size) {
    return Invalid(
        "detector.box_units picture_pixels needs an orig_target_sizes "
        "input; try input_pixels");
  }
  spec.box_order = static_cast<BoxOrder>(detector.box_order());
  spec.box_units = static_cast<BoxUnits>(detector.box_units());
  return absl::OkStatus();
}

absl::StatusOr<float> Fraction(const char* key, double value) {
  if (value >= 0 && value <= 1) return static_cast<float>(value);
  return Invalid("detector.", key, " is ", value, "; expected 0 to 1");
}

absl::Status ResolveFiltering(Detector& detector, const Model& model,
                              DetectorSpec& spec) {
  const DetectorHead& head = *spec.head;
  if (!detector.has_min_score()) detector.set_min_score(head.min_score);
  ASSIGN_OR_RETURN(spec.min_score, Fraction("min_score", detector.min_score()));
  if (head.read != nullptr && !head.nms_iou) detector.clear_nms_iou();
  if (!detector.has_nms_iou() && head.nms_iou) {
    detector.set_nms_iou(*head.nms_iou);
  }
  if (detector.has_nms_iou()) {
    ASSIGN_OR_RETURN(spec.nms_iou, Fraction("nms_iou", detector.nms_iou()));
  }
  spec.max_boxes = detector.max_boxes();
  if (spec.max_boxes < 0) {
    return Invalid("detector.max_boxes is ", spec.max_boxes,
                   "; expected 0 or more");
  }
  if (!detector.has_background_class()) return absl::OkStatus();
  const int id = detector.background_class();
  if (id < 0 || (!model.labels.empty() && id >= std::ssize(model.labels))) {
    return Invalid("detector.background_class is ", id,
                   ", which is no class's id");
  }
  spec.background_class = id;
  return absl::OkStatus();
}

absl::Status ResolveStrides(Detector& detector, DetectorSpec& spec) {
  if (spec.head->strides.empty()) {
    detector.clear_strides();
  } else if (detector.strides().empty()) {
    for (const int stride : spec.head->strides) detector.add_strides(stride);
  }
  for (const int stride : detector.strides()) {
    if (stride < 1) return Invalid("detector.strides must be above 0");
    spec.strides.push_back(stride);
  }
  return absl::OkStatus();
}

absl::Status ResolveKeypoints(const Detector& detector, DetectorSpec& spec) {
  constexpr int kMostKeypoints = 4096;
  const auto& shape = detector.keypoint_shape();
  if (shape.size() != 2 || shape[0] < 1 || shape[0] > kMostKeypoints ||
      shape[1] < 2 || shape[1] > 3) {
    return Invalid(
        "detector.keypoint_shape must be the number of keypoints, up to ",
        kMostKeypoints, ", and then 2 for x and y, or 3 with a score");
  }
  spec.keypoints = shape[0];
  spec.extra_values = shape[0] * shape[1];
  return absl::OkStatus();
}

absl::Status ResolveExtra(Detector& detector, const Model& model,
                          DetectorSpec& spec) {
  spec.extra = static_cast<BoxExtra>(detector.extra());
  if (spec.extra != BoxExtra::kKeypoints) detector.clear_keypoint_shape();
  if (spec.extra != BoxExtra::kMask) detector.clear_prototypes_output();
  if (spec.extra == BoxExtra::kKeypoints)
    return ResolveKeypoints(detector, spec);
  if (spec.extra == BoxExtra::kAngle) {
    spec.extra_values = 1;
    if (!detector.has_box_order()) detector.set_box_order(Detector::CXCYWH);
  } else if (spec.extra == BoxExtra::kMask) {
    const DataDesc& prototypes = model.outputs[spec.prototypes_output];
    const int64_t count = prototypes.shape.size() == 4
                              ? prototypes.shape[spec.has_channels_last ? 3 : 1]
                              : 0;
    if (count < 1 || count > kMaxInputSide) {
      return Invalid("detector.prototypes_output is ", ListOf({&prototypes, 1}),
                     "; expected maps in the image's layout, with a fixed "
                     "number of channels");
    }
    spec.extra_values = static_cast<int>(count);
  }
  return absl::OkStatus();
}

// The defaults are RapidOCR's.
absl::Status ResolveTextRegions(Detector& detector, DetectorSpec& spec) {
  constexpr double kPixelThreshold = 0.3;
  constexpr double kUnclipRatio = 1.6;
  constexpr double kMostUnclipRatio = 10;
  if (!spec.head->finds_text) {
    detector.clear_pixel_threshold();
    detector.clear_unclip_ratio();
    return absl::OkStatus();
  }
  if (!detector.has_pixel_threshold())
    detector.set_pixel_threshold(kPixelThreshold);
  if (!detector.has_unclip_ratio()) detector.set_unclip_ratio(kUnclipRatio);
  ASSIGN_OR_RETURN(spec.pixel_threshold,
                   Fraction("pixel_threshold", detector.pixel_threshold()));
  if (detector.unclip_ratio() < 0 ||
      detector.unclip_ratio() > kMostUnclipRatio) {
    return Invalid("detector.unclip_ratio is ", detector.unclip_ratio(),
                   "; expected 0 to ", kMostUnclipRatio);
  }
  spec.unclip_ratio = static_cast<float>(detector.unclip_ratio());
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<DetectorSpec> ResolveDetector(
    Detector& detector, std::span<const DetectorHead> heads,
    const Model& model) {
  if (!detector.has_head()) return Invalid("detector.head is missing");
  const std::string name =
      absl::AsciiStrToLower(Detector::Head_Name(detector.head()));
  const auto head = std::ranges::find(heads, name, &DetectorHead::name);
  if (head == heads.end())
    return Unsupported("detector.head ", name, " is not supported");
  DetectorSpec spec = {.head = &*head};
  spec.has_channels_last = model.image && AxesOf(model.image->layout).channel >
                                              AxesOf(model.image->layout).width;
  if (!head->takes_extras) detector.clear_extra();
  RETURN_IF_ERROR(ResolveOutputs(detector, model, spec));
  RETURN_IF_ERROR(ResolveExtra(detector, model, spec));
  RETURN_IF_ERROR(ResolveBoxes(detector, model, spec));
  RETURN_IF_ERROR(ResolveFiltering(detector, model, spec));
  RETURN_IF_ERROR(ResolveStrides(detector, spec));
  RETURN_IF_ERROR(ResolveTextRegions(detector, spec));
  if (head->fit != nullptr) {
    RETURN_IF_ERROR(Annotate(head->fit(model, spec), "detector.head " + name));
    return spec;
  }
  std::vector<Shape> shapes(model.outputs.size());
  std::ranges::transform(model.outputs, shapes.begin(), &DataDesc::shape);
  RETURN_IF_ERROR(
      Annotate(CheckDetectorShapes(spec, shapes, std::ssize(model.labels)),
               "detector.head " + name));
  return spec;
}

}  // namespace inferry
