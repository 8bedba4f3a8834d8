#include "engine/quantize/samples.h"

#include <algorithm>
#include <cmath>
#include <filesystem>
#include <map>
#include <optional>
#include <utility>

#include "engine/base/file.h"
#include "engine/base/status.h"
#include "engine/base/text_file.h"
#include "engine/import/model_files.h"
#include "engine/tensor/convert.h"
#include "engine/tensor/npy.h"

namespace inferry::quantize {
namespace {

constexpr const char* kPictureExtensions[] = {".bmp", ".gif", ".jpeg", ".jpg",
                                              ".png", ".tif", ".tiff", ".webp"};

namespace fs = std::filesystem;

// A link may lead back to its own folder.
constexpr int kMaxDepth = 4;
constexpr uint64_t kMaxPictureBytes = uint64_t{1} << 30;

struct Found {
  std::vector<std::string> pictures;
  std::vector<std::string> tensors;
  std::vector<std::string> texts;
};

void FindFiles(const fs::path& folder, int depth, Found& found) {
  for (const std::string& name : NamesIn(folder)) {
    const fs::path path = folder / name;
    const auto has = [&](const char* end) { return HasExtension(path, end); };
    if (IsFolder(path)) {
      if (depth < kMaxDepth) FindFiles(path, depth + 1, found);
    } else if (has(".npy")) {
      found.tensors.push_back(path);
    } else if (has(".txt") || has(".tsv")) {
      found.texts.push_back(path);
    } else if (std::ranges::any_of(kPictureExtensions, has)) {
      found.pictures.push_back(path);
    }
  }
}

// An input goes by its name, or by its place where that cannot name a file.
std::optional<size_t> InputCalled(const std::string& name,
                                  std::span<const DataDesc> inputs,
                                  bool by_place) {
  for (size_t i = 0; i < inputs.size(); ++i) {
    if (name == (by_place ? absl::StrCat(i) : inputs[i].name)) return i;
  }
  return std::nullopt;
}

// From SAMPLE/INPUT.npy or INPUT/SAMPLE.npy.
absl::StatusOr<std::vector<std::vector<std::string>>> GroupBySample(
    const std::vector<std::string>& paths, std::span<const DataDesc> inputs) {
  std::map<std::string, std::vector<std::string>> samples;
  for (const fs::path path : paths) {
    const fs::path folder = path.parent_path();
    fs::path sample = folder.parent_path() / "*" / path.stem();
    std::optional<size_t> input = InputCalled(folder.filename(), inputs, false);
    for (const bool by_place : {false, true}) {
      if (input) break;
      input = InputCalled(path.stem(), inputs, by_place);
      sample = folder;
    }
    if (inputs.size() == 1) {
      input = 0;
      sample = path;
    }
    if (!input) {
      return Invalid(path.string(),
                     " names no input: expected SAMPLE/INPUT.npy or "
                     "INPUT/SAMPLE.npy, for ",
                     ListOf(inputs));
    }
    std::vector<std::string>& files = samples[sample];
    files.resize(inputs.size());
    if (!files[*input].empty())
      return Invalid(files[*input], " and ", path.string(), " are one input");
    files[*input] = path;
  }
  std::vector<std::vector<std::string>> groups;
  for (auto& [sample, files] : samples) {
    if (const auto gap = std::ranges::find(files, ""); gap != files.end()) {
      return Invalid(sample, " has no file for the input \"",
                     inputs[gap - files.begin()].name, "\"");
    }
    groups.push_back(std::move(files));
  }
  return groups;
}

// As `input` takes it, the first size aside, which the file may leave out.
absl::StatusOr<Tensor> ReadTensor(const std::string& path,
                                  const DataDesc& input) {
  ASSIGN_OR_RETURN(Tensor tensor, ReadNpy(path));
  Shape shape = tensor.shape();
  if (shape.size() + 1 == input.shape.size()) shape.insert(shape.begin(), 1);
  bool fits = shape.size() == input.shape.size() &&
              tensor.dtype() ==
                  (input.dtype == DType::kBF16 ? DType::kF32 : input.dtype);
  for (size_t axis = 1; fits && axis < shape.size(); ++axis)
    fits = input.shape[axis] == kOpenSize || input.shape[axis] == shape[axis];
  if (!fits) {
    return Invalid(path, " holds ", TypeString(tensor), ", but the input \"",
                   input.name, "\" is ", TypeString(input));
  }
  if (IsFloat(tensor.dtype()) &&
      std::ranges::any_of(ToVector<float>(tensor),
                          [](float x) { return std::isnan(x); })) {
    return Invalid(path, " holds NaN");
  }
  return ConvertTo(input.dtype, tensor.Reshaped(shape));
}

}  // namespace

absl::StatusOr<ReadyInputs> ReadPicture(const VisionModel& vision,
                                        const std::string& path) {
  RETURN_IF_ERROR(vision.CanTakePictures());
  ASSIGN_OR_RETURN(const std::string bytes, ReadFile(path, kMaxPictureBytes));
  ReadyInputs ready = {.rows = 1};
  ASSIGN_OR_RETURN(ready.geometry, Annotate(vision.Measure(bytes), path));
  ASSIGN_OR_RETURN(ready.inputs,
                   vision.AllocateInputs(ready.geometry.input, 1));
  RETURN_IF_ERROR(
      Annotate(vision.FillRow(bytes, ready.geometry, 0, ready.inputs), path));
  return ready;
}

Samples::Samples(const Model& model)
    : vision_(model), text_(model), inputs_(model.inputs) {}

absl::StatusOr<Samples> Samples::Open(const std::string& folder,
                                      const Model& model, bool is_batchable) {
  std::error_code error;
  Found found;
  const bool is_file = fs::is_regular_file(folder, error);
  if (is_file && (model.text || HasExtension(folder, ".txt"))) {
    found.texts = {folder};
  } else {
    const fs::directory_iterator readable(folder, error);
    if (error) return absl::ErrnoToStatus(error.value(), folder);
    FindFiles(folder, 0, found);
    // Beside other samples, they are notes or labels.
    if (!model.text || !found.tensors.empty()) found.texts.clear();
  }
  if (!found.pictures.empty() && !found.tensors.empty()) {
    return Invalid(folder, " holds both pictures (", found.pictures[0],
                   ") and tensors (", found.tensors[0], "); give one kind");
  }
  Samples samples(model);
  for (const std::string& path : found.texts)
    RETURN_IF_ERROR(samples.AddTexts(path));
  if (samples.are_texts() && samples.text_.CanEmbed().ok())
    samples.AddShortTexts();
  if (!found.pictures.empty())
    RETURN_IF_ERROR(samples.AddPictures(found.pictures));
  ASSIGN_OR_RETURN(std::vector<Files> groups,
                   GroupBySample(found.tensors, model.inputs));
  for (Files& files : groups)
    RETURN_IF_ERROR(samples.AddTensors(std::move(files), is_batchable));
  if (samples.entries_.empty()) {
    return Invalid(folder, " holds no samples: expected ",
                   model.text
                       ? ".txt files with a text on each line"
                       : "pictures, such as .jpg or .png files, or .npy files");
  }
  return samples;
}

absl::Status Samples::AddPictures(const Files& pictures) {
  are_pictures_ = true;
  RETURN_IF_ERROR(vision_.CanTakePictures());
  for (int i = 0; i < std::ssize(inputs_); ++i) {
    if (vision_.Fills(i)) continue;
    return Invalid("pictures give no value to the input \"", inputs_[i].name,
                   "\"; calibrate on .npy files, or give it one under "
                   "\"constants\" in inferry.json");
  }
  for (const std::string& path : pictures) {
    ASSIGN_OR_RETURN(const std::string bytes, ReadFile(path, kMaxPictureBytes));
    RETURN_IF_ERROR(Annotate(vision_.Measure(bytes).status(), path));
    entries_.push_back({files_.size()});
    files_.push_back({path});
  }
  return absl::OkStatus();
}

// In a text of a word or two, the special tokens' errors do not average out.
void Samples::AddShortTexts() {
  for (int number = 0;
       const char* text :
       {"Thank you.", "yes", "Okay", "Sorry?", "!", "Goodbye", "Please do.",
        "no way", "Well done!", "7", "Welcome!", "Why not?", "Many thanks",
        "Stop.", "What?", "Cheers!"}) {
    entries_.push_back({files_.size(), ++number});
    texts_.push_back({text});
    ++built_in_;
  }
  files_.push_back({"the built-in short texts"});
}

absl::Status Samples::AddTexts(const std::string& path) {
  RETURN_IF_ERROR(text_.CanTakeTexts());
  ASSIGN_OR_RETURN(std::vector<TextLine> lines, ReadTextLines(path));
  for (auto& [number, line] : lines) {
    entries_.push_back({files_.size(), number});
    const size_t tab = text_.spec()->head == TextHead::kTextClasses
                           ? line.find('\t')
                           : std::string::npos;
    texts_.push_back({line.substr(0, tab)});
    if (tab != std::string::npos) texts_.back().pair = line.substr(tab + 1);
  }
  files_.push_back({path});
  return absl::OkStatus();
}

absl::Status Samples::AddTensors(Files files, bool is_batchable) {
  const size_t index = files_.size();
  files_.push_back(std::move(files));
  RETURN_IF_ERROR(LoadTensors(index));
  const int64_t rows = tensors_[0].rank() > 0 ? tensors_[0].shape()[0] : 1;
  bool splits = rows != 1;
  for (size_t i = 0; splits && i < inputs_.size(); ++i) {
    splits = tensors_[i].rank() > 0 && tensors_[i].shape()[0] == rows &&
             (is_batchable || inputs_[i].shape[0] == 1);
  }
  if (!splits) entries_.push_back({index});
  for (int64_t row = 0; splits && row < rows; ++row)
    entries_.push_back({index, row});
  return absl::OkStatus();
}

absl::Status Samples::LoadTensors(size_t files) {
  if (loaded_ == files) return absl::OkStatus();
  loaded_ = SIZE_MAX;
  tensors_.clear();
  for (size_t i = 0; i < inputs_.size(); ++i) {
    ASSIGN_OR_RETURN(tensors_.emplace_back(),
                     ReadTensor(files_[files][i], inputs_[i]));
  }
  loaded_ = files;
  return absl::OkStatus();
}

std::string Samples::NameOf(size_t index) const {
  const Entry& entry = entries_[index];
  const std::string& file = files_[entry.files][0];
  return entry.row < 0 ? file
                       : absl::StrCat(file, are_texts() ? ", line " : ", row ",
                                      entry.row);
}

absl::StatusOr<Sample> Samples::Read(size_t index) {
  if (!are_texts()) {
    ASSIGN_OR_RETURN(ReadyInputs ready, ReadPictureOrTensors(index));
    return Sample{std::move(ready)};
  }
  ASSIGN_OR_RETURN(
      const std::vector<PreparedText> prepared,
      Annotate(text_.Prepare({.items = {texts_[index]}}), NameOf(index)));
  return Sample{{.inputs = prepared[0].inputs, .rows = 1}, prepared[0]};
}

absl::StatusOr<ReadyInputs> Samples::ReadPictureOrTensors(size_t index) {
  const Entry& entry = entries_[index];
  if (are_pictures_) return ReadPicture(vision_, files_[entry.files][0]);
  RETURN_IF_ERROR(LoadTensors(entry.files));
  std::vector<Tensor> inputs;
  inputs.reserve(tensors_.size());
  for (const Tensor& tensor : tensors_)
    inputs.push_back(entry.row < 0 ? tensor : tensor.Rows(entry.row, 1));
  ReadyInputs ready = {.rows = 1};
  if (const int image = vision_.image_input(); image >= 0) {
    ASSIGN_OR_RETURN(
        ready, Annotate(vision_.WrapTensor(inputs[image]), NameOf(index)));
  }
  ready.inputs = std::move(inputs);
  return ready;
}

}  // namespace inferry::quantize
