#include "engine/runtime/contexts.h"

#include <algorithm>
#include <utility>

#include "absl/strings/match.h"
#include "engine/backends/gpu/device/drivers.h"
#include "engine/base/status.h"

namespace inferry {

absl::StatusOr<std::unique_ptr<Contexts>> Contexts::Create(
    const ContextOptions& options) {
  ASSIGN_OR_RETURN(std::unique_ptr<Context> cpu, Context::Create(options));
  return std::unique_ptr<Contexts>(new Contexts(std::move(cpu)));
}

absl::StatusOr<const Context*> Contexts::Open(const std::string& name) {
  ASSIGN_OR_RETURN(const std::string resolved, ResolveContextName(name));
  if (resolved == cpu_->name()) return cpu_.get();
  const std::scoped_lock opening(opening_mutex_);
  for (const std::unique_ptr<Context>& context : others_) {
    if (context->name() == resolved) return context.get();
  }
  ContextOptions options = cpu_->options();
  options.name = resolved;
  options.beside = cpu_.get();
  ASSIGN_OR_RETURN(std::unique_ptr<Context> context, Context::Create(options));
  const std::scoped_lock lock(mutex_);
  return others_.emplace_back(std::move(context)).get();
}

absl::StatusOr<Contexts::Opened> Contexts::OpenAll(
    std::span<const std::string> names) {
  const bool has_cpu = std::ranges::any_of(names, [](const std::string& name) {
    return absl::EqualsIgnoreCase(name, "cpu");
  });
  Opened opened;
  for (const std::string& name : names) {
    const absl::StatusOr<const Context*> context = Open(name);
    if (has_cpu && absl::IsFailedPrecondition(context.status())) {
      opened.warnings.push_back(
          absl::StrCat("going on without ", context.status().message()));
      continue;
    }
    RETURN_IF_ERROR(context.status());
    if (std::ranges::count(opened.contexts, *context) == 0) {
      opened.contexts.push_back(*context);
    }
  }
  return opened;
}

std::vector<DeviceReport> Contexts::Report() const {
  const std::scoped_lock lock(mutex_);
  std::vector<DeviceReport> reports;
  for (const std::unique_ptr<Context>& context : others_) {
    if (context->gpu() != nullptr) reports.push_back(context->ReportDevice());
  }
  return reports;
}

std::vector<DeviceListing> ListDevices() {
  std::vector<DeviceListing> listings;
  for (const char* driver : gpu::kDriverNames) {
    const auto devices = gpu::ListDevices(driver);
    if (!devices.ok()) {
      listings.push_back({driver, "", std::string(devices.status().message())});
      continue;
    }
    for (const std::string& warning : gpu::WarningsOf(driver))
      listings.push_back({driver, "", warning});
    for (int i = 0; i < std::ssize(*devices); ++i) {
      const gpu::DeviceInfo& info = (*devices)[i];
      const bool has_alias = gpu::DriverOfGpu(i).value_or("") == driver;
      listings.push_back({absl::StrCat(driver, ":", i),
                          has_alias ? absl::StrCat("gpu:", i) : "",
                          info.name + (info.is_gpu ? "" : " (not a GPU)"),
                          info.memory_bytes});
    }
  }
  return listings;
}

}  // namespace inferry
