// serving_streams PORT STREAMS SECONDS REQUEST_FILE
//
// Each StreamPredict on loopback sends the file again as soon as it has an
// answer. Prints the answers a second, and the cores that this program kept
// busy. Fails at the first error.

#include <chrono>
#include <ctime>
#include <fstream>
#include <iostream>
#include <memory>
#include <vector>

#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "grpcpp/create_channel.h"
#include "inferry/v1/predictor.grpc.pb.h"

namespace inferry {
namespace {

using Seconds = std::chrono::duration<double>;

struct OpenStream {
  grpc::ClientContext context;
  std::unique_ptr<
      grpc::ClientAsyncReaderWriter<v1::PredictRequest, v1::PredictResponse>>
      call;
  v1::PredictResponse response;
  int pending = 1;  // Its start, or a write and a read.
};

int RunStreams(int port, int count, double seconds,
               const v1::PredictRequest& request) {
  grpc::ChannelArguments arguments;
  arguments.SetInt(GRPC_ARG_ENABLE_HTTP_PROXY, 0);
  const auto stub = v1::Predictor::NewStub(
      grpc::CreateCustomChannel(absl::StrCat("127.0.0.1:", port),
                                grpc::InsecureChannelCredentials(), arguments));
  grpc::CompletionQueue queue;
  std::vector<OpenStream> streams(count);
  const auto start = std::chrono::steady_clock::now();
  const auto elapsed = [&] {
    return Seconds(std::chrono::steady_clock::now() - start).count();
  };
  for (OpenStream& stream : streams) {
    stream.context.set_deadline(std::chrono::system_clock::now() +
                                std::chrono::minutes(2));
    stream.call = stub->AsyncStreamPredict(&stream.context, &queue, &stream);
  }
  int64_t answers = 0;
  bool has_failed = false;
  for (int running = count; running > 0;) {
    void* tag = nullptr;
    bool ok = false;
    queue.Next(&tag, &ok);
    OpenStream& stream = *static_cast<OpenStream*>(tag);
    has_failed |= !ok;
    if (--stream.pending > 0) continue;
    has_failed |= stream.response.has_error();
    answers += stream.response.outputs().empty() ? 0 : 1;
    if (has_failed || elapsed() > seconds) {
      stream.context.TryCancel();
      --running;
      continue;
    }
    stream.pending = 2;
    stream.call->Write(request, &stream);
    stream.call->Read(&stream.response, &stream);
  }
  std::cout << static_cast<double>(answers) / elapsed() << " "
            << static_cast<double>(std::clock()) / CLOCKS_PER_SEC / elapsed()
            << "\n";
  return has_failed ? 1 : 0;
}

}  // namespace
}  // namespace inferry

int main(int argc, char** argv) {
  int port = 0;
  int count = 0;
  double seconds = 0;
  inferry::v1::PredictRequest request;
  std::ifstream file(argc == 5 ? argv[4] : "", std::ios::binary);
  if (!file || !request.ParseFromIstream(&file) ||
      !absl::SimpleAtoi(argv[1], &port) || !absl::SimpleAtoi(argv[2], &count) ||
      !absl::SimpleAtod(argv[3], &seconds) || count < 1 || count > 4096 ||
      !(seconds <= 60)) {
    std::cerr << "usage: serving_streams PORT STREAMS SECONDS REQUEST_FILE\n";
    return 2;
  }
  return inferry::RunStreams(port, count, seconds, request);
}
