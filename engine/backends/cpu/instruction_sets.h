// Instructions for small numbers, which Highway's targets do not tell apart.
// Thread-safe, unless a function says otherwise.

#ifndef ENGINE_BACKENDS_CPU_INSTRUCTION_SETS_H_
#define ENGINE_BACKENDS_CPU_INSTRUCTION_SETS_H_

namespace inferry::cpu {

#ifdef __aarch64__
inline constexpr bool kIsArm = true;
#else
inline constexpr bool kIsArm = false;
#endif

struct InstructionSets {
  bool has_avx_vnni = false;
  bool has_avx512_vnni = false;
  // Arm's.
  bool has_dot_product = false;
  bool has_i8mm = false;
  bool has_bf16 = false;
  bool has_fp16_fml = false;
};

// Those of this processor. Each is usable only with its Highway target.
const InstructionSets& Processor();

// For benchmarks: our kernels act as on a processor that has no more than AVX2.
// Call it before anything is loaded, and before any other thread starts.
void KeepToAvx2();

}  // namespace inferry::cpu

#endif  // ENGINE_BACKENDS_CPU_INSTRUCTION_SETS_H_
