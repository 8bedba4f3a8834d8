#include "engine/backends/cpu/instruction_sets.h"

#include "hwy/targets.h"

namespace inferry::cpu {
namespace {

InstructionSets& SetsInUse() {
  static InstructionSets sets = {
#ifdef __x86_64__
      .has_avx_vnni = __builtin_cpu_supports("avxvnni") != 0,
      .has_avx512_vnni = __builtin_cpu_supports("avx512vnni") != 0,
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
