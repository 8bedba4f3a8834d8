#ifndef ENGINE_BACKENDS_CPU_SUBNORMALS_H_
#define ENGINE_BACKENDS_CPU_SUBNORMALS_H_

namespace inferry::cpu {

// While it lives, this thread takes subnormal numbers as zero. On x86 a product
// of them costs a hundred times as much, and weight decay leaves many behind.
class SubnormalsAsZero {
#if defined(__x86_64__)
 public:
  SubnormalsAsZero() { __builtin_ia32_ldmxcsr(saved_ | kInputsAndResults); }
  SubnormalsAsZero(const SubnormalsAsZero&) = delete;
  ~SubnormalsAsZero() { __builtin_ia32_ldmxcsr(saved_); }

 private:
  static constexpr unsigned kInputsAndResults = 0x8040;

  const unsigned saved_ = __builtin_ia32_stmxcsr();
#endif
};

}  // namespace inferry::cpu

#endif  // ENGINE_BACKENDS_CPU_SUBNORMALS_H_
