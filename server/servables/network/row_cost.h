// A first estimate of what a model costs. Thread-safe.

#ifndef SERVER_SERVABLES_NETWORK_ROW_COST_H_
#define SERVER_SERVABLES_NETWORK_ROW_COST_H_

#include "engine/runtime/network.h"
#include "server/scheduling/batch_key.h"

namespace inferry {

// The time of one row of zeros on one core. Zero where it would not help in
// choosing a batch size, or where the rows' sizes are open or zeros do not run.
RowCost TimeOneRow(const Network& network);

}  // namespace inferry

#endif  // SERVER_SERVABLES_NETWORK_ROW_COST_H_
