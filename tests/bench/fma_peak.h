// The arithmetic limit of a core. Thread-safe.

#ifndef TESTS_BENCH_FMA_PEAK_H_
#define TESTS_BENCH_FMA_PEAK_H_

namespace inferry {

// Runs about a millisecond of f32 multiply-adds that touch only registers, on
// the widest vectors that the machine has. Returns their FLOPs.
double RunFmaLoop();

}  // namespace inferry

#endif  // TESTS_BENCH_FMA_PEAK_H_
