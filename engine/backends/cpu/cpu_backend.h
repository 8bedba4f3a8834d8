// The fast back end for the host's processor. Thread-safe.

#ifndef ENGINE_BACKENDS_CPU_CPU_BACKEND_H_
#define ENGINE_BACKENDS_CPU_CPU_BACKEND_H_

#include <memory>

#include "engine/backends/backend.h"

namespace inferry::cpu {

// Runs arithmetic on f32 and moves data of any type. It declines the rest, so
// the reference back end must follow it.
std::unique_ptr<Backend> MakeBackend();

}  // namespace inferry::cpu

#endif  // ENGINE_BACKENDS_CPU_CPU_BACKEND_H_
