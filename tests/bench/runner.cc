// Times one model for compare.py.
//
//   inferry_bench_runner MODEL THREADS
//
// Answers each line of standard input with one line. Tensors are in the working
// folder; contestants.py describes the first two commands, which peers share.
//
//   check STREAMS WIDTH ROWS
//   time STREAMS WIDTH ROWS SECONDS
//   profile                FLOPs of one row. Writes each step to steps.tsv
//   peak STREAMS SECONDS   FLOP/s of a loop that touches only registers

#include <algorithm>
#include <chrono>
#include <fstream>
#include <functional>
#include <iostream>
#include <sstream>
#include <string>
#include <thread>
#include <vector>

#include "absl/strings/numbers.h"
#include "engine/base/status.h"
#include "engine/import/load_model.h"
#include "engine/runtime/context.h"
#include "engine/runtime/network.h"
#include "engine/runtime/step_times.h"
#include "engine/tensor/npy.h"
#include "tests/bench/fma_peak.h"

namespace inferry {
namespace {

using Tensors = std::vector<Tensor>;
using Job = std::function<absl::Status()>;

struct Pace {
  double median_seconds = 0;
  double runs_per_second = 0;
};

// The first run wakes threads and refills caches, so it counts only if it
// fills the turn alone. peer.py does the same.
absl::StatusOr<Pace> TimeStream(const Job& job, double turn) {
  using Clock = std::chrono::steady_clock;
  std::vector<double> times;
  double total = 0;
  while (times.empty() || total < turn) {
    const Clock::time_point start = Clock::now();
    RETURN_IF_ERROR(job());
    times.push_back(
        std::chrono::duration<double>(Clock::now() - start).count());
    total += times.back();
  }
  if (times.size() > 1) {
    total -= times.front();
    times.erase(times.begin());
  }
  std::ranges::sort(times);
  const size_t count = times.size();
  return Pace{(times[(count - 1) / 2] + times[count / 2]) / 2,
              static_cast<double>(count) / total};
}

// The first stream's median, and all streams' runs a second.
absl::StatusOr<Pace> TimeStreams(const Job& job, int streams, double turn) {
  std::vector<absl::StatusOr<Pace>> paces(std::max(streams, 1));
  std::vector<std::jthread> others;
  for (int i = 1; i < streams; ++i) {
    others.emplace_back([&, i] { paces[i] = TimeStream(job, turn); });
  }
  paces[0] = TimeStream(job, turn);
  others.clear();
  ASSIGN_OR_RETURN(Pace all, paces[0]);
  for (int i = 1; i < streams; ++i) {
    ASSIGN_OR_RETURN(const Pace pace, paces[i]);
    all.runs_per_second += pace.runs_per_second;
  }
  return all;
}

absl::StatusOr<Tensors> ReadInputs(const Network& network, int rows) {
  Tensors inputs(network.inputs().size());
  for (size_t i = 0; i < inputs.size(); ++i) {
    ASSIGN_OR_RETURN(inputs[i],
                     ReadNpy(absl::StrCat("input", i, "x", rows, ".npy")));
  }
  return inputs;
}

// A step's time is the least of a few runs.
absl::StatusOr<std::string> Profile(const Network& network) {
  ASSIGN_OR_RETURN(const Tensors inputs, ReadInputs(network, 1));
  StepTimes times;
  while (times.runs() < 3 || (times.runs() < 20 && times.seconds() < 0.3)) {
    ASSIGN_OR_RETURN(const auto timings, network.Profile(inputs));
    times.AddRun(timings);
  }
  std::ofstream file("steps.tsv");
  double flops = 0;
  for (const auto& [place, step] : times.steps()) {
    flops += step.flops / times.runs();
    file << step.min << '\t' << step.flops / step.count << '\t'
         << step.report.backend << '\t' << step.report.method << '\t'
         << step.report.operation << '\n';
  }
  return absl::StrCat(flops);
}

absl::StatusOr<std::string> MeasurePeak(int streams, double turn) {
  const Job job = [] {
    RunFmaLoop();
    return absl::OkStatus();
  };
  ASSIGN_OR_RETURN(const Pace pace, TimeStreams(job, streams, turn));
  return absl::StrCat(RunFmaLoop() * pace.runs_per_second);
}

absl::StatusOr<std::string> Answer(const Network& network,
                                   const std::string& line) {
  std::istringstream words(line);
  std::string command;
  int streams = 0;
  int width = 0;
  int rows = 0;
  double turn = 0;
  words >> command;
  if (command == "profile") return Profile(network);
  if (command == "peak" && words >> streams >> turn)
    return MeasurePeak(streams, turn);
  if (!(words >> streams >> width >> rows)) return Invalid("bad line: ", line);

  ASSIGN_OR_RETURN(const Tensors inputs, ReadInputs(network, rows));
  if (command == "time" && words >> turn) {
    const Job job = [&] { return network.Run(inputs, width).status(); };
    ASSIGN_OR_RETURN(const Pace pace, TimeStreams(job, streams, turn));
    return absl::StrCat(pace.median_seconds, " ", pace.runs_per_second);
  }
  if (command != "check") return Invalid("bad line: ", line);
  ASSIGN_OR_RETURN(const Tensors outputs, network.Run(inputs, width));
  for (size_t i = 0; i < outputs.size(); ++i) {
    RETURN_IF_ERROR(WriteNpy(absl::StrCat("output", i, ".npy"), outputs[i]));
  }
  return absl::StrCat(outputs.size());
}

absl::Status Serve(const std::string& path, int threads) {
  ASSIGN_OR_RETURN(const auto context, Context::Create({.threads = threads}));
  ASSIGN_OR_RETURN(Model model, LoadModel(path));
  ASSIGN_OR_RETURN(const auto network,
                   Network::Create(std::move(model.graph), *context));
  for (std::string line; std::getline(std::cin, line);) {
    ASSIGN_OR_RETURN(const std::string answer, Answer(*network, line));
    std::cout << answer << '\n' << std::flush;
  }
  return absl::OkStatus();
}

}  // namespace
}  // namespace inferry

int main(int argc, char** argv) {
  int threads = 0;
  if (argc != 3 || !absl::SimpleAtoi(argv[2], &threads)) {
    std::cerr << "usage: inferry_bench_runner MODEL THREADS\n";
    return 2;
  }
  const absl::Status status = inferry::Serve(argv[1], threads);
  if (!status.ok()) std::cerr << status.message() << '\n';
  return status.ok() ? 0 : 1;
}
