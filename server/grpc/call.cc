#include "server/grpc/call.h"

#include <algorithm>
#include <chrono>
#include <utility>

#include "absl/functional/bind_front.h"
#include "absl/strings/strip.h"
#include "server/base/overload.h"
#include "server/base/text.h"
#include "server/net/address.h"

namespace inferry {
namespace {

// gRPC does not tell how far a message has come, so a large one gets more time.
constexpr std::chrono::microseconds kTimePerByte(1);

// gRPC's name for it ends in ipv4:HOST:PORT or ipv6:[HOST]:PORT.
bool IsLoopbackPeer(const std::string& peer) {
  constexpr size_t kSchemeBytes = sizeof("ipv4");
  const std::string name = PercentDecoded(peer);
  const size_t scheme = name.find("ipv");
  if (scheme == std::string::npos) return false;
  absl::string_view host =
      absl::ClippedSubstr(absl::string_view(name).substr(0, name.rfind(':')),
                          scheme + kSchemeBytes);
  if (absl::ConsumePrefix(&host, "[")) host = absl::StripSuffix(host, "]");
  return IsLoopback({std::string(host)});
}

}  // namespace

void Call::Start() {
  // A probe is over at once, unless it watches.
  const size_t open = site_.calls.Add(shared_from_this());
  const bool is_spared = is_probe() && method_.kind == GrpcMethod::kUnary;
  TicketPtr ticket = NewTicket();
  absl::Status status = site_.reception.Authorize(
      method_.access, absl::bind_front(&Call::Header, this));
  if (status.ok() && !is_spared && open > site_.limits.max_calls) {
    status =
        Overloaded(Overload::kCalls,
                   absl::StrCat("the server has ", site_.limits.max_calls,
                                " calls open, which is its --max-grpc-calls"));
  }
  if (!status.ok()) return Fail(*ticket, status);
  Serve(std::move(ticket));
}

void Call::OnTick(Clock::time_point now) {
  const std::lock_guard lock(mutex_);
  if (is_done_ || now < stalls_at_) return;
  AwaitNoTransfer();
  has_stalled_ = true;
  context_.TryCancel();
}

void Call::OnDone() {
  {
    const std::lock_guard lock(mutex_);
    is_done_ = true;
  }
  OnEnded();
  site_.calls.Remove(this);
}

absl::string_view Call::Header(absl::string_view name) const {
  const auto& metadata = context_.client_metadata();
  const auto found = metadata.find({name.data(), name.size()});
  if (found == metadata.end()) return {};
  return {found->second.data(), found->second.size()};
}

TicketPtr Call::NewTicket() const {
  TicketPtr ticket = site_.reception.Open(
      context_.method(), absl::bind_front(&Call::Header, this));
  ticket->is_local = method_.needs_peer && IsLoopbackPeer(context_.peer());
  ticket->caller.cancelled = [is_cancelled = is_cancelled_] {
    return is_cancelled->load();
  };
  // No deadline is the clock's last instant, which must not be added to.
  const auto left = context_.deadline() - std::chrono::system_clock::now();
  if (left < std::chrono::years(1))
    ticket->caller.deadline = ticket->arrived + left;
  return ticket;
}

void Call::Close(Ticket& ticket, const absl::Status& status) {
  const std::string timing = site_.reception.Close(ticket, status);
  if (!timing.empty()) context_.AddTrailingMetadata(kTimingHeader, timing);
}

void Call::Fail(Ticket& ticket, const absl::Status& status) {
  if (!is_probe()) {
    Close(ticket, status);
    site_.reception.Report(ticket);
    context_.AddTrailingMetadata(kRequestIdHeader, ticket.id);
  }
  if (const std::optional<Overload> overload = OverloadOf(status)) {
    context_.AddTrailingMetadata("grpc-retry-pushback-ms",
                                 absl::StrCat(overload->retry_after.count()));
  }
  Finish(ToGrpcStatus(status));
}

void Call::AwaitTransfer(size_t bytes) {
  stalls_at_ = Clock::now() + site_.limits.idle_time + kTimePerByte * bytes;
}

grpc::Status ToGrpcStatus(const absl::Status& status) {
  return {static_cast<grpc::StatusCode>(status.code()), ErrorText(status)};
}

}  // namespace inferry
