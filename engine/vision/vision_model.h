// A model's way from pictures to inputs, and from outputs to answers.
//
//   vision.CheckAgainst(run);                           // Once, at load.
//   geometry = vision.Measure(jpeg);                    // Before queueing.
//   inputs = vision.AllocateInputs(geometry.input, n);  // Once a batch.
//   vision.FillRow(jpeg, geometry, i, inputs);          // Rows in parallel.
//   outputs = network.Run(inputs);
//   vision.Detect(outputs, i, geometry, options);

#ifndef ENGINE_VISION_VISION_MODEL_H_
#define ENGINE_VISION_VISION_MODEL_H_

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"
#include "engine/base/embedding.h"
#include "engine/model/model.h"
#include "engine/tensor/box_filter.h"
#include "engine/tensor/tensor.h"
#include "engine/vision/crop.h"
#include "engine/vision/geometry.h"
#include "engine/vision/results.h"

namespace inferry {

// A network's inputs around pixels that the caller has prepared.
struct ReadyInputs {
  std::vector<Tensor> inputs;  // In the model's order.
  int64_t rows = 0;
  Geometry geometry;  // Of every row: the tensor itself is the picture.
};

using RunNetwork = absl::FunctionRef<absl::StatusOr<std::vector<Tensor>>(
    std::span<const Tensor> inputs)>;

// Its const methods are thread-safe. Any model makes one; the Can* methods say
// what it is good for, and the others fail in the same way where it is not.
class VisionModel {
 public:
  // Keeps a copy of all but the graph, which need not be there any more.
  // A picture of more than `max_pixels` is refused from its header.
  explicit VisionModel(const Model& model,
                       int64_t max_pixels = kMaxPicturePixels);

  // Runs the network, best by Network::Probe, on a made-up picture or two. If
  // its outputs prove a setting wrong, Detect or Classify is refused from then
  // on, with the status that this returns. Without it, only each answer is
  // checked.
  absl::Status CheckAgainst(RunNetwork run);

  // FailedPrecondition, with a starter inferry.json, unless the model can.
  absl::Status CanTakePictures() const;
  absl::Status CanDetect() const;
  absl::Status CanClassify() const;
  absl::Status CanEmbed() const;

  // Without its graph.
  const Model& model() const { return model_; }

  // The place of the input that takes pictures, or -1.
  int image_input() const { return model_.image ? model_.image->input : -1; }
  // Whether that input is the image or comes with it, and so is filled in here.
  // True of every input if the model can detect or classify.
  bool Fills(int input) const;

  // Whether the image input has a batch axis. If not, it takes one picture.
  bool has_batch_axis() const {
    return model_.image && AxesOf(model_.image->layout).rank == 4;
  }

  // Cheap: reads the header alone. InvalidArgument for a bad picture.
  absl::StatusOr<Geometry> Measure(absl::string_view encoded) const;
  absl::StatusOr<Geometry> Measure(const Crop& crop) const {
    return Place(crop.size());
  }

  // About the most that FillRow holds for a measured picture, beside its row.
  size_t BytesToFill(const Geometry& geometry) const;

  // Every input in the model's order, for `rows` pictures whose Geometry::input
  // is `size`. Inputs that are not filled in here are left as Tensor(). Ask for
  // several rows only if the network is batchable and has_batch_axis(). A batch
  // size that the file fixes above 1 is made up with rows of zeros.
  // With `for_device`, the image is kPictureRecords unless it is tiny, and
  // FillRow leaves all but decoding to Network::RunOnPictures.
  absl::StatusOr<std::vector<Tensor>> AllocateInputs(
      Size size, int64_t rows, bool for_device = false) const;

  // Decodes, resizes and normalises a picture into `row` of `inputs`, auxiliary
  // inputs included. `geometry` is what Measure gave for it. Different rows may
  // be filled at once. A corrupt picture gives InvalidArgument, and a stopped
  // run the error of Checkpoint(). Either leaves a row of zeros, so the batch
  // can still run.
  absl::Status FillRow(absl::string_view encoded, const Geometry& geometry,
                       int64_t row, std::span<Tensor> inputs) const;
  absl::Status FillRow(const Crop& crop, const Geometry& geometry, int64_t row,
                       std::span<Tensor> inputs) const;

  // `pixels` is the image input as the network takes it; a single picture may
  // leave out the batch axis. It is shared, not copied.
  absl::StatusOr<ReadyInputs> WrapTensor(const Tensor& pixels) const;

  // Inputs for one grey picture, for a warm-up. Empty unless all are filled in.
  std::vector<Tensor> ExampleInputs() const;

  // The image input for a made-up picture that must be resized and turned.
  absl::StatusOr<Tensor> DrawTestPattern(bool for_device) const;

  // What Detect needs of a large output, if that is little.
  std::optional<BoxFilter> FilterFor(const DetectOptions& options) const;

  // The answers for `row` of the network's outputs, best first, but lines of
  // text in reading order. Outputs that do not fit the head, the boxes' units
  // or the labels give FailedPrecondition. Detect passes on the error of a
  // Checkpoint().
  absl::StatusOr<std::vector<Detection>> Detect(
      std::span<const Tensor> outputs, int64_t row, const Geometry& geometry,
      const DetectOptions& options) const;
  // A `top_k` of 0 keeps every class.
  absl::StatusOr<std::vector<ClassScore>> Classify(
      std::span<const Tensor> outputs, int64_t row, int top_k) const;
  // InvalidArgument for options that the model cannot meet.
  absl::StatusOr<std::vector<float>> Embed(
      std::span<const Tensor> outputs, int64_t row,
      const EmbedOptions& options = {}) const;

 private:
  enum class Example : uint8_t { kGray, kPattern };

  absl::StatusOr<ReadyInputs> Prepare(Example example) const;
  absl::StatusOr<Geometry> Place(Size size) const;
  absl::Status Fill(PixelRowSource rows, const RowFormat& format,
                    const Geometry& geometry, int64_t row,
                    std::span<Tensor> inputs) const;
  Size LeastDecodedSize(const Geometry& geometry) const;
  absl::Status CanFillAllInputs() const;
  // Sets the auxiliary ones among `inputs`.
  absl::Status AllocateAuxiliary(Size size, int64_t rows,
                                 std::span<Tensor> inputs) const;

  Model model_;
  int64_t max_pixels_;
  // What CheckAgainst has proved.
  absl::Status detector_fault_;
  absl::Status classifier_fault_;
};

}  // namespace inferry

#endif  // ENGINE_VISION_VISION_MODEL_H_
