// The back end that runs every operation, slowly, by its definition.

#ifndef ENGINE_BACKENDS_REFERENCE_REFERENCE_BACKEND_H_
#define ENGINE_BACKENDS_REFERENCE_REFERENCE_BACKEND_H_

#include <memory>

#include "engine/backends/backend.h"

namespace inferry::reference {

std::unique_ptr<Backend> MakeBackend();

}  // namespace inferry::reference

#endif  // ENGINE_BACKENDS_REFERENCE_REFERENCE_BACKEND_H_
