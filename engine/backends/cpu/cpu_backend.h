// The fast back end for the host's processor. Thread-safe.

#ifndef ENGINE_BACKENDS_CPU_CPU_BACKEND_H_
#define ENGINE_BACKENDS_CPU_CPU_BACKEND_H_

#include <memory>
#include <string>

#include "engine/backends/backend.h"

namespace inferry::cpu {

// Runs arithmetic on f32 and on 8-bit levels, and moves data of any type. It
// declines the rest, so the reference back end must follow it.
//
// Convolutions and dense layers round their inputs and filters to f16 or bf16
// `factors`, where there is code for that, even if oneDNN only emulates them.
std::unique_ptr<Backend> MakeBackend(DType factors = DType::kF32);

// Whether such factors have instructions here, and so save time.
bool MultipliesNatively(DType half);
// What that takes, for a message.
const char* ProcessorNeededFor(DType half);

// All that the packed form of weights takes from the instruction set in use.
std::string DescribePacking();

}  // namespace inferry::cpu

#endif  // ENGINE_BACKENDS_CPU_CPU_BACKEND_H_
