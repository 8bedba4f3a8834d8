// How texts enter a network and how its outputs are read. Plain values;
// docs/text.md says which files decide what.

#ifndef ENGINE_MODEL_TEXT_SPEC_H_
#define ENGINE_MODEL_TEXT_SPEC_H_

#include <cstdint>
#include <filesystem>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "engine/model/specs.h"
#include "engine/tensor/tensor.h"

namespace inferry {

class Tokenizer;

enum class TextHead : uint8_t { kEmbedding, kTextClasses, kTokenClasses };

// In the order of config::Text::Pooling.
enum class TokenPooling : uint8_t {
  kFirst,
  kMax,
  kMean,
  kSumOverRootOfLength,
  kMeanByPosition,
  kLast
};
// As sentence-transformers calls them.
inline constexpr const char* kTokenPoolingNames[] = {
    "cls", "max", "mean", "mean_sqrt_len_tokens", "weightedmean", "lasttoken"};

// What follows the pooling: a dense layer, or else scaling to unit length.
struct EmbeddingStage {
  std::optional<Tensor> weights;  // f32[outputs, inputs]
  std::vector<float> bias;
  double (*activation)(double) = nullptr;
};

// What fills an input of the network.
enum class TokenFeature : uint8_t { kIds, kTypes, kPositions, kMask, kLengths };
// The inputs' names.
inline constexpr const char* kTokenFeatureNames[] = {
    "input_ids", "token_type_ids", "position_ids", "attention_mask", "lengths"};

struct TextSpec {
  // Whether nothing reads the encoder's output for any token but the first.
  bool ReadsOnlyFirstToken() const {
    return head == TextHead::kEmbedding && pools_prompt &&
           pooling == std::vector{TokenPooling::kFirst};
  }

  std::shared_ptr<const Tokenizer> tokenizer;
  int64_t max_tokens = 0;  // With the special ones.
  bool cuts_start = false;
  // If set, positions start after this id, and a token with it takes it as its
  // position too, as in RoBERTa.
  std::optional<int32_t> position_padding;
  std::map<std::string, std::string> prompts;  // By name.
  std::string default_prompt;

  TextHead head = TextHead::kEmbedding;
  std::vector<TokenPooling> pooling;  // Their results are joined.
  bool pools_prompt = true;
  std::vector<EmbeddingStage> stages;
  bool normalizes = false;      // After the stages.
  int64_t kept_dimensions = 0;  // After that; 0 keeps all.
  Activation class_activation = Activation::kSoftmax;
  Activation score_activation = Activation::kSigmoid;  // Of a reranker.
  // Whether no file says how to pool, so that the mean is a guess.
  bool pooling_is_assumed = false;

  // Where all this came from. The files' names are relative.
  std::filesystem::path folder;
  std::vector<std::string> files;

  // The rest is set by ResolveText.
  std::vector<TokenFeature> inputs;  // For each of the model's.
  int output = 0;
  bool output_is_by_token = false;
  // Texts of any lengths lie end to end, and an output by token comes with one
  // of offsets. If not, a batch is [texts, length].
  bool is_packed = false;
  int offsets_output = -1;
  int64_t result_size = 0;  // An embedding's dimensions, or the classes.
};

}  // namespace inferry

#endif  // ENGINE_MODEL_TEXT_SPEC_H_
