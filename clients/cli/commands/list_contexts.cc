// `inferry contexts`.

#include <iostream>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "clients/cli/commands/commands.h"
#include "clients/cli/output/text.h"
#include "engine/parallel/cpu_budget.h"
#include "engine/runtime/contexts.h"

namespace inferry::cli {

absl::Status ListContexts(const Options& /*options*/) {
  const int cores = CpuBudget();
  Rows found = {
      {"context", "also", "memory", "device"},
      {"cpu", "", "", absl::StrCat(cores, cores == 1 ? " core" : " cores")}};
  Rows missing;
  for (const DeviceListing& device : ListDevices()) {
    if (device.memory_bytes == 0) {
      missing.push_back({device.name, device.description});
      continue;
    }
    const double gibibytes =
        static_cast<double>(device.memory_bytes) / (1 << 30);
    found.push_back({device.name, device.alias,
                     absl::StrFormat("%.1f GiB", gibibytes),
                     device.description});
  }
  std::cout << Table(found);
  if (!missing.empty()) std::cout << "\nNot available\n" << Table(missing);
  return absl::OkStatus();
}

}  // namespace inferry::cli
