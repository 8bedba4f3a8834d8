// The pictures, texts or tensors of a calibration folder, read one at a time.

#ifndef ENGINE_QUANTIZE_SAMPLES_H_
#define ENGINE_QUANTIZE_SAMPLES_H_

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "engine/model/model.h"
#include "engine/text/text_model.h"
#include "engine/vision/vision_model.h"

namespace inferry::quantize {

struct Sample : ReadyInputs {
  std::optional<PreparedText> text;
};

// The inputs for one picture file. Errors name it. Thread-safe.
absl::StatusOr<ReadyInputs> ReadPicture(const VisionModel& vision,
                                        const std::string& path);

// docs/quantization.md lists the layouts. Not thread-safe.
class Samples {
 public:
  // `folder` may be one file of texts. Finds the files and checks what it
  // cheaply can. If the model `is_batchable`, each row of a tensor is a sample.
  static absl::StatusOr<Samples> Open(const std::string& folder,
                                      const Model& model, bool is_batchable);

  size_t size() const { return entries_.size(); }  // At least 1.
  // The user's come first. The rest are built in, as hard cases.
  size_t given() const { return size() - built_in_; }
  bool are_pictures() const { return are_pictures_; }
  bool are_texts() const { return !texts_.empty(); }

  // Its file, and its row if that has several.
  std::string NameOf(size_t index) const;
  absl::StatusOr<Sample> Read(size_t index);

 private:
  // A picture, or a file for each input.
  using Files = std::vector<std::string>;
  struct Entry {
    size_t files = 0;
    int64_t row = -1;  // -1 takes the tensors whole. A text's is its line.
  };

  explicit Samples(const Model& model);

  absl::Status AddPictures(const Files& pictures);
  absl::Status AddTexts(const std::string& path);
  void AddShortTexts();
  absl::StatusOr<ReadyInputs> ReadPictureOrTensors(size_t index);
  absl::Status AddTensors(Files files, bool is_batchable);
  absl::Status LoadTensors(size_t files);

  VisionModel vision_;
  TextModel text_;
  std::vector<TextInput> texts_;  // By entry.
  std::vector<DataDesc> inputs_;
  bool are_pictures_ = false;
  size_t built_in_ = 0;
  std::vector<Files> files_;
  std::vector<Entry> entries_;
  // The files that were read last.
  size_t loaded_ = SIZE_MAX;
  std::vector<Tensor> tensors_;
};

}  // namespace inferry::quantize

#endif  // ENGINE_QUANTIZE_SAMPLES_H_
