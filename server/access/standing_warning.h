// For a fault that each refresh of a file finds again. Not thread-safe.

#ifndef SERVER_ACCESS_STANDING_WARNING_H_
#define SERVER_ACCESS_STANDING_WARNING_H_

#include <string>
#include <utility>

#include "absl/status/status.h"
#include "absl/strings/str_cat.h"
#include "server/base/log.h"

namespace inferry {

class StandingWarning {
 public:
  // Logs `fault` and its `outcome`, unless the last call had the same. An OK
  // status ends the warning.
  void Update(const absl::Status& fault, absl::string_view outcome) {
    const std::string warning =
        fault.ok() ? "" : absl::StrCat(fault.message(), "; ", outcome);
    if (std::exchange(last_, warning) != warning && !fault.ok())
      LogWarning(warning);
  }

 private:
  std::string last_;
};

}  // namespace inferry

#endif  // SERVER_ACCESS_STANDING_WARNING_H_
