// What sets the text encoders apart, as data. Thread-safe.

#ifndef ENGINE_IMPORT_HUB_ENCODER_FAMILY_H_
#define ENGINE_IMPORT_HUB_ENCODER_FAMILY_H_

#include <cstdint>
#include <optional>

#include "engine/model/json.h"

namespace inferry {

// The modules of one layer.
struct EncoderLayerNames {
  const char* prefix;  // Before its number.
  // One module may make all three, or both halves of a gated layer.
  const char* queries;
  const char* keys;
  const char* values;
  const char* attention_output;
  const char* attention_norm;
  const char* widening;
  const char* narrowing;
  const char* last_norm;
};

// What lies between the encoder and the classes of a text.
struct EncoderHeadNames {
  bool dense_is_in_encoder;
  const char* dense;
  const char* activation;  // Null takes the config's classifier_activation.
  const char* classes;
};

struct EncoderFamily {
  enum Positions : uint8_t {
    kLearnt,
    kLearntAfterPadding,
    kLearntAndRelative,  // After padding too.
    kRotary,             // With norms before, and gated layers, as ModernBERT.
  };

  const char* model_type;
  const char* prefix;  // Of the encoder's weights, where it has a head.
  Positions positions;
  // config.json's keys.
  const char* layers_key;
  const char* heads_key;
  const char* activation_key;
  const char* epsilon_key;
  double usual_epsilon;
  EncoderLayerNames layer;
  EncoderHeadNames head;
};

// By model_type. Null for any other.
const EncoderFamily* EncoderFamilyOf(const Json& config);

// As TextSpec::position_padding.
std::optional<int32_t> PositionPaddingOf(const Json& config);

}  // namespace inferry

#endif  // ENGINE_IMPORT_HUB_ENCODER_FAMILY_H_
