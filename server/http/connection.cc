#include "server/http/connection.h"

#include <algorithm>
#include <chrono>
#include <memory>
#include <optional>
#include <string>
#include <tuple>
#include <vector>

#include "boost/asio/post.hpp"
#include "boost/asio/steady_timer.hpp"
#include "engine/base/status.h"
#include "server/base/overload.h"
#include "server/http/channel.h"
#include "server/http/compression.h"
#include "server/http/framing.h"
#include "server/net/address.h"

namespace inferry {
namespace {

namespace asio = boost::asio;
using asio::ip::tcp;
using boost::system::error_code;

// Each byte of a body wins back this much time, so 64 kB a second is enough.
constexpr std::chrono::microseconds kTimePerByte(16);
// Closing on unread bytes would reset the connection, and lose the reply.
constexpr std::chrono::seconds kLingerTime(5);
// Bytes past a request wait for its reply, so only a body is read in bulk.
constexpr size_t kHeadReadBytes = 2 * kMaxHeaderBytes;
constexpr size_t kBodyReadBytes = 256 << 10;
// Then others have their turn.
constexpr size_t kMaxWriteBytes = 1 << 20;
// A body up to this long shares the head's packet.
constexpr size_t kMaxJoinedBodyBytes = 16 << 10;
// Passing over so much of a refused body costs less than a new connection.
constexpr size_t kMaxDiscardedBytes = 4 << 20;
constexpr absl::string_view kReplyStart = "H";
constexpr absl::string_view kContinue = "HTTP/1.1 100 Continue\r\n\r\n";

bool IsFromLoopback(const tcp::socket& socket) {
  error_code error;
  const tcp::endpoint peer = socket.remote_endpoint(error);
  return !error && IsLoopback({peer.address().to_string()});
}

// Takes one request at a time. Owned by its pending wait or handler, and closed
// when there is none. All methods but Deliver run on its loop's one thread.
class Connection : public std::enable_shared_from_this<Connection> {
 public:
  Connection(tcp::socket socket, asio::io_context& io, HttpSite& site)
      : socket_(std::move(socket)),
        channel_(socket_.native_handle(), site.tls == nullptr
                                              ? nullptr
                                              : site.tls->Get()->context.get()),
        io_(io),
        timer_(io),
        site_(site) {}

  ~Connection() {
    if (guest_) site_.seats.Leave(*guest_, is_seated_);
    if (ticket_ == nullptr) return;
    const absl::Status lost =
        Clock::now() >= deadline_ ? Stalled() : CancelledByCaller();
    if (parser_ != nullptr && !is_probe_)
      site_.reception.Close(*ticket_, verdict_.ok() ? lost : verdict_);
    EndTicket(lost);
  }

  void Start() {
    guest_ = site_.seats.Enter([weak = weak_from_this(), &io = io_] {
      asio::post(io, [weak] {
        if (const auto self = weak.lock()) self->Close();
      });
    });
    NextRequest();
    Watch();
  }

 private:
  using Pointer = std::shared_ptr<Connection>;
  enum class Stage : uint8_t { kReceiving, kBusy, kSending, kLingering };

  void NextRequest() {
    parser_ = std::make_unique<RequestParser>(site_.limits.http_body_bytes());
    is_head_ = false;
    deadline_ = Clock::now() + site_.limits.idle_time;
    Resume();
  }

  void Resume() { Receive({}); }

  void Receive(absl::string_view bytes) {
    stage_ = Stage::kReceiving;
    const bool had_head = parser_->has_head();
    if (had_head) Extend(bytes.size());
    if (!unparsed_.empty())
      bytes = unparsed_.append(bytes.data(), bytes.size());
    bytes.remove_prefix(parser_->Put(bytes));
    if (!had_head && (parser_->has_head() || parser_->refusal())) {
      cors_headers_ = site_.cross_site.CorsHeaders(parser_->request());
      if (parser_->has_head() || !parser_->request().path.empty())
        OpenTicket(parser_->request());
    }
    const bool is_new = !had_head && parser_->has_head() && !parser_->refusal();
    if (is_new) {
      verdict_ = Screen(parser_->request());
      if (!verdict_.ok() || is_probe_) parser_->DiscardBody();
      bytes.remove_prefix(parser_->Put(bytes));
    }
    unparsed_ = std::string(bytes);
    if (const auto& refusal = parser_->refusal()) return Refuse(*refusal);
    if (!parser_->has_head()) return Read();
    if (is_new && !verdict_.ok() && !IsWorthKeeping())
      return Refuse(ErrorReply(verdict_));

    const absl::Status held =
        ticket_->memory.Admit(parser_->request().body.size());
    if (!held.ok()) return Refuse(ErrorReply(held));
    if (parser_->is_done()) return Handle();
    if (!is_new || !parser_->expects_continue()) return Read();
    head_ = std::string(kContinue);
    Send(&Connection::Resume);
  }

  void OpenTicket(HttpRequest& head) {
    const auto header = [&](absl::string_view name) {
      return head.Header(name).value_or("");
    };
    ticket_ =
        site_.reception.Open(absl::StrCat(head.method, " ", head.path), header);
    ticket_->is_local = is_local_;
    head.ticket = ticket_;
    ++site_.open_requests;
    is_head_ = head.method == "HEAD";
    is_preflight_ = site_.cross_site.GrantsPreflight(head);
    route_ = &MatchRoute(site_.routes, head);
    is_probe_ = is_preflight_ || IsForAnyone(route_->access);
  }

  void EndTicket(const absl::Status& delivery) {
    const TicketPtr ticket = std::exchange(ticket_, nullptr);
    if (ticket == nullptr) return;
    if (!is_probe_) site_.reception.Report(*ticket, delivery);
    --site_.open_requests;
  }

  // The reason to refuse the request, if any.
  absl::Status Screen(HttpRequest& head) {
    RETURN_IF_ERROR(
        Authorize(is_preflight_ ? Access::kProbe : route_->access, head));
    if (is_probe_) return absl::OkStatus();

    is_seated_ = is_seated_ || (guest_ && site_.seats.Sit(*guest_));
    if (!is_seated_) {
      return Overloaded(
          Overload::kCalls,
          absl::StrCat("the server has ", site_.limits.max_http_connections,
                       " connections, which is its --max-http-connections"));
    }
    ASSIGN_OR_RETURN(ticket_->caller.deadline,
                     DeadlineOf(head, ticket_->arrived));
    ticket_->caller.cancelled = [hung_up = hung_up_] {
      return hung_up->load();
    };
    if (const size_t length = parser_->body_length().value_or(0); length > 0)
      RETURN_IF_ERROR(site_.reception.budget().CheckRoom(length));
    return route_->screen ? route_->screen(head) : absl::OkStatus();
  }

  absl::Status Authorize(Access access, const HttpRequest& head) const {
    if (access == Access::kProbe) return absl::OkStatus();
    const Tokens& tokens = site_.reception.tokens();
    const CrossSiteRules& rules = site_.cross_site;
    // Where tokens guard the data, the console must load to ask for one.
    if (access == Access::kPage)
      return tokens.guards_users() ? absl::OkStatus() : rules.CheckHost(head);
    const absl::string_view token = head.Header("Authorization").value_or("");
    const auto unless_vouched_for = [&](const absl::Status& status) {
      return status.ok() || tokens.IsValid(token) ? absl::OkStatus() : status;
    };
    RETURN_IF_ERROR(unless_vouched_for(rules.CheckOrigin(head)));
    // Before Host, so that the console under any name hears of a missing token.
    RETURN_IF_ERROR(tokens.Check(access, token));
    return unless_vouched_for(rules.CheckHost(head));
  }

  // Of a connection whose request is refused.
  bool IsWorthKeeping() const {
    return !parser_->expects_continue() &&
           parser_->body_length().value_or(SIZE_MAX) <= kMaxDiscardedBytes;
  }

  // A read stays pending while a request is handled, to see the client hang up.
  // It waits for bytes and then takes them, so it needs no buffer meanwhile.
  void Read(Channel::Need need = Channel::Need::kReadable) {
    if (is_reading_ || is_drained_) return;
    is_reading_ = true;
    auto read = [self = shared_from_this()](error_code = {}) {
      self->OnReadable();
    };
    if (channel_.has_pending()) return asio::post(io_, std::move(read));
    socket_.async_wait(WaitFor(need), std::move(read));
  }

  void OnReadable() {
    is_reading_ = false;
    if (stage_ == Stage::kSending || is_drained_) return;
    thread_local std::vector<char> buffer(kBodyReadBytes);
    const bool in_bulk = stage_ == Stage::kLingering ||
                         (stage_ == Stage::kReceiving && parser_->has_head());
    const Channel::Step step = channel_.Read(
        {buffer.data(), in_bulk ? kBodyReadBytes : kHeadReadBytes});
    if (channel_.lacks_tls() && stage_ == Stage::kReceiving) {
      Refuse(ErrorReply(400, "this port needs TLS; use https://"));
    } else if (step.bytes == 0) {
      is_drained_ = step.need == Channel::Need::kNothingHelps;
      if (is_drained_ && stage_ == Stage::kBusy) WatchForHangUp();
      Read(step.need);
    } else if (stage_ == Stage::kReceiving) {
      Receive({buffer.data(), step.bytes});
    } else if (stage_ == Stage::kBusy) {
      unparsed_.append(buffer.data(), step.bytes);
      WatchForHangUp();
    } else {
      Read();
    }
  }

  // While a request is handled. A client whose bytes have ended may have closed
  // only its own half. It gets the reply's first byte, which a closed socket
  // answers with a reset.
  void WatchForHangUp() {
    if (!is_drained_) {
      // A client that sends far ahead is held back by the socket.
      if (unparsed_.size() < kHeadReadBytes) Read();
      return;
    }
    Channel::Step step;
    if (socket_.is_open()) step = channel_.Write(kReplyStart);
    sent_ = step.bytes;
    if (step.bytes == 0 && step.need == Channel::Need::kNothingHelps) {
      *hung_up_ = true;
      return;
    }
    socket_.async_wait(tcp::socket::wait_error,
                       [hung_up = hung_up_](error_code) { *hung_up = true; });
  }

  void Handle() {
    stage_ = Stage::kBusy;
    deadline_ = Clock::time_point::max();
    keeps_alive_ = parser_->keeps_alive();
    if (!verdict_.ok()) return Reply(ErrorReply(verdict_));
    if (is_preflight_) return Reply({.status = kNoContent});
    HttpRequest& request = parser_->request();
    coding_ = PreferredCoding(request.Header("Accept-Encoding").value_or(""));
    // Copies of the function may outlive the server, so the call takes the
    // connection out of them.
    auto owner = std::make_shared<Pointer>(shared_from_this());
    Dispatch(std::move(request), *route_, site_.limits, site_.offload,
             [owner = std::move(owner)](HttpReply reply) {
               if (*owner) Deliver(std::move(*owner), std::move(reply));
             });
    WatchForHangUp();
  }

  // Takes a handler's reply to the loop's thread, from any.
  static void Deliver(Pointer self, HttpReply reply) {
    Connection& to = *self;
    if (!IsWorthCompressing(to.coding_, reply)) {
      asio::post(to.io_,
                 [self = std::move(self), reply = std::move(reply)]() mutable {
                   self->Reply(std::move(reply));
                 });
      return;
    }
    to.site_.offload(
        [self = std::move(self), reply = std::move(reply)]() mutable {
          Compress(std::exchange(self->coding_, Coding::kIdentity), reply);
          Deliver(std::move(self), std::move(reply));
        });
  }

  void Refuse(HttpReply reply) {
    keeps_alive_ = false;
    Reply(std::move(reply));
  }

  void Reply(HttpReply reply) {
    parser_.reset();
    if (ticket_ != nullptr && !is_probe_) {
      if (!reply.error.empty() && route_->reshape_error != nullptr)
        route_->reshape_error(reply);
      ticket_->memory.Set(reply.body.size());
      std::string timing = site_.reception.Close(*ticket_, reply.fault);
      if (!timing.empty())
        reply.headers.emplace_back("Server-Timing", std::move(timing));
      if (!reply.fault.ok())
        reply.headers.emplace_back(kRequestIdHeader, ticket_->id);
    }
    for (auto& header : std::exchange(cors_headers_, {}))
      reply.headers.push_back(std::move(header));
    keeps_alive_ = keeps_alive_ && site_.keeps_alive;
    head_ = HeadOf(reply, keeps_alive_);
    if (!is_head_) body_ = std::move(reply.body);
    if (body_.size() <= kMaxJoinedBodyBytes) head_ += std::exchange(body_, {});
    deadline_ = Clock::now() + site_.limits.idle_time;
    Send(&Connection::OnReplied);
  }

  void OnReplied() {
    EndTicket(absl::OkStatus());
    if (keeps_alive_) return NextRequest();
    stage_ = Stage::kLingering;
    channel_.StopSending();
    deadline_ = Clock::now() + kLingerTime;
    Watch();
    Read();
  }

  // Sends head_ and body_, and leaves them empty.
  void Send(void (Connection::*then)()) {
    stage_ = Stage::kSending;
    Channel::Need need = Channel::Need::kWritable;
    size_t turn = 0;
    while (turn < kMaxWriteBytes && socket_.is_open()) {
      const absl::string_view rest =
          sent_ < head_.size()
              ? absl::string_view(head_).substr(sent_)
              : absl::string_view(body_).substr(sent_ - head_.size());
      if (rest.empty()) return OnSent(then);
      const Channel::Step step = channel_.Write(rest.substr(0, kMaxWriteBytes));
      if (step.bytes == 0) {
        need = step.need;
        break;
      }
      sent_ += step.bytes;
      turn += step.bytes;
    }
    Extend(turn);
    if (need == Channel::Need::kNothingHelps || !socket_.is_open())
      return Close();
    socket_.async_wait(WaitFor(need), [self = shared_from_this(),
                                       then](error_code) { self->Send(then); });
  }

  void OnSent(void (Connection::*then)()) {
    sent_ = 0;
    std::string().swap(head_);
    std::string().swap(body_);
    if (unparsed_.empty()) return (this->*then)();
    // Posted, so that a run of refusals sent ahead does not deepen the stack.
    asio::post(io_, [self = shared_from_this(), then] {
      if (self->socket_.is_open()) (*self.*then)();
    });
  }

  static tcp::socket::wait_type WaitFor(Channel::Need need) {
    return need == Channel::Need::kWritable ? tcp::socket::wait_write
                                            : tcp::socket::wait_read;
  }

  void Extend(size_t bytes) {
    deadline_ = std::min<Clock::time_point>(
        deadline_ + kTimePerByte * static_cast<int64_t>(bytes),
        Clock::now() + site_.limits.idle_time);
  }

  // The timer looks at the deadline when it fires, so that a request need not
  // set it.
  void Watch() {
    const Clock::time_point now = Clock::now();
    if (now >= deadline_) return Close();
    timer_.expires_at(std::min(deadline_, now + site_.limits.idle_time));
    timer_.async_wait([weak = weak_from_this()](error_code error) {
      if (const auto self = weak.lock(); self && !error) self->Watch();
    });
  }

  // The channel must not be used again: its descriptor may be another's now.
  void Close() {
    *hung_up_ = true;
    is_drained_ = true;
    error_code ignored;
    std::ignore = socket_.close(ignored);
  }

  tcp::socket socket_;
  Channel channel_;
  asio::io_context& io_;
  asio::steady_timer timer_;
  HttpSite& site_;
  std::optional<Seats::Guest> guest_;
  bool is_seated_ = false;
  const bool is_local_ = IsFromLoopback(socket_);
  const std::shared_ptr<std::atomic<bool>> hung_up_ =
      std::make_shared<std::atomic<bool>>(false);

  Stage stage_ = Stage::kReceiving;
  Clock::time_point deadline_;
  std::string unparsed_;
  bool is_reading_ = false;
  bool is_drained_ = false;  // No more bytes will come.

  std::unique_ptr<RequestParser> parser_;
  TicketPtr ticket_;
  const HttpRoute* route_ = nullptr;
  Coding coding_ = Coding::kIdentity;  // For the reply.
  absl::Status verdict_;               // On the request's head.
  HttpHeaders cors_headers_;
  bool is_probe_ = false;  // Or anything else that takes no seat.
  bool is_preflight_ = false;
  bool is_head_ = false;
  bool keeps_alive_ = false;

  std::string head_;
  std::string body_;
  size_t sent_ = 0;
};

}  // namespace

void ServeConnection(tcp::socket socket, asio::io_context& io, HttpSite& site) {
  asio::post(io, [connection = std::make_shared<Connection>(
                      std::move(socket), io, site)] { connection->Start(); });
}

}  // namespace inferry
