// Sums up the runs of `inferry profile`.

#ifndef CLIENTS_CLI_COMMANDS_STEP_TIMES_H_
#define CLIENTS_CLI_COMMANDS_STEP_TIMES_H_

#include <chrono>
#include <cstddef>
#include <map>
#include <span>
#include <string>
#include <utility>

#include "clients/cli/output/text.h"
#include "engine/runtime/report.h"

namespace inferry::cli {

// Not thread-safe.
class StepTimes {
 public:
  void AddRun(std::span<const StepTiming> run);

  // Tables with a row of titles: every step in the order it ran, and the steps
  // of each operation and method together, costliest first, with a total.
  Rows ByStep() const;
  Rows ByOperation() const;

 private:
  struct Step {
    StepReport report;
    int count = 0;
    double min = 0;  // In seconds, as are the next two.
    double max = 0;
    double sum = 0;
    double flops = 0;  // Of all `count` together.
  };

  // By place and node, since another run may take another branch.
  std::map<std::pair<size_t, std::string>, Step> steps_;
  int runs_ = 0;
  double seconds_ = 0;
};

// Runs in Chrome's trace event format. Not thread-safe.
class Trace {
 public:
  void AddRun(std::span<const StepTiming> run);
  std::string Json() const;

 private:
  std::chrono::steady_clock::time_point origin_;
  std::string events_;
  int runs_ = 0;
};

}  // namespace inferry::cli

#endif  // CLIENTS_CLI_COMMANDS_STEP_TIMES_H_
