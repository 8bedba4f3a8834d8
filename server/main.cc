#include <fcntl.h>
#include <unistd.h>

#include <chrono>
#include <csignal>
#include <cstdlib>
#include <memory>
#include <string>

#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "absl/synchronization/mutex.h"
#include "engine/base/status.h"
#include "engine/parallel/cpu_budget.h"
#include "server/base/alarm.h"
#include "server/base/heap.h"
#include "server/base/log.h"
#include "server/flags/command_line.h"
#include "server/server.h"
#include "server/stop_signal.h"

namespace inferry {
namespace {

// For the last answers to leave, and for clients to hang up.
constexpr std::chrono::seconds kTimeAfterGrace(3);
// For the log to say that work was left unfinished.
constexpr std::chrono::seconds kTimeForLastWords(1);

// Whatever becomes of the log, the server goes on, and no client gets it.
void GuardStandardStreams() {
  std::signal(SIGPIPE, SIG_IGN);  // Its reader has gone.
  std::signal(SIGXFSZ, SIG_IGN);  // Its file is past `ulimit -f`.
  // One that was closed would give its number to a connection.
  for (const int stream : {STDIN_FILENO, STDOUT_FILENO, STDERR_FILENO}) {
    if (fcntl(stream, F_GETFD) < 0) open("/dev/null", O_RDWR);
  }
}

absl::Status ServeUntilStopped(const ServerOptions& options) {
  ExitOnStopSignal();
  ReturnLargeBlocksToTheSystem();
  KeepHeapsFew(CpuBudget());
  SetLogFormat(options.log_format);
  CaptureLibraryLogs();
  if (!options.variables.empty())
    LogInfo("set in the environment: " +
            absl::StrJoin(options.variables, ", "));
  // Debian's Abseil would put each of gRPC's locks through one global graph.
  absl::SetMutexDeadlockDetectionMode(absl::OnDeadlockCycle::kIgnore);
  ASSIGN_OR_RETURN(std::unique_ptr<Server> server, Server::Start(options));
  KeepStopSignal(options.exit_delay + options.grace_time + kTimeAfterGrace +
                 kTimeForLastWords);
  server->Serve();
  AwaitStopSignal();
  server->Leave(options.exit_delay);
  LogInfo("stopping: finishing the accepted requests");
  // Work that reaches no checkpoint, as on a hung device, could outlast any
  // grace.
  Alarm last_resort;
  last_resort.At(Clock::now() + options.grace_time + kTimeAfterGrace, [] {
    LogError("stopped with work unfinished after --exit-timeout-secs");
    FlushLog();
    std::_Exit(EXIT_FAILURE);
  });
  server->Stop(options.grace_time);
  server.reset();
  LogInfo("stopped");
  return absl::OkStatus();
}

}  // namespace
}  // namespace inferry

int main(int argc, char** argv) {
  inferry::ServerOptions options;
  if (const auto exit_code = inferry::ParseOptions(argc, argv, options)) {
    return *exit_code;
  }
  inferry::GuardStandardStreams();
  const absl::Status status = inferry::CatchExceptions(
      [&] { return inferry::ServeUntilStopped(options); });
  for (const absl::string_view line :
       absl::StrSplit(status.message(), '\n', absl::SkipEmpty())) {
    inferry::LogError(std::string(line));
  }
  inferry::FlushLog();
  return status.ok() ? EXIT_SUCCESS : EXIT_FAILURE;
}
