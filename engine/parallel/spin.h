// Waiting without sleeping. Thread-safe.

#ifndef ENGINE_PARALLEL_SPIN_H_
#define ENGINE_PARALLEL_SPIN_H_

#include <chrono>

namespace inferry {

// Spins until `done`, and returns whether it was. It gives up after longer than
// the gap between two steps of a plan, and soon enough that an idle server uses
// no CPU.
template <typename Done>
bool SpinUntil(const Done& done) {
  constexpr std::chrono::microseconds kSpinTime(300);
  if (done()) return true;
  const auto deadline = std::chrono::steady_clock::now() + kSpinTime;
  do {
    for (int i = 0; i < 32; ++i) {
      if (done()) return true;
#if defined(__x86_64__)
      __builtin_ia32_pause();
#elif defined(__aarch64__)
      asm volatile("yield");
#endif
    }
  } while (std::chrono::steady_clock::now() < deadline);
  return false;
}

}  // namespace inferry

#endif  // ENGINE_PARALLEL_SPIN_H_
