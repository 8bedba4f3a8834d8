// The engine's throughput with no server, for the serving benchmark.
//
//   serving_engine MODEL ROW.npy
//
// For each line "BATCH WIDTH SECONDS" on standard input, runs batches of that
// row on all cores, WIDTH threads to a batch, and prints the rows a second.

#include <algorithm>
#include <atomic>
#include <chrono>
#include <iostream>
#include <latch>
#include <string>
#include <utility>
#include <vector>

#include "engine/base/status.h"
#include "engine/import/load_model.h"
#include "engine/runtime/context.h"
#include "engine/runtime/network.h"
#include "engine/tensor/npy.h"

namespace inferry {
namespace {

using Clock = std::chrono::steady_clock;

absl::StatusOr<double> RowsPerSecond(const Network& network, ThreadPool& pool,
                                     const Tensor& batch, int width,
                                     double seconds) {
  std::vector<absl::Status> streams(std::max(pool.size() / width, 1));
  std::latch done(std::ssize(streams));
  std::atomic<int64_t> rows = 0;
  const auto elapsed = [start = Clock::now()] {
    return std::chrono::duration<double>(Clock::now() - start).count();
  };
  for (absl::Status& status : streams) {
    pool.Schedule([&] {
      while (status.ok() && elapsed() < seconds) {
        status = network.Run({&batch, 1}, width).status();
        rows += batch.shape().front();
      }
      done.count_down();
    });
  }
  done.wait();
  for (const absl::Status& status : streams) RETURN_IF_ERROR(status);
  return static_cast<double>(rows) / elapsed();
}

absl::Status Serve(const std::string& path, const std::string& row_path) {
  ASSIGN_OR_RETURN(const auto context, Context::Create({}));
  ASSIGN_OR_RETURN(Model model, LoadModel(path));
  ASSIGN_OR_RETURN(const Tensor row, ReadNpy(row_path));
  ASSIGN_OR_RETURN(const auto network,
                   Network::Create(std::move(model.graph), *context));
  size_t rows = 0;
  int width = 0;
  for (double seconds = 0; std::cin >> rows >> width >> seconds;) {
    ASSIGN_OR_RETURN(const Tensor batch, JoinRows(std::vector(rows, row)));
    RETURN_IF_ERROR(network->Run({&batch, 1}).status());  // Plans it.
    ASSIGN_OR_RETURN(const double rate,
                     RowsPerSecond(*network, context->pool(), batch,
                                   std::max(width, 1), seconds));
    std::cout << rate << '\n' << std::flush;
  }
  return absl::OkStatus();
}

}  // namespace
}  // namespace inferry

int main(int argc, char** argv) {
  const absl::Status status =
      argc == 3 ? inferry::Serve(argv[1], argv[2])
                : inferry::Invalid("usage: serving_engine MODEL ROW.npy");
  if (!status.ok()) std::cerr << status.message() << '\n';
  return status.ok() ? 0 : 1;
}
