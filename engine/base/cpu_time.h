// Time on a core. Thread-safe.

#ifndef ENGINE_BASE_CPU_TIME_H_
#define ENGINE_BASE_CPU_TIME_H_

#include <chrono>
#include <ctime>

namespace inferry {

// How long the calling thread has run. Unlike the clock, it leaves out the time
// for which other threads had the core.
inline std::chrono::nanoseconds ThreadCpuTime() {
  timespec time = {};
  clock_gettime(CLOCK_THREAD_CPUTIME_ID, &time);
  return std::chrono::seconds(time.tv_sec) +
         std::chrono::nanoseconds(time.tv_nsec);
}

}  // namespace inferry

#endif  // ENGINE_BASE_CPU_TIME_H_
