// Both ends of a gRPC call on loopback, for the serving benchmark.
//
//   serving_wire echo
//     Prints its port, and answers Predict with the request's own bytes until
//     standard input closes.
//
//   serving_wire load PORT METHOD CLIENTS SECONDS REQUEST_FILE...
//     Each client sends one of the files again as soon as it has an answer.
//     Prints the answers a second, the median seconds of a call, and the cores
//     that this program kept busy.

#include <algorithm>
#include <chrono>
#include <ctime>
#include <fstream>
#include <iostream>
#include <limits>
#include <memory>
#include <sstream>
#include <string>
#include <utility>
#include <vector>

#include "absl/strings/numbers.h"
#include "absl/synchronization/mutex.h"
#include "grpcpp/create_channel.h"
#include "grpcpp/generic/generic_stub.h"
#include "grpcpp/security/credentials.h"
#include "grpcpp/security/server_credentials.h"
#include "grpcpp/server.h"
#include "grpcpp/server_builder.h"
#include "inferry/v1/predictor.grpc.pb.h"

namespace inferry {
namespace {

using Clock = std::chrono::steady_clock;
using Seconds = std::chrono::duration<double>;

constexpr std::chrono::seconds kPatience(60);
constexpr int kMaxClients = 4096;
constexpr double kMaxSeconds = 60;

class Echo : public v1::Predictor::WithRawCallbackMethod_Predict<
                 v1::Predictor::Service> {
 public:
  grpc::ServerUnaryReactor* Predict(grpc::CallbackServerContext* context,
                                    const grpc::ByteBuffer* request,
                                    grpc::ByteBuffer* response) override {
    *response = *request;
    grpc::ServerUnaryReactor* reactor = context->DefaultReactor();
    reactor->Finish(grpc::Status::OK);
    return reactor;
  }
};

int ServeEcho() {
  Echo echo;
  int port = 0;
  grpc::ServerBuilder builder;
  builder.AddListeningPort("127.0.0.1:0", grpc::InsecureServerCredentials(),
                           &port);
  builder.RegisterService(&echo);
  const std::unique_ptr<grpc::Server> server = builder.BuildAndStart();
  if (!server) return 1;
  std::cout << port << '\n' << std::flush;
  std::cin.ignore(std::numeric_limits<std::streamsize>::max());
  server->Shutdown();
  return 0;
}

std::shared_ptr<grpc::Channel> Connect(int port) {
  grpc::ChannelArguments arguments;
  arguments.SetInt(GRPC_ARG_ENABLE_HTTP_PROXY, 0);
  return grpc::CreateCustomChannel("127.0.0.1:" + std::to_string(port),
                                   grpc::InsecureChannelCredentials(),
                                   arguments);
}

// A closed loop on one thread.
class Load {
 public:
  Load(int port, std::string method, std::vector<grpc::ByteBuffer> requests)
      : stub_(Connect(port)),
        method_(std::move(method)),
        requests_(std::move(requests)) {}

  // The seconds of each call. Those under way at `end` are finished too.
  std::vector<double> Run(int clients, Clock::time_point end) {
    std::vector<double> seconds;
    for (int i = 0; i < clients; ++i) Send(requests_[i % requests_.size()]);
    void* tag = nullptr;
    for (bool ok = false; clients > 0 && queue_.Next(&tag, &ok);) {
      const std::unique_ptr<Call> call(static_cast<Call*>(tag));
      const Clock::time_point now = Clock::now();
      seconds.push_back(Seconds(now - call->start).count());
      if (status_.ok()) status_ = call->status;
      if (now < end && status_.ok()) {
        Send(call->request);
      } else {
        --clients;
      }
    }
    return seconds;
  }

  // The first failure.
  const grpc::Status& status() const { return status_; }

 private:
  struct Call {
    const grpc::ByteBuffer& request;
    Clock::time_point start = Clock::now();
    grpc::ClientContext context;
    grpc::ByteBuffer response;
    grpc::Status status;
    std::unique_ptr<grpc::GenericClientAsyncResponseReader> reader;
  };

  void Send(const grpc::ByteBuffer& request) {
    auto* call = new Call{request};  // The queue gives it back to Run.
    call->context.set_deadline(std::chrono::system_clock::now() + kPatience);
    call->reader =
        stub_.PrepareUnaryCall(&call->context, method_, request, &queue_);
    call->reader->StartCall();
    call->reader->Finish(&call->response, &call->status, call);
  }

  grpc::GenericStub stub_;
  const std::string method_;
  const std::vector<grpc::ByteBuffer> requests_;
  grpc::CompletionQueue queue_;
  grpc::Status status_;
};

int Measure(Load& load, int clients, double duration) {
  load.Run(1, Clock::now());  // Connects.
  const std::clock_t cpu_start = std::clock();
  const Clock::time_point start = Clock::now();
  std::vector<double> calls = load.Run(
      clients,
      start + std::chrono::duration_cast<Clock::duration>(Seconds(duration)));
  const double elapsed = Seconds(Clock::now() - start).count();
  const double cpu =
      static_cast<double>(std::clock() - cpu_start) / CLOCKS_PER_SEC;
  if (!load.status().ok()) {
    std::cerr << "a call failed: " << load.status().error_message() << '\n';
    return 1;
  }
  std::ranges::sort(calls);
  std::cout << static_cast<double>(calls.size()) / elapsed << ' '
            << calls[calls.size() / 2] << ' ' << cpu / elapsed << '\n';
  return 0;
}

int Main(const std::vector<std::string>& words) {
  if (words.size() == 1 && words[0] == "echo") return ServeEcho();
  int port = 0;
  int clients = 0;
  double duration = 0;
  const bool is_valid = words.size() >= 6 && words[0] == "load" &&
                        absl::SimpleAtoi(words[1], &port) &&
                        absl::SimpleAtoi(words[3], &clients) && clients > 0 &&
                        clients <= kMaxClients &&
                        absl::SimpleAtod(words[4], &duration) &&
                        duration >= 0 && duration <= kMaxSeconds;
  if (!is_valid) {
    std::cerr << "usage: serving_wire echo\n"
                 "       serving_wire load PORT METHOD CLIENTS SECONDS "
                 "REQUEST_FILE...\n";
    return 2;
  }
  std::vector<grpc::ByteBuffer> requests;
  for (size_t i = 5; i < words.size(); ++i) {
    std::ostringstream bytes;
    if (!(bytes << std::ifstream(words[i], std::ios::binary).rdbuf())) {
      std::cerr << "cannot read " << words[i] << '\n';
      return 1;
    }
    const grpc::Slice slice(bytes.str());
    requests.emplace_back(&slice, 1);
  }
  Load load(port, words[2], std::move(requests));
  return Measure(load, clients, duration);
}

}  // namespace
}  // namespace inferry

int main(int argc, char** argv) {
  // As the server does.
  absl::SetMutexDeadlockDetectionMode(absl::OnDeadlockCycle::kIgnore);
  return inferry::Main({argv + 1, argv + argc});
}
