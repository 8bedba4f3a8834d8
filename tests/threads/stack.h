// The server below its transports, within one process.

#ifndef TESTS_THREADS_STACK_H_
#define TESTS_THREADS_STACK_H_

#include <filesystem>
#include <fstream>
#include <memory>
#include <string>

#include "engine/runtime/contexts.h"
#include "server/base/alarm.h"
#include "server/repository/repository.h"
#include "server/scheduling/pool_workers.h"
#include "server/scheduling/scheduler.h"
#include "server/servables/network/executors.h"
#include "server/tasks/tasks.h"

namespace inferry::test {

// Writes an MXNet checkpoint of one operator on the input "x", whose shape is a
// JSON list. `attributes` and `config` are members of JSON objects.
inline void WriteModel(const std::filesystem::path& folder,
                       const std::string& shape, const std::string& op,
                       const std::string& attributes,
                       const std::string& config = "") {
  std::filesystem::create_directories(folder);
  std::ofstream(folder / "m-symbol.json")
      << R"({"heads": [[1, 0, 0]], "nodes": [{"op": "null", "name": "x"}, )"
      << R"({"name": "y", "inputs": [[0, 0, 0]], "op": ")" << op
      << R"(", "attrs": {)" << attributes << "}}]}";
  // Its magic number, and no arrays.
  std::ofstream(folder / "m-0000.params")
      << "\x12\x01" << std::string(30, '\0');
  std::ofstream(folder / "inferry.json")
      << "{" << config << (config.empty() ? "" : ", ")
      << R"("inputs": [{"name": "x", "shape": )" << shape << "}]}";
}

struct Stack {
  explicit Stack(const RepositoryOptions& options)
      : repository(options, resources) {}
  ~Stack() {
    scheduler.Close();
    repository.Stop();
    scheduler.Drain();
  }

  TicketPtr NewTicket() { return std::make_shared<Ticket>(budget); }

  MemoryBudget budget{16 << 20};
  const std::unique_ptr<Contexts> contexts =
      Contexts::Create({.threads = 2, .max_run_bytes = 1 << 20}).value();
  PoolWorkers workers{contexts->cpu().pool()};
  const std::unique_ptr<ThreadPool> spare_threads =
      ThreadPool::Create(4, ThreadPool::Idling::kSleep).value();
  SpareWorkers spares{*spare_threads, contexts->cpu().pool()};
  Metrics metrics{"0"};
  Scheduler scheduler{
      workers, {.spares = &spares, .wake_at = [this](Clock::time_point time) {
                  alarm.At(time, [this] { scheduler.Wake(); });
                }}};
  Alarm alarm;
  Executors executors{scheduler};
  const ServingResources resources = {*contexts,
                                      scheduler,
                                      executors,
                                      metrics,
                                      "cpu",
                                      Precision::kF32,
                                      /*max_picture_pixels=*/1 << 14};
  Repository repository;
  Sequences sequences{budget,
                      std::bind_front(&Repository::CountUnloads, &repository)};
  const Tasks tasks{repository, sequences, metrics};
};

}  // namespace inferry::test

#endif  // TESTS_THREADS_STACK_H_
