// The settings that MXNet's and GluonCV's conventions give a network.
// Thread-safe.

#ifndef ENGINE_IMPORT_MXNET_CONVENTIONS_H_
#define ENGINE_IMPORT_MXNET_CONVENTIONS_H_

#include "engine/import/mxnet/lower_symbol.h"
#include "engine/model/layered_config.h"

namespace inferry::mxnet_import {

// For a network that ends in MultiBoxDetection, or starts with GluonCV's
// preprocessing. Empty for any other. `stated` is the user's config.
ConfigLayer ConventionalSettings(const Symbol& symbol, const Lowered& lowered,
                                 const config::ModelConfig& stated);

}  // namespace inferry::mxnet_import

#endif  // ENGINE_IMPORT_MXNET_CONVENTIONS_H_
