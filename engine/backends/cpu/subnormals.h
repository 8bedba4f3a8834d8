#ifndef ENGINE_BACKENDS_CPU_SUBNORMALS_H_
#define ENGINE_BACKENDS_CPU_SUBNORMALS_H_

#include <cstdint>

namespace inferry::cpu {

// While it lives, this thread takes subnormal numbers as zero. On x86 a product
// of them costs a hundred times as much, and weight decay leaves many behind.
// Arm does the same, so that both give the same answers.
class SubnormalsAsZero {
#if defined(__x86_64__)
 public:
  SubnormalsAsZero() { __builtin_ia32_ldmxcsr(saved_ | kInputsAndResults); }
  SubnormalsAsZero(const SubnormalsAsZero&) = delete;
  ~SubnormalsAsZero() { __builtin_ia32_ldmxcsr(saved_); }

 private:
  static constexpr unsigned kInputsAndResults = 0x8040;

  const unsigned saved_ = __builtin_ia32_stmxcsr();
#elif defined(__aarch64__)
 public:
  SubnormalsAsZero() {
    asm volatile("mrs %0, fpcr" : "=r"(saved_));
    SetMode(saved_ | kFlushToZero);
  }
  SubnormalsAsZero(const SubnormalsAsZero&) = delete;
  ~SubnormalsAsZero() { SetMode(saved_); }

 private:
  static constexpr uint64_t kFlushToZero = 1 << 24;

  static void SetMode(uint64_t mode) {
    asm volatile("msr fpcr, %0" : : "r"(mode) : "memory");
  }

  uint64_t saved_ = 0;
#endif
};

}  // namespace inferry::cpu

#endif  // ENGINE_BACKENDS_CPU_SUBNORMALS_H_
