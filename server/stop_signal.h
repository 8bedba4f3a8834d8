// SIGTERM and SIGINT. Use these from the main thread.

#ifndef SERVER_STOP_SIGNAL_H_
#define SERVER_STOP_SIGNAL_H_

#include "server/base/clock.h"

namespace inferry {

// From now on either signal exits at once with code 0, as is right while no
// request has been accepted.
void ExitOnStopSignal();

// From now on the first signal is kept for AwaitStopSignal, and a second one of
// the same kind kills the process. Whatever its threads are stuck in, the
// process ends with code 1 once `limit` has passed since the first.
void KeepStopSignal(Clock::duration limit);

void AwaitStopSignal();

}  // namespace inferry

#endif  // SERVER_STOP_SIGNAL_H_
