#include <cmath>
#include <limits>
#include <random>

#include "engine/backends/reference/operations.h"
#include "engine/backends/reference/values.h"
#include "engine/base/pacer.h"
#include "engine/base/status.h"

namespace inferry::reference {
namespace {

// Counts stay exact in a double, and far inside an i64.
constexpr double kMaxParameter = 1e15;

// Takes no more bits than the type holds, so that none rounds up to 1.
double Uniform(std::mt19937_64& engine, DType dtype) {
  const int bits = dtype == DType::kF32 ? std::numeric_limits<float>::digits
                                        : std::numeric_limits<double>::digits;
  return std::ldexp(static_cast<double>(engine() >> (64 - bits)), -bits);
}

}  // namespace

absl::Status Run(const op::Random& op, In in, Out out) {
  const uint64_t run = op.runs->fetch_add(1);
  std::seed_seq seeds = {op.seed, op.seed >> 32, run, run >> 32};
  std::mt19937_64 engine(seeds);
  std::normal_distribution<double> normal;
  ASSIGN_OR_RETURN(
      std::vector<double> values,
      in.empty() ? Filled<double>(out[0].size()) : Load<double>(in[0]));
  Pacer pacer;
  for (double& value : values) {
    RETURN_IF_ERROR(pacer.Spend(4 * kElementWork));
    if (std::isnan(value) || value < 0 || value > kMaxParameter) {
      return Invalid("a shape or a rate must be from 0 to ", kMaxParameter,
                     ", not ", value);
    }
    if (op.kind == op::Random::kUniform) {
      value = Uniform(engine, op.dtype);
    } else if (op.kind == op::Random::kNormal) {
      value = normal(engine);
    } else if (value > 0 && op.kind == op::Random::kGamma) {
      value = std::gamma_distribution<double>(value)(engine);
    } else if (value > 0) {
      value = static_cast<double>(
          std::poisson_distribution<int64_t>(value)(engine));
    }
  }
  return Save(values, out[0]);
}

}  // namespace inferry::reference
