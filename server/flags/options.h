// What the flags of inferry-server set. Plain values.

#ifndef SERVER_FLAGS_OPTIONS_H_
#define SERVER_FLAGS_OPTIONS_H_

#include <string>
#include <vector>

#include "engine/tensor/precision.h"
#include "server/access/tls.h"
#include "server/admission/limits.h"
#include "server/base/log.h"
#include "server/protocol/shared_memory.h"
#include "server/repository/repository.h"
#include "server/tasks/tasks.h"
#include "server/telemetry/trace_options.h"
#include "server/web/cross_site.h"

namespace inferry {

inline constexpr const char* kVersion = INFERRY_VERSION;

struct PortOptions {
  int number = 0;
  bool is_open = true;
  std::string host;        // Empty for the server's.
  bool is_shared = false;  // With other servers.
};

struct ServerOptions {
  RepositoryOptions repository;
  bool strict_readiness = false;
  std::string id = "inferry";
  std::string context = "cpu";
  Precision precision = Precision::kF32;
  CacheFolder cache = {CacheFolder::UsualPath()};
  int threads = 0;
  int fixed_batch_size = 0;
  int fixed_batch_threads = 0;
  std::string host = "127.0.0.1";
  PortOptions http = {.number = 8000};
  PortOptions grpc = {.number = 8001};
  PortOptions metrics = {.number = 8002};
  int http_threads = 0;  // 0 follows `threads`.
  bool grpc_compression = false;

  // Where these have 0, the server derives a limit from its memory.
  Limits limits;
  PictureLimits picture_limits;
  int64_t max_picture_pixels = kMaxPicturePixels;
  size_t max_queue_size = SchedulerOptions().max_waiting_jobs;
  size_t plan_cache_bytes = ContextOptions().plan_cache_bytes;
  int64_t max_loop_iterations = ContextOptions().max_loop_iterations;
  Clock::duration stall_time = SchedulerOptions().stall_time;
  Clock::duration exit_delay = {};
  Clock::duration grace_time = std::chrono::seconds(30);

  TlsFiles tls;
  TlsFiles grpc_tls;  // From Triton's flags. It comes before `tls`.
  std::string token_file;
  std::string admin_token_file;
  CrossSiteRules cross_site;
  SharedMemoryOptions shared_memory;
  LogFormat log_format = LogFormat::kPlain;
  bool logs_requests = false;
  TraceOptions traces;

  // Those of Triton's that were given, and mean nothing here.
  std::vector<std::string> idle_flags;
  // The names of the INFERRY_* variables that took effect.
  std::vector<std::string> variables;
};

}  // namespace inferry

#endif  // SERVER_FLAGS_OPTIONS_H_
