// Tells builds of the engine apart. Thread-safe.

#ifndef ENGINE_WEIGHTS_BUILD_ID_H_
#define ENGINE_WEIGHTS_BUILD_ID_H_

namespace inferry {

// A hash of the engine's sources, compiler and flags. cmake/build_id.cmake
// writes it, and so the programs of one build agree.
const char* EngineBuildId();

}  // namespace inferry

#endif  // ENGINE_WEIGHTS_BUILD_ID_H_
