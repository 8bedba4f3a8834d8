// Decoded pictures on their way to a device, which resizes, turns, pads and
// normalises them into an f32 input. Plain values.
//
// Their tensor has that input's shape, and kPictureRecords as its type. Each
// picture's part of it starts with a PictureRecord, from whose start all
// offsets count. A part that is all zeros gives only padding.

#ifndef ENGINE_TENSOR_PICTURE_RECORD_H_
#define ENGINE_TENSOR_PICTURE_RECORD_H_

#include <cstdint>
#include <vector>

#include "engine/tensor/dtype.h"

namespace inferry {

inline constexpr DType kPictureRecords = DType::kI32;

// Kernels read these as 32-bit words.
struct PictureRecord {
  // Resampling along one axis. Each position has `tap_words` words: the offset
  // of its first pixel, the number of weights, and the weights.
  struct Pass {
    static constexpr int kWordsBeforeWeights = 2;

    int32_t is_horizontal = 0;  // In the upright picture.
    int32_t first_tap_word = 0;
    int32_t tap_words = 0;
    int32_t pixel_step = 0;  // In bytes, from one weight's pixel to the next.
    // The result is clamp((half + sum(product >> product_shift)) >> shift, 0,
    // max).
    int32_t product_shift = 0;
    int32_t half = 0;
    int32_t shift = 0;
    int32_t max = 0;
  };

  int32_t bytes = 0;  // In use.
  // The part of the input that the picture covers.
  int32_t left = 0;
  int32_t top = 0;
  int32_t width = 0;
  int32_t height = 0;
  int32_t first_pixel = 0;  // In bytes. A pixel has a byte for each channel.
  Pass inner;
  Pass outer;  // Over the results of `inner`.
};

// An input of a network that may come as such records.
struct PictureInput {
  static constexpr int kPadding = 256;
  static constexpr int kLevels = kPadding + 1;

  int channels() const { return static_cast<int>(values.size()) / kLevels; }

  int input = 0;
  int channel_axis = 0;
  int height_axis = 0;
  int width_axis = 0;
  bool reverses_channels = false;
  // For each of the input's channels: what each byte becomes, then the padding.
  std::vector<float> values;
};

}  // namespace inferry

#endif  // ENGINE_TENSOR_PICTURE_RECORD_H_
