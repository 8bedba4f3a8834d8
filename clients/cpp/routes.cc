#include "clients/cpp/routes.h"

#include <arpa/inet.h>
#include <grpcpp/create_channel.h>

#include <algorithm>
#include <random>

#include "absl/strings/ascii.h"
#include "absl/strings/str_split.h"

namespace inferry {
namespace {

using Clock = std::chrono::system_clock;

// A wait watches one channel, while another may be the first to connect.
constexpr std::chrono::milliseconds kPollTime(2);

constexpr char kTurnsAmongTheReady[] =
    R"({"loadBalancingConfig": [{"round_robin": {}}],
        "healthCheckConfig": {"serviceName": ""}})";

bool IsNumeric(const std::string& address) {
  const std::string host = address.substr(0, address.rfind(':'));
  in_addr ignored;
  return host.starts_with('[') ||
         inet_pton(AF_INET, host.c_str(), &ignored) == 1;
}

grpc::ChannelArguments PlainArguments() {
  grpc::ChannelArguments arguments;
  // gRPC's own limit of 4 MiB is less than many a model's output.
  arguments.SetMaxReceiveMessageSize(-1);
  // By default a client may take two minutes to notice that its server is
  // back, and half a minute to notice that it has moved.
  arguments.SetInt(GRPC_ARG_INITIAL_RECONNECT_BACKOFF_MS, 100);
  arguments.SetInt(GRPC_ARG_MAX_RECONNECT_BACKOFF_MS, 1000);
  arguments.SetInt(GRPC_ARG_DNS_MIN_TIME_BETWEEN_RESOLUTIONS_MS, 1000);
  // A machine that vanishes closes no connection.
  arguments.SetInt(GRPC_ARG_KEEPALIVE_TIME_MS, 10'000);
  arguments.SetInt(GRPC_ARG_HTTP2_MAX_PINGS_WITHOUT_DATA, 0);
  return arguments;
}

}  // namespace

std::vector<std::string> SplitAddresses(const std::string& list) {
  // gRPC's own lists.
  if (list.starts_with("ipv4:") || list.starts_with("ipv6:")) return {list};
  std::vector<std::string> addresses;
  for (const absl::string_view part :
       absl::StrSplit(list, ',', absl::SkipWhitespace())) {
    const std::string address(absl::StripAsciiWhitespace(part));
    if (std::ranges::count(addresses, address) == 0)
      addresses.push_back(address);
  }
  return addresses;
}

Routes::Routes(const std::vector<std::string>& addresses,
               const std::shared_ptr<grpc::ChannelCredentials>& credentials)
    // Short-lived clients must not all begin with the first server.
    : turn_(std::random_device()()) {
  const bool has_choice = addresses.size() > 1 || !IsNumeric(addresses.front());
  const grpc::ChannelArguments plain = PlainArguments();
  grpc::ChannelArguments balanced = plain;
  balanced.SetServiceConfigJSON(kTurnsAmongTheReady);
  for (const std::string& address : addresses) {
    to_any_.push_back(
        {address, grpc::CreateCustomChannel(address, credentials, plain)});
    if (!has_choice) continue;
    to_ready_.push_back(
        {address, grpc::CreateCustomChannel(address, credentials, balanced)});
  }
}

const ServerRoute& Routes::Pick(Clock::time_point deadline,
                                const ServerRoute* failed) const {
  if (to_ready_.empty()) return to_any_.front();
  for (const std::vector<ServerRoute>* routes : {&to_ready_, &to_any_}) {
    if (const ServerRoute* route = PickAmong(*routes, deadline, failed))
      return *route;
  }
  return to_any_[turn_++ % to_any_.size()];
}

const ServerRoute* Routes::PickAmong(const std::vector<ServerRoute>& routes,
                                     Clock::time_point deadline,
                                     const ServerRoute* failed) const {
  for (;;) {
    std::vector<const ServerRoute*> ready;
    grpc::Channel* connecting = nullptr;
    for (const ServerRoute& route : routes) {
      const auto state = route.channel->GetState(/*try_to_connect=*/true);
      if (state == GRPC_CHANNEL_READY) ready.push_back(&route);
      if (state == GRPC_CHANNEL_IDLE || state == GRPC_CHANNEL_CONNECTING)
        connecting = route.channel.get();
    }
    if (ready.size() > 1) std::erase(ready, failed);
    if (!ready.empty()) return ready[turn_++ % ready.size()];
    if (connecting == nullptr || Clock::now() >= deadline) return nullptr;
    // Not a sleep, since gRPC connects only while a thread waits inside it.
    connecting->WaitForStateChange(GRPC_CHANNEL_CONNECTING,
                                   Clock::now() + kPollTime);
  }
}

}  // namespace inferry
