// An input's first line says what the rest is: a gRPC method's path before its
// message, "config.pbtxt" or "config.json" before a Triton config, or else the
// first line of an HTTP request. Each goes as far as it would in the server.

#include <cstdlib>
#include <future>
#include <utility>

#include "absl/strings/str_split.h"
#include "grpcpp/support/byte_buffer.h"
#include "server/console/console.h"
#include "server/grpc/methods.h"
#include "server/http/compression.h"
#include "server/http/dispatch.h"
#include "server/http/framing.h"
#include "server/http/routes.h"
#include "server/repository/triton_config.h"
#include "server/web/cross_site.h"
#include "tests/fuzz/support/exercise.h"
#include "tests/fuzz/support/folder.h"
#include "tests/fuzz/support/libfuzzer.h"
#include "tests/fuzz/support/mutation.h"
#include "tests/fuzz/support/small_bert.h"
#include "tests/threads/stack.h"

namespace inferry::fuzz {
namespace {

constexpr size_t kMaxBodyBytes = 1 << 16;

class Target {
 public:
  Target() : stack_({.folders = {models_.path()}}) {
    const std::string image =
        R"("image": {"layout": "nchw", "resize": "stretch", "channels": "rgb"}, )";
    test::WriteModel(models_.path() / "add", "[-1, 2]", "_plus_scalar",
                     R"("scalar": "1")");
    test::WriteModel(models_.path() / "classify", "[-1, 3, 1, 1]", "Flatten",
                     "", image + R"("label_names": ["red", "green", "blue"])");
    test::WriteModel(models_.path() / "detect", "[-1, 3, 2, 2]", "Reshape",
                     R"x("shape": "(0, 2, 6)")x",
                     image + R"("detector": {"head": "ssd"})");
    WriteSmallBert(models_.path() / "embedder", "BertModel", {});
    WriteSmallBert(models_.path() / "reranker", "BertForSequenceClassification",
                   {"score"});
    WriteSmallBert(models_.path() / "moods", "BertForSequenceClassification",
                   {"sad", "glad"});
    WriteSmallBert(models_.path() / "tagger", "BertForTokenClassification",
                   {"O", "B-PER", "I-PER"});
    if (!stack_.repository.Start().ok() || !stack_.repository.AllReady())
      std::abort();
    AddTaskMethods(stack_.tasks, methods_);
    AddModelsMethods(stack_.repository, methods_);
    AddProtocolMethods(inference_, control_, methods_);
    AddHealthMethods(control_, methods_);
    AddReflectionMethods(methods_);
  }

  void Take(absl::string_view input) {
    const std::pair<std::string, std::string> parts =
        absl::StrSplit(input, absl::MaxSplits('\n', 1));
    const auto& [kind, rest] = parts;
    if (methods_.contains(kind)) return Call(methods_.at(kind), rest);
    if (kind == kTritonConfigName)
      return Configure({{kind, rest}}, std::nullopt);
    if (kind == "config.json") return Configure({}, rest);
    Request(input);
  }

 private:
  void Call(const GrpcMethod& method, const std::string& message) {
    const grpc::Slice slice(message);
    grpc::ByteBuffer bytes(&slice, 1);
    auto done = std::make_shared<std::promise<absl::Status>>();
    method.handler(bytes, stack_.NewTicket(),
                   [done](const absl::Status& status, const grpc::ByteBuffer&) {
                     done->set_value(status);
                   });
    CheckNotOurFault(done->get_future().get());
  }

  void Request(absl::string_view bytes) {
    RequestParser parser(kMaxBodyBytes);
    while (!parser.is_done() && !parser.refusal()) {
      const size_t taken = parser.Put(bytes);
      if (taken == 0) break;
      bytes.remove_prefix(taken);
    }
    if (!parser.is_done() || parser.refusal()) return;
    HttpRequest& request = parser.request();
    request.ticket = stack_.NewTicket();
    request.ticket->is_local = true;
    DeadlineOf(request, Clock::now()).IgnoreError();
    const HttpRoute& route = MatchRoute(routes_, request);
    cross_site_.CheckOrigin(request).IgnoreError();
    cross_site_.CheckHost(request).IgnoreError();
    HeadOf({.headers = cross_site_.CorsHeaders(request)}, true);
    if (route.screen) route.screen(request).IgnoreError();
    const Coding coding =
        PreferredCoding(request.Header("Accept-Encoding").value_or(""));
    auto done = std::make_shared<std::promise<HttpReply>>();
    Dispatch(std::move(request), route, limits_, at_once_,
             [done](HttpReply reply) { done->set_value(std::move(reply)); });
    HttpReply reply = done->get_future().get();
    if (reply.status == 500) CheckNotOurFault(absl::InternalError(reply.body));
    if (coding != Coding::kIdentity) Compress(coding, reply);
    HeadOf(reply, true);
  }

  void Configure(Files files, const std::optional<std::string>& json) {
    files["labels.txt"] = "one\ntwo\n";
    const Folder folder(files);
    const absl::StatusOr<ConfigPtr> config =
        ReadTritonConfig("add", folder.path(), json);
    if (!config.ok()) return CheckNotOurFault(config.status());
    UnusedFields(**config);
    const Pace pace = {[](const auto& work) { return work(); }, 1};
    CheckNotOurFault(
        LoadServable(
            {"add", "2", models_.path() / "add", folder.path(), *config,
             [&](const std::string& name, const std::string& version) {
               return stack_.repository.Find(name, version);
             }},
            stack_.resources, pace)
            .status());
  }

  const Folder models_{{}};
  test::Stack stack_;
  // No fuzzed key may name a real object.
  SharedMemory shared_memory_{{.is_allowed = true, .key_prefix = "\n"}};
  const Inference inference_{stack_.tasks, shared_memory_, kMaxBodyBytes};
  const Control control_{
      stack_.repository,
      {.is_serving = [] { return true; }, .is_stalled = [] { return false; }}};
  Profiler profiler_;
  SlowRequests slow_requests_;
  const Console console_{stack_.repository, profiler_, slow_requests_};
  const HttpRoutes routes_ =
      ApiRoutes(stack_.tasks, inference_, control_, console_.Routes());
  const CrossSiteRules cross_site_ = {{"https://a.example"}, {"x"}};
  const Limits limits_ = {.max_request_bytes = kMaxBodyBytes};
  const Offload at_once_ = [](const std::function<void()>& work) { work(); };
  GrpcMethods methods_;
};

// Keeps an HTTP request's length right, which is otherwise its first fault.
bool ChangeRequest(std::string& input, Random& random) {
  constexpr const char* kLength = "Content-Length: ";
  const size_t number = input.find(kLength);
  const size_t head_end = input.find("\r\n\r\n", number);
  if (head_end == std::string::npos || random() % 8 == 0)
    return ReplaceNumber(input, random);
  std::string body = input.substr(head_end + 4);
  ChangeText(body, random);
  input = absl::StrCat(input.substr(0, number), kLength, body.size(),
                       "\r\n\r\n", body);
  return true;
}

}  // namespace
}  // namespace inferry::fuzz

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  static inferry::fuzz::Target target;
  target.Take({reinterpret_cast<const char*>(data), size});
  return 0;
}

extern "C" size_t LLVMFuzzerCustomMutator(uint8_t* data, size_t size,
                                          size_t max_size, unsigned int seed) {
  return inferry::fuzz::Mutate(data, size, max_size, seed,
                               inferry::fuzz::ChangeRequest);
}
