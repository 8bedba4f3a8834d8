#include "engine/backends/cpu/instruction_sets.h"

#include <sys/auxv.h>

#include "hwy/targets.h"

namespace inferry::cpu {
namespace {

InstructionSets& SetsInUse() {
  static InstructionSets sets = {
#ifdef __x86_64__
      .has_avx_vnni = __builtin_cpu_supports("avxvnni") != 0,
      .has_avx512_vnni = __builtin_cpu_supports("avx512vnni") != 0,
#elif defined(__aarch64__)
      .has_dot_product = (getauxval(AT_HWCAP) & HWCAP_ASIMDDP) != 0,
      .has_i8mm = (getauxval(AT_HWCAP2) & HWCAP2_I8MM) != 0,
      .has_bf16 = (getauxval(AT_HWCAP2) & HWCAP2_BF16) != 0,
      .has_fp16_fml = (getauxval(AT_HWCAP) & HWCAP_ASIMDFHM) != 0,
#endif
  };
  return sets;
}

}  // namespace

const InstructionSets& Processor() { return SetsInUse(); }

void KeepToAvx2() {
  SetsInUse() = {};
  hwy::DisableTargets(HWY_AVX3);
}

}  // namespace inferry::cpu
