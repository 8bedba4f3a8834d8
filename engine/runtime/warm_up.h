// A network's first runs, which plan it and test its batching. Thread-safe.

#ifndef ENGINE_RUNTIME_WARM_UP_H_
#define ENGINE_RUNTIME_WARM_UP_H_

#include <string>

#include "absl/status/statusor.h"
#include "engine/runtime/network.h"

namespace inferry {

// Probes `network` with the example or, failing that, with seeded inputs. If it
// is batchable, also runs two rows together and apart. Returns why they
// disagree, or nothing if they agree.
//
// Made-up inputs may not suit the network, so its refusing them is no error,
// nor is their costing more than Network::Probe allows.
absl::StatusOr<std::string> WarmUp(const Network& network,
                                   const NetworkOptions& options);

}  // namespace inferry

#endif  // ENGINE_RUNTIME_WARM_UP_H_
