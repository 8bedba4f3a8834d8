#include "engine/runtime/context.h"

#include "absl/strings/ascii.h"
#include "engine/backends/cpu/cpu_backend.h"
#include "engine/backends/reference/reference_backend.h"
#include "engine/base/status.h"
#include "engine/parallel/cpu_budget.h"
#include "engine/runtime/arena_pool.h"

namespace inferry {

Context::Context() = default;
Context::~Context() = default;

absl::StatusOr<std::unique_ptr<Context>> Context::Create(
    const ContextOptions& options) {
  std::unique_ptr<Context> context(new Context);
  context->options_ = options;
  std::string& name = context->options_.name;
  absl::AsciiStrToLower(&name);
  if (name == "cpu") {
    context->backends_.push_back(cpu::MakeBackend());
  } else if (name != "reference") {
    return Invalid("unknown context \"", options.name,
                   "\"; expected cpu or reference");
  }
  context->backends_.push_back(reference::MakeBackend());
  context->arenas_ = std::make_unique<ArenaPool>();
  ASSIGN_OR_RETURN(
      context->pool_,
      ThreadPool::Create(options.threads == 0 ? CpuBudget() : options.threads));
  return context;
}

}  // namespace inferry
