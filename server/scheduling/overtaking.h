// When a short batch need not wait for a long one to end. It runs at once on a
// spare thread, while the long one is held at its next checkpoint. A batch is
// held for little more than half of its life, so long work never starves.
// These need the scheduler's lock. Times are in seconds of one core.

#ifndef SERVER_SCHEDULING_OVERTAKING_H_
#define SERVER_SCHEDULING_OVERTAKING_H_

#include "server/base/clock.h"
#include "server/scheduling/executor.h"
#include "server/scheduling/turn.h"

namespace inferry {

// Whether a batch that takes `short_time` may overtake one of `long_time`.
bool IsMuchShorter(double short_time, double long_time);

// Whether `running` is long enough to give way to a batch of `queue`.
bool GivesWayTo(const Turn& running, const ModelQueue& queue, double time,
                Clock::time_point now);

struct Overtaking {
  Turn* turn = nullptr;  // That gives way. Null if none can now.
  double time = 0;       // For which it may be held.
};

// For a batch of `queue` whose first row takes `row_time`, or 0 if that is not
// known.
Overtaking FindOvertaking(const Executor& executor, const ModelQueue& queue,
                          double row_time, Clock::time_point now);

// `overtaker` has just started.
void Overtake(Executor& executor, Turn& overtaker, const Overtaking& chance);

// Lets `held` go on. Does nothing unless it gives way.
void EndHold(Executor& executor, Turn& held, Clock::time_point now);

}  // namespace inferry

#endif  // SERVER_SCHEDULING_OVERTAKING_H_
