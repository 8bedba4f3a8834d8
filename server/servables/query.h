// What a servable is asked, what it is given, and what it answers. Plain
// values.

#ifndef SERVER_SERVABLES_QUERY_H_
#define SERVER_SERVABLES_QUERY_H_

#include <cstddef>
#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <utility>
#include <variant>
#include <vector>

#include "engine/tensor/tensor.h"
#include "engine/text/texts.h"
#include "engine/vision/crop.h"
#include "engine/vision/results.h"

namespace inferry {

// In the order of Query.
enum class Task : uint8_t {
  kPredict,
  kClassify,
  kDetect,
  kEmbed,
  kRerank,
  kTokenize
};
inline constexpr Task kAllTasks[] = {Task::kPredict, Task::kClassify,
                                     Task::kDetect,  Task::kEmbed,
                                     Task::kRerank,  Task::kTokenize};

// As in the metrics.
inline const char* NameOf(Task task) {
  constexpr const char* kNames[] = {"predict", "classify", "detect",
                                    "embed",   "rerank",   "tokenize"};
  return kNames[static_cast<int>(task)];
}

struct PredictQuery {
  // The outputs that are needed; others may be left out. None means all.
  std::vector<std::string> outputs;
  // If set, it gets each picture's place in the input, before the answer comes.
  std::shared_ptr<std::vector<Geometry>> placements;
};

struct ClassifyQuery {
  static constexpr int kDefaultTopK = 5;
  int top_k = 0;                          // 0 takes the default.
  Scoring scoring = Scoring::kModelsOwn;  // For texts.
};

// InvalidArgument for what is out of range.
absl::Status CheckTopK(int top_k);
absl::Status CheckOptions(const DetectOptions& options);

struct RerankQuery {
  Scoring scoring = Scoring::kModelsOwn;
};

struct TokenizeQuery {
  bool adds_special_tokens = true;
};

using Query = std::variant<PredictQuery, ClassifyQuery, DetectOptions,
                           EmbedOptions, RerankQuery, TokenizeQuery>;

inline Task TaskOf(const Query& query) {
  return static_cast<Task>(query.index());
}

// For one request.
struct PictureLimits {
  // No flag raises `pictures` past this, which parsers can therefore check.
  static constexpr size_t kMostPictures = 16000;

  size_t pictures = 1024;
  int64_t pixels = int64_t{1} << 32;
};

// In one request.
inline constexpr size_t kMaxTexts = 2048;
// How the message for a request with no texts ends.
inline constexpr const char* kHasNoText = "must hold at least one text";

inline constexpr size_t kMaxOutputBytes = size_t{1} << 30;

// A request's data, as Signature has checked and placed it.
struct Inputs {
  // By the model's inputs. Unset where a picture fills one.
  std::vector<std::optional<Tensor>> tensors;
  std::vector<std::string> pictures;         // Encoded.
  std::vector<Crop> crops;                   // In their place, from a pipeline.
  std::optional<TextBatch> texts;            // In place of all those.
  std::vector<PreparedText> prepared_texts;  // A servable adds these.
  // An ensemble's inputs of BYTES after the first, which is `pictures`.
  std::map<std::string, std::vector<std::string>> more_strings;
};

struct NamedTensor {
  std::string name;
  Tensor tensor;
};

// The results for one picture, best first.
using Classes = std::vector<ClassScore>;
struct Detections {
  Size picture;
  std::vector<Detection> detections;
};

// About the memory that they hold.
size_t BytesOf(std::span<const Detection> detections);

struct SpelledToken {
  int32_t id = 0;
  std::string text;
  // Its bytes in the text. A special token around the text has none.
  std::optional<std::pair<uint32_t, uint32_t>> place;
};
using SpelledTokens = std::vector<SpelledToken>;

// The model's outputs in its order, or a result for each picture or text.
using Results = std::variant<std::vector<NamedTensor>, std::vector<Classes>,
                             std::vector<Detections>, std::vector<TextClasses>,
                             std::vector<Embedding>, std::vector<TextScore>,
                             std::vector<SpelledTokens>>;

}  // namespace inferry

#endif  // SERVER_SERVABLES_QUERY_H_
