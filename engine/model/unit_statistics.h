// Training code states its mean and std for values of 0..1, and people copy
// them into a config, where they are for 0..255. Thread-safe.

#ifndef ENGINE_MODEL_UNIT_STATISTICS_H_
#define ENGINE_MODEL_UNIT_STATISTICS_H_

#include <string>

#include "engine/model/config.pb.h"

namespace inferry {

// Why the user's `stated` numbers must prepare no picture, with those that they
// stand for; or empty. `in_force` also has the defaults and the model's own.
std::string RefusalOfUnitStatistics(const config::Image& stated,
                                    const config::Image& in_force);

}  // namespace inferry

#endif  // ENGINE_MODEL_UNIT_STATISTICS_H_
