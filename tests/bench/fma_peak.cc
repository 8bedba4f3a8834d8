#include "tests/bench/fma_peak.h"

// clang-format off
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "tests/bench/fma_peak.cc"
#include "hwy/foreach_target.h"
#include "hwy/highway.h"
// clang-format on

HWY_BEFORE_NAMESPACE();
namespace inferry {
namespace HWY_NAMESPACE {
namespace hn = hwy::HWY_NAMESPACE;

// Each step advances many independent sums, to hide the latency of one.
// They are parameters because that keeps them in registers.
template <typename V, typename... Chains>
HWY_INLINE V Advance(int steps, V half, Chains... chains) {
  for (int i = 0; i < steps; ++i) {
    ((chains = hn::MulAdd(chains, half, half)), ...);
  }
  return (chains + ...);
}

double FmaLoop() {
  constexpr int kSteps = 300000;
  constexpr int kChains = 12;
  const hn::ScalableTag<float> d;
  // Volatile, so that the compiler can neither join the chains nor drop them.
  volatile float opaque = 0.5F;
  const auto v = [&]() HWY_ATTR { return hn::Set(d, opaque); };
  opaque = hn::GetLane(Advance(kSteps, v(), v(), v(), v(), v(), v(), v(), v(),
                               v(), v(), v(), v(), v()));
  return 2.0 * kSteps * kChains * static_cast<double>(hn::Lanes(d));
}

}  // namespace HWY_NAMESPACE
}  // namespace inferry
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace inferry {

HWY_EXPORT(FmaLoop);

double RunFmaLoop() { return HWY_DYNAMIC_DISPATCH(FmaLoop)(); }

}  // namespace inferry
#endif
