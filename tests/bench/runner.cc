// Times one model for compare.py.
//
//   inferry_bench_runner MODEL THREADS FOLDER
//
// Reads FOLDER/input0.npy and so on, writes FOLDER/output0.npy and so on, and
// prints the number of steps that fell to the reference back end. Then, for
// each count on standard input, prints the seconds that so many runs each took.

#include <chrono>
#include <iostream>
#include <string>
#include <vector>

#include "absl/strings/numbers.h"
#include "engine/base/status.h"
#include "engine/import/load_model.h"
#include "engine/runtime/context.h"
#include "engine/runtime/network.h"
#include "engine/tensor/npy.h"

namespace inferry {
namespace {

absl::Status TimeRuns(const Network& network,
                      const std::vector<Tensor>& inputs) {
  using Clock = std::chrono::steady_clock;
  for (int count = 0; std::cin >> count;) {
    std::string line;
    for (int i = 0; i < count; ++i) {
      const Clock::time_point start = Clock::now();
      RETURN_IF_ERROR(network.Run(inputs).status());
      const std::chrono::duration<double> elapsed = Clock::now() - start;
      absl::StrAppend(&line, elapsed.count(), " ");
    }
    std::cout << line << '\n' << std::flush;
  }
  return absl::OkStatus();
}

absl::Status Serve(const std::string& path, int threads,
                   const std::string& folder) {
  ASSIGN_OR_RETURN(const auto context, Context::Create({.threads = threads}));
  ASSIGN_OR_RETURN(Model model, LoadModel(path));
  std::vector<Tensor> inputs(model.inputs.size());
  for (size_t i = 0; i < inputs.size(); ++i) {
    ASSIGN_OR_RETURN(inputs[i],
                     ReadNpy(absl::StrCat(folder, "/input", i, ".npy")));
  }
  ASSIGN_OR_RETURN(const auto network,
                   Network::Create(std::move(model.graph), *context));
  ASSIGN_OR_RETURN(const std::vector<Tensor> outputs, network->Run(inputs));
  for (size_t i = 0; i < outputs.size(); ++i) {
    RETURN_IF_ERROR(
        WriteNpy(absl::StrCat(folder, "/output", i, ".npy"), outputs[i]));
  }
  int slow_steps = 0;
  for (const StepReport& step : network->steps())
    slow_steps += step.backend == "reference" ? 1 : 0;
  std::cout << slow_steps << '\n' << std::flush;
  return TimeRuns(*network, inputs);
}

}  // namespace
}  // namespace inferry

int main(int argc, char** argv) {
  int threads = 0;
  if (argc != 4 || !absl::SimpleAtoi(argv[2], &threads)) {
    std::cerr << "usage: inferry_bench_runner MODEL THREADS FOLDER\n";
    return 2;
  }
  const absl::Status status = inferry::Serve(argv[1], threads, argv[3]);
  if (!status.ok()) std::cerr << status.message() << '\n';
  return status.ok() ? 0 : 1;
}
