// What a network's rows cost, before any request has shown it. Thread-safe.

#ifndef ENGINE_COMPILE_ROW_TIME_H_
#define ENGINE_COMPILE_ROW_TIME_H_

#include <chrono>
#include <cstdint>

#include "engine/runtime/network.h"

namespace inferry {

// One core's time for a row of so many values. Zero if it is not known.
struct RowTime {
  std::chrono::nanoseconds time = {};
  int64_t values = 1;
};

RowTime TimeOneRow(const Network& network);

}  // namespace inferry

#endif  // ENGINE_COMPILE_ROW_TIME_H_
