#include "server/http/http_server.h"

#include <chrono>
#include <optional>
#include <thread>
#include <utility>

#include "absl/strings/match.h"
#include "absl/strings/str_join.h"
#include "boost/asio/executor_work_guard.hpp"
#include "boost/asio/io_context.hpp"
#include "boost/asio/ip/tcp.hpp"
#include "boost/asio/steady_timer.hpp"
#include "boost/beast/core/flat_buffer.hpp"
#include "boost/beast/http/parser.hpp"
#include "boost/beast/http/read.hpp"
#include "boost/beast/http/string_body.hpp"
#include "boost/beast/http/write.hpp"
#include "engine/base/status.h"

namespace inferry {
namespace {

namespace asio = boost::asio;
namespace http = boost::beast::http;
using asio::ip::tcp;
using boost::system::error_code;
using Request = http::request<http::string_body>;
using Response = http::response<http::string_body>;

// For one request and its reply, with the idle time before them.
constexpr std::chrono::seconds kExchangeTimeout(75);
constexpr std::chrono::milliseconds kAcceptRetryDelay(100);
constexpr uint64_t kMaxBodyBytes = 64 << 10;

HttpReply Route(const HttpRoutes& routes, const Request& request) {
  const std::string target(request.target());
  const auto route = routes.find(target.substr(0, target.find('?')));
  if (route == routes.end()) {
    const auto path = [](std::string* out, const auto& known) {
      out->append(known.first);
    };
    return {404, absl::StrCat("not found; this port serves ",
                              absl::StrJoin(routes, ", ", path), "\n")};
  }
  if (request.method() != http::verb::get &&
      request.method() != http::verb::head) {
    return {405, "only GET and HEAD are allowed\n"};
  }
  absl::StatusOr<HttpReply> reply = CatchExceptions(
      [&]() -> absl::StatusOr<HttpReply> { return route->second(); });
  if (!reply.ok()) return {500, reply.status().ToString()};
  return *std::move(reply);
}

Response ToResponse(HttpReply reply, const Request& request) {
  Response response(static_cast<http::status>(reply.status), request.version());
  response.set(http::field::content_type, reply.content_type);
  response.set(http::field::allow, "GET, HEAD");
  response.keep_alive(request.keep_alive());
  response.content_length(reply.body.size());
  if (request.method() != http::verb::head) {
    response.body() = std::move(reply.body);
  }
  return response;
}

// Owned by its pending read or write, and closed when there is none.
class Connection : public std::enable_shared_from_this<Connection> {
 public:
  Connection(tcp::socket socket, std::shared_ptr<const HttpRoutes> routes)
      : socket_(std::move(socket)),
        timer_(socket_.get_executor()),
        routes_(std::move(routes)) {}

  void Read() {
    timer_.expires_after(kExchangeTimeout);
    timer_.async_wait([weak = weak_from_this()](error_code error) {
      if (const auto self = weak.lock(); self && !error) {
        self->socket_ = tcp::socket(self->socket_.get_executor());
      }
    });
    parser_.emplace().body_limit(kMaxBodyBytes);
    http::async_read(socket_, buffer_, *parser_,
                     [self = shared_from_this()](error_code error, size_t) {
                       if (!error) self->Reply();
                     });
  }

 private:
  void Reply() {
    response_ = ToResponse(Route(*routes_, parser_->get()), parser_->get());
    http::async_write(socket_, response_,
                      [self = shared_from_this()](error_code error, size_t) {
                        if (!error && self->response_.keep_alive())
                          self->Read();
                      });
  }

  tcp::socket socket_;
  asio::steady_timer timer_;
  std::shared_ptr<const HttpRoutes> routes_;
  boost::beast::flat_buffer buffer_;
  std::optional<http::request_parser<http::string_body>> parser_;
  Response response_;
};

// Owned by its pending accept or wait.
class Listener : public std::enable_shared_from_this<Listener> {
 public:
  Listener(tcp::acceptor acceptor, HttpRoutes routes)
      : acceptor_(std::move(acceptor)),
        timer_(acceptor_.get_executor()),
        routes_(std::make_shared<HttpRoutes>(std::move(routes))) {}

  void Accept() {
    acceptor_.async_accept([self = shared_from_this()](error_code error,
                                                       tcp::socket socket) {
      if (error) return self->AcceptLater();
      std::make_shared<Connection>(std::move(socket), self->routes_)->Read();
      self->Accept();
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
  std::shared_ptr<const HttpRoutes> routes_;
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

struct HttpServer::Loop {
  asio::io_context io;
  asio::executor_work_guard<asio::io_context::executor_type> keep_running =
      asio::make_work_guard(io);
  std::thread thread{[this] { io.run(); }};
};

HttpServer::HttpServer() : loop_(std::make_unique<Loop>()) {}

HttpServer::~HttpServer() {
  loop_->io.stop();
  loop_->thread.join();
}

absl::StatusOr<Address> HttpServer::Listen(const Address& address,
                                           HttpRoutes routes) {
  ASSIGN_OR_RETURN(tcp::acceptor acceptor, Bind(loop_->io, address));
  const int port = acceptor.local_endpoint().port();
  std::make_shared<Listener>(std::move(acceptor), std::move(routes))->Accept();
  return Address{address.host, port};
}

}  // namespace inferry
