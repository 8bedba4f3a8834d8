// Times one model for compare.py.
//
//   inferry_bench_runner MODEL THREADS [simulated]
//
// With `simulated`, it cuts its work as if each thread had a core.
//
// Answers each line of standard input with one line. Tensors are in the working
// folder; contestants.py describes the first two commands, which peers share.
//
//   check STREAMS WIDTH ROWS
//   time STREAMS WIDTH ROWS SECONDS
//   profile                FLOPs of one row. Writes each step to steps.tsv
//   tasks                  Steps' number. Times each task, cut for THREADS but
//                          run on one, and writes them to tasks.tsv
//   barrier                Seconds for a team of two to pass an empty loop
//   peak STREAMS SECONDS   FLOP/s of a loop that touches only registers
//
// ONEDNN_MAX_CPU_ISA=AVX2 holds our own kernels to that, as it does oneDNN's.

#include <algorithm>
#include <atomic>
#include <chrono>
#include <cstdlib>
#include <fstream>
#include <functional>
#include <iostream>
#include <sstream>
#include <string>
#include <thread>
#include <vector>

#include "absl/strings/numbers.h"
#include "engine/backends/cpu/instruction_sets.h"
#include "engine/base/status.h"
#include "engine/import/load_model.h"
#include "engine/parallel/team.h"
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

// A line is a step's operation, its seconds outside shared loops, and a field
// of task times for each of those.
absl::StatusOr<std::string> LogTasks(const Network& network) {
  ASSIGN_OR_RETURN(const Tensors inputs, ReadInputs(network, 1));
  const TaskLog log;
  ASSIGN_OR_RETURN(const auto timings, network.Profile(inputs));
  using Seconds = std::chrono::duration<double>;
  std::ofstream file("tasks.tsv");
  auto loop = log.loops().begin();
  for (const StepTiming& step : timings) {
    Seconds alone = step.duration;
    std::string loops;
    for (;
         loop != log.loops().end() && loop->start < step.start + step.duration;
         ++loop) {
      loops += '\t';
      for (const Seconds task : loop->tasks) {
        absl::StrAppend(&loops, task.count(), " ");
        alone -= task;
      }
    }
    file << step.step.operation << '\t' << alone.count() << loops << '\n';
  }
  return absl::StrCat(timings.size());
}

// Each task waits for the other, so both threads take part in every loop.
absl::StatusOr<std::string> MeasureBarrier(ThreadPool& pool) {
  constexpr int kLoops = 1000;
  if (pool.widest_team() < 2) return Invalid("a barrier needs two cores");
  Team team(pool, 2);
  std::atomic<int64_t> arrived = 0;
  const Job job = [&] {
    for (int i = 0; i < kLoops; ++i) {
      team.ParallelFor(2, [&](int64_t /*task*/) {
        if (++arrived % 2 == 0) return;
        while (arrived % 2 != 0) continue;
      });
    }
    return absl::OkStatus();
  };
  ASSIGN_OR_RETURN(const Pace pace, TimeStream(job, 0.1));
  return absl::StrCat(pace.median_seconds / kLoops);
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
  if (command == "tasks") return LogTasks(network);
  if (command == "barrier") return MeasureBarrier(network.context().pool());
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

absl::Status Serve(const std::string& path, int threads, bool simulates) {
  ASSIGN_OR_RETURN(
      const auto context,
      Context::Create({.threads = threads, .cores = simulates ? threads : 0}));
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
  if (argc < 3 || argc > 4 || !absl::SimpleAtoi(argv[2], &threads)) {
    std::cerr << "usage: inferry_bench_runner MODEL THREADS [simulated]\n";
    return 2;
  }
  const char* limit = std::getenv("ONEDNN_MAX_CPU_ISA");
  if (limit != nullptr && std::string(limit) == "AVX2")
    inferry::cpu::KeepToAvx2();
  const absl::Status status = inferry::Serve(argv[1], threads, argc == 4);
  if (!status.ok()) std::cerr << status.message() << '\n';
  return status.ok() ? 0 : 1;
}
