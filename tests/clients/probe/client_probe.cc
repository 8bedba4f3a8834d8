// client_probe ADDRESS Embed|Rerank REQUEST
// client_probe ADDRESS EmbedText|ClassifyText MODEL TEXT
// client_probe ADDRESS ClassifyFile MODEL PATH TIMEOUT_MS
//
// Makes one call of the C++ client. Requests and answers are in Protobuf's
// JSON.

#include <chrono>
#include <iostream>
#include <string>
#include <vector>

#include "absl/strings/numbers.h"
#include "clients/cpp/client.h"
#include "google/protobuf/util/json_util.h"

namespace inferry {
namespace {

template <typename Message>
int Print(const absl::StatusOr<Message>& answer) {
  if (!answer.ok()) {
    std::cerr << answer.status() << "\n";
    return 1;
  }
  std::string json;
  if (!google::protobuf::util::MessageToJsonString(*answer, &json).ok())
    return 2;
  std::cout << json;
  return 0;
}

int Probe(const std::vector<std::string>& args) {
  using google::protobuf::util::JsonStringToMessage;
  if (args.size() < 3) return 2;
  const Client client(args[0], std::chrono::minutes(1));
  const std::string& method = args[1];
  if (v1::EmbedRequest request;
      method == "Embed" && JsonStringToMessage(args[2], &request).ok())
    return Print(client.Embed(request));
  if (v1::RerankRequest request;
      method == "Rerank" && JsonStringToMessage(args[2], &request).ok())
    return Print(client.Rerank(request));
  if (int wait = 0; method == "ClassifyFile" && args.size() == 5 &&
                    absl::SimpleAtoi(args[4], &wait)) {
    return Print(client.WithTimeout(std::chrono::milliseconds(wait))
                     .ClassifyFile(args[2], args[3]));
  }
  if (args.size() != 4) return 2;
  if (method == "EmbedText") return Print(client.EmbedText(args[2], args[3]));
  if (method == "ClassifyText")
    return Print(client.ClassifyText(args[2], args[3]));
  return 2;
}

}  // namespace
}  // namespace inferry

int main(int argc, char** argv) {
  return inferry::Probe({argv + 1, argv + argc});
}
