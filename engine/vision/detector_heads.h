// The table of detector heads. To add one, write its entry, and list its name
// in engine/model/config.proto. Thread-safe.

#ifndef ENGINE_VISION_DETECTOR_HEADS_H_
#define ENGINE_VISION_DETECTOR_HEADS_H_

#include <span>

#include "engine/model/detector_head.h"

namespace inferry {

std::span<const DetectorHead> DetectorHeads();

}  // namespace inferry

#endif  // ENGINE_VISION_DETECTOR_HEADS_H_
