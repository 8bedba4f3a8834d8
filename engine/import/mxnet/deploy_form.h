// Cuts a symbol down to what inference needs. Thread-safe.

#ifndef ENGINE_IMPORT_MXNET_DEPLOY_FORM_H_
#define ENGINE_IMPORT_MXNET_DEPLOY_FORM_H_

#include <set>
#include <string>

#include "absl/status/statusor.h"
#include "engine/import/mxnet/symbol.h"

namespace inferry::mxnet_import {

// Stands in an Entry for the label of a loss head.
inline constexpr int kNoNode = -1;

// Keeps only the nodes that lead to a head, other than through a label.
//
// A training SSD's heads become its MultiBoxDetection. A MakeLoss head is
// dropped if it needs a label that is not among `supplied`, unless no head
// would be left. Every operator that is left and unsupported is in the error.
absl::StatusOr<Symbol> DeployForm(Symbol symbol,
                                  const std::set<std::string>& supplied);

}  // namespace inferry::mxnet_import

#endif  // ENGINE_IMPORT_MXNET_DEPLOY_FORM_H_
