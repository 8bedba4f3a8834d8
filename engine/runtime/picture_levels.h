// How a device turns a picture's levels, u8 in the shape of an f32 input, into
// that input: (level - mean) / deviation. A plain value.

#ifndef ENGINE_RUNTIME_PICTURE_LEVELS_H_
#define ENGINE_RUNTIME_PICTURE_LEVELS_H_

#include <vector>

namespace inferry {

struct PictureLevels {
  int input = 0;
  int channel_axis = 0;
  // One for each channel.
  std::vector<float> mean;
  std::vector<float> deviation;
};

}  // namespace inferry

#endif  // ENGINE_RUNTIME_PICTURE_LEVELS_H_
