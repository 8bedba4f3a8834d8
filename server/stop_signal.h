// SIGTERM and SIGINT. Use these from one thread.

#ifndef SERVER_STOP_SIGNAL_H_
#define SERVER_STOP_SIGNAL_H_

namespace inferry {

// From now on either signal exits at once with code 0, as is right while no
// request has been accepted.
void ExitOnStopSignal();

// From now on the first signal is kept for AwaitStopSignal, and a second one of
// the same kind kills the process.
void KeepStopSignal();

void AwaitStopSignal();

}  // namespace inferry

#endif  // SERVER_STOP_SIGNAL_H_
