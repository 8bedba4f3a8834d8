// An f32 input that may come as u8, for a device to widen to
// (byte - mean) / deviation. A plain value.

#ifndef ENGINE_RUNTIME_BYTE_INPUT_H_
#define ENGINE_RUNTIME_BYTE_INPUT_H_

#include <vector>

namespace inferry {

struct ByteInput {
  int input = 0;
  int channel_axis = 0;
  // One for each channel.
  std::vector<float> mean;
  std::vector<float> deviation;
};

}  // namespace inferry

#endif  // ENGINE_RUNTIME_BYTE_INPUT_H_
