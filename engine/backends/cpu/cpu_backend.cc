#include "engine/backends/cpu/cpu_backend.h"

namespace inferry::cpu {
namespace {

class CpuBackend : public Backend {
 public:
  const char* name() const override { return "cpu"; }

  absl::StatusOr<std::optional<Kernel>> Prepare(
      const Graph& /*graph*/, const Node& /*node*/) const override {
    return std::nullopt;
  }
};

}  // namespace

std::unique_ptr<Backend> MakeBackend() {
  return std::make_unique<CpuBackend>();
}

}  // namespace inferry::cpu
