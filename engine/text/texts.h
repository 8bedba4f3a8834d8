// What a text model is given, and what it answers. Plain values.

#ifndef ENGINE_TEXT_TEXTS_H_
#define ENGINE_TEXT_TEXTS_H_

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "engine/base/class_score.h"
#include "engine/base/embedding.h"
#include "engine/tensor/tensor.h"
#include "engine/text/tokenizer/text_token.h"

namespace inferry {

struct TextInput {
  std::string text;
  std::optional<std::string> pair;  // A second text, read with the first.
  // In place of both: a list of ids, framed by the model's special tokens.
  std::optional<std::vector<int64_t>> ids;
};

struct TextBatch {
  size_t ByteSize() const {
    size_t bytes = query ? query->size() : 0;
    for (const auto& [text, pair, ids] : items)
      bytes += text.size() + (pair ? pair->size() : 0) +
               (ids ? ids->size() * sizeof(int64_t) : 0);
    return bytes;
  }

  std::vector<TextInput> items;
  // If set, each item's text is the second of a pair, and this is the first.
  std::optional<std::string> query;
  std::optional<std::string> prompt_name;  // Unset takes the model's default.
  bool refuses_long_texts = false;
  std::optional<bool> cuts_start;  // Unset takes the model's side.
  const char* field = "texts";     // What errors call the items.
};

// How much of a text the network read.
struct TextExtent {
  int tokens = 0;  // With the special ones.
  bool is_truncated = false;
};

struct PreparedText {
  TextExtent extent() const {
    return {static_cast<int>(framed.tokens.size()), framed.is_truncated};
  }

  FramedTokens framed;
  size_t prompt_tokens = 0;  // Those that the pooling leaves out.
  // The network's, for this text alone. Those of several texts join along their
  // first axes: always if the model is packed, and else if they are as long.
  std::vector<Tensor> inputs;
};

// What turns logits into the numbers that are reported.
enum class Scoring : uint8_t {
  kModelsOwn,
  kRaw,
  kProbability,  // A sigmoid for one class, and a softmax for more.
};

struct Embedding {
  std::vector<float> values;
  TextExtent extent;  // Empty for a picture.
};

struct TextEntity {
  ClassScore type;  // Its name has no B- or I-.
  // In code points.
  uint32_t start = 0;
  uint32_t end = 0;
  std::string text;
};

struct TextClasses {
  std::vector<ClassScore> classes;   // Best first, of a text classifier.
  std::vector<TextEntity> entities;  // In order, of a token classifier.
  TextExtent extent;
};

struct TextScore {
  float score = 0;
  TextExtent extent;
};

}  // namespace inferry

#endif  // ENGINE_TEXT_TEXTS_H_
