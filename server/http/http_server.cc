#include "server/http/http_server.h"

#include <algorithm>
#include <array>
#include <atomic>
#include <chrono>
#include <deque>
#include <optional>
#include <thread>
#include <tuple>
#include <utility>
#include <vector>

#include "absl/strings/match.h"
#include "boost/asio/executor_work_guard.hpp"
#include "boost/asio/io_context.hpp"
#include "boost/asio/ip/tcp.hpp"
#include "boost/asio/post.hpp"
#include "boost/asio/steady_timer.hpp"
#include "boost/asio/write.hpp"
#include "engine/base/status.h"
#include "server/base/log.h"
#include "server/http/framing.h"

namespace inferry {
namespace {

namespace asio = boost::asio;
using asio::ip::tcp;
using boost::system::error_code;

// For a request with the idle time before it, and again for its reply.
constexpr std::chrono::seconds kTransferTime(75);
// Each byte of a body adds this, so 64 kB a second is fast enough.
constexpr std::chrono::microseconds kTimePerByte(16);
// Closing on unread bytes would reset the connection, and lose the reply.
constexpr std::chrono::seconds kLingerTime(5);
constexpr std::chrono::milliseconds kAcceptRetryDelay(100);
constexpr size_t kSmallBufferBytes = 2 * kMaxHeaderBytes;
constexpr size_t kLargeBufferBytes = 256 << 10;
// Of all requests that have not been answered.
constexpr size_t kMaxHeldBodyBytes = size_t{2} << 30;
constexpr size_t kMaxWriteBytes = 1 << 20;
constexpr int kHelpersPerLoop = 4;
constexpr absl::string_view kContinue = "HTTP/1.1 100 Continue\r\n\r\n";

// What all connections share.
struct Shared {
  Offload offload;
  std::atomic<bool> keeps_alive = true;
  std::atomic<int> open_requests = 0;
  std::atomic<size_t> body_bytes = 0;
};

// Counts a request and its body, from its head until its reply has been sent.
class OpenRequest {
 public:
  explicit OpenRequest(Shared& shared) : shared_(shared) {
    ++shared_.open_requests;
  }
  OpenRequest(const OpenRequest&) = delete;
  OpenRequest& operator=(const OpenRequest&) = delete;
  ~OpenRequest() {
    shared_.body_bytes -= bytes_;
    --shared_.open_requests;
  }

  size_t bytes() const { return bytes_; }

  // Whether there is room for them.
  bool Add(size_t more) {
    bytes_ += more;
    return more == 0 || (shared_.body_bytes += more) <= kMaxHeldBodyBytes;
  }

 private:
  Shared& shared_;
  size_t bytes_ = 0;
};

// Takes one request at a time. Owned by its pending read, write or handler, and
// closed when there is none. All its methods run on its loop's one thread.
class Connection : public std::enable_shared_from_this<Connection> {
 public:
  Connection(tcp::socket socket, asio::io_context& io, const HttpPort& port,
             Shared& shared)
      : socket_(std::move(socket)),
        io_(io),
        timer_(io),
        port_(port),
        shared_(shared) {}

  void Start() {
    error_code ignored;
    std::ignore = socket_.set_option(tcp::no_delay(true), ignored);
    NextRequest();
    Watch();
  }

 private:
  enum class Stage : uint8_t { kReceiving, kBusy, kLingering };

  void NextRequest() {
    parser_.emplace(port_.max_body_bytes);
    is_head_ = false;
    deadline_ = Clock::now() + kTransferTime;
    Receive();
  }

  void Receive() {
    stage_ = Stage::kReceiving;
    const size_t taken = parser_->Put({buffer_.data(), filled_});
    std::copy(buffer_.begin() + taken, buffer_.begin() + filled_,
              buffer_.begin());
    filled_ -= taken;
    if (parser_->refusal()) return Refuse(*parser_->refusal());
    if (!parser_->has_head()) return Read();

    const bool is_new = !open_;
    if (is_new) open_.emplace(shared_);
    const size_t more = parser_->request().body.size() - open_->bytes();
    deadline_ += kTimePerByte * more;
    if (!open_->Add(more)) {
      return Refuse(ErrorReply(
          503, "the server holds too many request bodies; try again later"));
    }
    if (parser_->is_done()) return Handle();
    if (is_new && parser_->expects_continue()) return SendContinue();
    Read();
  }

  // A read stays pending while a request is handled, to see the client hang up.
  // It waits for bytes and then takes them, so the buffer is free meanwhile.
  void Read() {
    if (is_reading_ || *hung_up_) return;
    is_reading_ = true;
    socket_.async_wait(tcp::socket::wait_read,
                       [self = shared_from_this()](error_code error) {
                         self->OnReadable(error);
                       });
  }

  void OnReadable(error_code error) {
    is_reading_ = false;
    if (stage_ == Stage::kLingering) filled_ = 0;
    if (open_ && open_->bytes() > kSmallBufferBytes / 2) {
      buffer_.resize(kLargeBufferBytes);
    }
    if (!error) {
      filled_ += socket_.read_some(asio::buffer(buffer_) + filled_, error);
    }
    if (error == asio::error::would_block) return Read();
    if (error) {
      *hung_up_ = true;
    } else if (stage_ == Stage::kReceiving) {
      Receive();
    } else if (stage_ == Stage::kLingering) {
      Read();
    }
  }

  void SendContinue() {
    stage_ = Stage::kBusy;
    Send({asio::buffer(kContinue.data(), kContinue.size())},
         &Connection::Receive);
  }

  void Handle() {
    stage_ = Stage::kBusy;
    deadline_ = Clock::time_point::max();
    keeps_alive_ = parser_->keeps_alive();
    HttpRequest request = std::move(parser_->request());
    is_head_ = request.method == "HEAD";
    // A client that sends one request may close its half and still listen.
    if (keeps_alive_) {
      request.cancelled = [hung_up = hung_up_] { return hung_up->load(); };
    }
    // Copies of the function may outlive the server, so the call takes the
    // connection out of them.
    auto owner =
        std::make_shared<std::shared_ptr<Connection>>(shared_from_this());
    Dispatch(std::move(request), port_, shared_.offload,
             [owner = std::move(owner)](HttpReply reply) {
               std::shared_ptr<Connection> self = std::move(*owner);
               if (self == nullptr) return;
               asio::io_context& io = self->io_;
               asio::post(io, [self = std::move(self),
                               reply = std::move(reply)]() mutable {
                 self->Reply(std::move(reply));
               });
             });
    Read();
  }

  void Refuse(HttpReply reply) {
    stage_ = Stage::kBusy;
    keeps_alive_ = false;
    parser_.reset();
    Reply(std::move(reply));
  }

  void Reply(HttpReply reply) {
    keeps_alive_ = keeps_alive_ && shared_.keeps_alive;
    head_ = HeadOf(reply, keeps_alive_);
    if (!is_head_) body_ = std::move(reply.body);
    deadline_ = Clock::now() + kTransferTime + kTimePerByte * body_.size();
    Send({asio::buffer(head_), asio::buffer(body_)}, &Connection::OnReplied);
  }

  void OnReplied() {
    open_.reset();
    std::string().swap(body_);
    if (keeps_alive_) return NextRequest();
    stage_ = Stage::kLingering;
    error_code ignored;
    std::ignore = socket_.shutdown(tcp::socket::shutdown_send, ignored);
    deadline_ = Clock::now() + kLingerTime;
    Watch();
    Read();
  }

  void Send(const std::array<asio::const_buffer, 2>& parts,
            void (Connection::*then)()) {
    asio::async_write(
        socket_, parts,
        // Asio's own default writes 64 KiB at a time.
        [](error_code error, size_t) { return error ? 0 : kMaxWriteBytes; },
        [self = shared_from_this(), then](error_code error, size_t) {
          if (error) return self->Close();
          (*self.*then)();
        });
  }

  // The timer looks at the deadline when it fires, so that a request need not
  // set it.
  void Watch() {
    const Clock::time_point now = Clock::now();
    if (now >= deadline_) return Close();
    timer_.expires_at(std::min(deadline_, now + kTransferTime));
    timer_.async_wait([weak = weak_from_this()](error_code error) {
      if (const auto self = weak.lock(); self && !error) self->Watch();
    });
  }

  void Close() {
    error_code ignored;
    std::ignore = socket_.close(ignored);
  }

  tcp::socket socket_;
  asio::io_context& io_;
  asio::steady_timer timer_;
  const HttpPort& port_;
  Shared& shared_;
  const std::shared_ptr<std::atomic<bool>> hung_up_ =
      std::make_shared<std::atomic<bool>>(false);

  Stage stage_ = Stage::kReceiving;
  Clock::time_point deadline_;
  std::vector<char> buffer_ = std::vector<char>(kSmallBufferBytes);
  size_t filled_ = 0;
  bool is_reading_ = false;

  std::optional<RequestParser> parser_;
  std::optional<OpenRequest> open_;
  bool keeps_alive_ = false;
  bool is_head_ = false;
  std::string head_;
  std::string body_;
};

// Threads that run what is posted to `io`.
class Loop {
 public:
  explicit Loop(int threads) : io_(threads) {
    for (int i = 0; i < threads; ++i) threads_.emplace_back([this] { Run(); });
  }
  ~Loop() { Stop(); }

  asio::io_context& io() { return io_; }

  void Stop() {
    io_.stop();
    threads_.clear();
  }

 private:
  // Running out of memory costs one connection, not the server.
  void Run() {
    while (!io_.stopped()) {
      const absl::Status status = CatchExceptions([this] {
        io_.run();
        return absl::OkStatus();
      });
      if (!status.ok()) LogError(absl::StrCat("HTTP: ", status.message()));
    }
  }

  asio::io_context io_;
  asio::executor_work_guard<asio::io_context::executor_type> keep_running_ =
      asio::make_work_guard(io_);
  std::vector<std::jthread> threads_;
};

// Deals new connections to the loops in turn. Owned by its pending accept or
// wait.
class Listener : public std::enable_shared_from_this<Listener> {
 public:
  Listener(tcp::acceptor acceptor, const HttpPort& port, Shared& shared,
           std::deque<Loop>& loops)
      : acceptor_(std::move(acceptor)),
        timer_(acceptor_.get_executor()),
        port_(port),
        shared_(shared),
        loops_(loops) {}

  void Accept() {
    asio::io_context& io = loops_[turn_++ % loops_.size()].io();
    acceptor_.async_accept(
        asio::any_io_executor(io.get_executor()),
        [self = shared_from_this(), &io](error_code error, tcp::socket socket) {
          if (error) return self->AcceptLater();
          self->Accept();
          std::ignore = socket.non_blocking(true, error);
          if (error) return;
          asio::post(io, [connection = std::make_shared<Connection>(
                              std::move(socket), io, self->port_,
                              self->shared_)] { connection->Start(); });
        });
  }

 private:
  // With no file descriptors left, trying again at once would spin.
  void AcceptLater() {
    timer_.expires_after(kAcceptRetryDelay);
    timer_.async_wait(
        [self = shared_from_this()](error_code) { self->Accept(); });
  }

  tcp::acceptor acceptor_;
  asio::steady_timer timer_;
  const HttpPort& port_;
  Shared& shared_;
  std::deque<Loop>& loops_;
  size_t turn_ = 0;
};

absl::StatusOr<tcp::acceptor> Bind(asio::io_context& io,
                                   const Address& address) {
  try {
    return tcp::acceptor(
        io, tcp::endpoint(asio::ip::make_address(address.host), address.port));
  } catch (const boost::system::system_error& error) {
    if (error.code() == asio::error::address_in_use) {
      return absl::AlreadyExistsError("the port is already in use");
    }
    if (error.code() == boost::system::errc::address_not_available) {
      return absl::NotFoundError("this machine has no such address");
    }
    return absl::UnavailableError(error.code().message());
  }
}

}  // namespace

std::string ToString(const Address& address) {
  return absl::StrContains(address.host, ':')
             ? absl::StrCat("[", address.host, "]:", address.port)
             : absl::StrCat(address.host, ":", address.port);
}

absl::StatusOr<std::string> ResolveHost(const std::string& host) {
  asio::io_context io;
  error_code error;
  const auto found =
      tcp::resolver(io).resolve(host, "0", tcp::resolver::passive, error);
  if (error) return Invalid(error.message());
  // Clients that are given "localhost" try 127.0.0.1, and not all try ::1.
  for (const auto& entry : found) {
    const asio::ip::address address = entry.endpoint().address();
    if (address.is_v4()) return address.to_string();
  }
  return found.begin()->endpoint().address().to_string();
}

absl::Status CheckCanListen(const Address& address) {
  asio::io_context io;
  return Bind(io, address).status();
}

// The work that a loop drops as it ends may own things of those above it.
struct HttpServer::State {
  Shared shared;
  std::deque<HttpPort> ports;
  std::deque<Loop> loops;  // The first one also accepts.
  std::optional<Loop> helpers;
};

HttpServer::HttpServer(int helpers) : state_(std::make_unique<State>()) {
  for (int i = 0; i < helpers; i += kHelpersPerLoop) {
    state_->loops.emplace_back(1);
  }
  asio::io_context& io = state_->helpers.emplace(helpers).io();
  state_->shared.offload = [&io](std::function<void()> work) {
    asio::post(io, std::move(work));
  };
}

HttpServer::~HttpServer() {
  for (Loop& loop : state_->loops) loop.Stop();
  state_->helpers.reset();
  // The first goes first: its pending accepts hold sockets of the others.
  while (!state_->loops.empty()) state_->loops.pop_front();
}

absl::StatusOr<Address> HttpServer::Listen(const Address& address,
                                           HttpPort port) {
  ASSIGN_OR_RETURN(tcp::acceptor acceptor,
                   Bind(state_->loops.front().io(), address));
  const int number = acceptor.local_endpoint().port();
  std::make_shared<Listener>(std::move(acceptor),
                             state_->ports.emplace_back(std::move(port)),
                             state_->shared, state_->loops)
      ->Accept();
  return Address{address.host, number};
}

void HttpServer::StopKeepingAlive() { state_->shared.keeps_alive = false; }

void HttpServer::AwaitReplies(Clock::time_point deadline) {
  // It happens once, and polling spares every request a lock.
  while (state_->shared.open_requests > 0 && Clock::now() < deadline) {
    std::this_thread::sleep_for(std::chrono::milliseconds(1));
  }
}

}  // namespace inferry
