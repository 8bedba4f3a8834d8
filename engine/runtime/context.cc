#include "engine/runtime/context.h"

#include <algorithm>
#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_split.h"
#include "engine/backends/cpu/cpu_backend.h"
#include "engine/backends/gpu/device/drivers.h"
#include "engine/backends/gpu/device/gpu.h"
#include "engine/backends/reference/reference_backend.h"
#include "engine/base/status.h"
#include "engine/parallel/cpu_budget.h"
#include "engine/runtime/arena_pool.h"

namespace inferry {
namespace {

struct ContextName {
  bool is_host() const { return kind == "cpu" || kind == "reference"; }
  std::string ToString() const {
    return is_host() ? kind : absl::StrCat(kind, ":", index);
  }

  std::string kind;
  int index = 0;
};

absl::StatusOr<ContextName> Resolve(const std::string& text) {
  const std::vector<std::string> parts =
      absl::StrSplit(absl::AsciiStrToLower(text), ':');
  ContextName name = {parts[0]};
  const bool is_device = name.kind == "gpu" ||
                         std::ranges::count(gpu::kDriverNames, name.kind) > 0;
  const bool has_index = parts.size() == 2 &&
                         absl::SimpleAtoi(parts[1], &name.index) &&
                         name.index >= 0;
  if (parts.size() == 1 ? !is_device && !name.is_host()
                        : !is_device || !has_index) {
    return Invalid("unknown context \"", text,
                   "\"; expected cpu, gpu:N, cuda:N, opencl:N or reference");
  }
  if (name.kind == "gpu") {
    ASSIGN_OR_RETURN(name.kind, Annotate(gpu::DriverOfGpu(name.index),
                                         "context " + name.ToString()));
  }
  return name;
}

absl::StatusOr<std::shared_ptr<gpu::Gpu>> OpenGpu(
    const ContextName& name, const ContextOptions& options) {
  ASSIGN_OR_RETURN(auto device, gpu::OpenDevice(name.kind, name.index));
  if (options.warn != nullptr)
    std::ranges::for_each(gpu::WarningsOf(name.kind), options.warn);
  return gpu::Gpu::Create(name.ToString(), std::move(device),
                          {options.tunes_when_idle, options.warn});
}

}  // namespace

absl::StatusOr<std::string> ResolveContextName(const std::string& name) {
  ASSIGN_OR_RETURN(const ContextName resolved, Resolve(name));
  return resolved.ToString();
}

Context::Context() = default;
Context::~Context() = default;

absl::StatusOr<std::unique_ptr<Context>> Context::Create(
    const ContextOptions& options) {
  ASSIGN_OR_RETURN(const ContextName name, Resolve(options.name));
  std::unique_ptr<Context> context(new Context);
  context->options_ = options;
  context->options_.name = name.ToString();
  if (!name.is_host() && options.gpu == nullptr) {
    ASSIGN_OR_RETURN(
        context->options_.gpu,
        Annotate(OpenGpu(name, options), "context " + name.ToString()));
  }
  if (name.kind != "reference")
    context->backends_.push_back(cpu::MakeBackend());
  context->backends_.push_back(reference::MakeBackend());
  if (options.beside != nullptr) {
    context->arenas_ = options.beside->arenas_;
    context->pool_ = options.beside->pool_;
    return context;
  }
  context->arenas_ = std::make_shared<ArenaPool>();
  const std::vector<NumaNode> nodes =
      options.cores <= 0
          ? ReadNumaNodes(AllowedCpus())
          : std::vector<NumaNode>{
                {std::vector<int>(options.cores), options.cores}};
  ASSIGN_OR_RETURN(
      context->pool_,
      ThreadPool::Create(options.threads == 0 ? CpuBudget() : options.threads,
                         ThreadPool::Idling::kSpin, nodes));
  return context;
}

DeviceReport Context::ReportDevice() const {
  return {
      .context = name(),
      .description = gpu()->info().name,
      .lanes = gpu::kLanes,
      .capacity_bytes = gpu()->info().memory_bytes,
      .weight_bytes = gpu()->weight_bytes(),
      .working_bytes = gpu()->working_bytes(),
      .busy_time = gpu()->busy_time(),
      .failed_routines = gpu()->fallbacks().count(gpu::Fallbacks::kRoutine),
      .failed_recordings = gpu()->fallbacks().count(gpu::Fallbacks::kRecording),
      .failed_sieves = gpu()->fallbacks().count(gpu::Fallbacks::kSieve),
      .fault = std::string(gpu()->CheckHealth().message())};
}

}  // namespace inferry
