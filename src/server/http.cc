#include "server/http.h"

#include <boost/asio/ip/tcp.hpp>
#include <boost/beast/core/flat_buffer.hpp>
#include <boost/beast/http/empty_body.hpp>
#include <boost/beast/http/read.hpp>
#include <boost/beast/http/string_body.hpp>
#include <boost/beast/http/write.hpp>
#include <poll.h>

#include <future>
#include <list>
#include <optional>

#include "base/platform.h"
#include "server/api_error.h"

namespace longskim {
namespace {

namespace asio = boost::asio;
namespace http = boost::beast::http;
using boost::system::error_code;
using Tcp = asio::ip::tcp;

constexpr uint64_t kMostBodyBytes = 64 << 20;
constexpr uint32_t kMostHeaderBytes = 64 << 10;
constexpr size_t kMostConnections = 512;
constexpr int kPollMilliseconds = 100;
constexpr int kMostIdlePolls = 120'000 / kPollMilliseconds;

bool is_ready(int descriptor, short events, int milliseconds) {
  pollfd watched{descriptor, events, 0};
  return poll(&watched, 1, milliseconds) > 0;
}

// Asio's blocking calls have no time limit. These give up on a silent peer, and when the server
// stops.
class PatientStream {
 public:
  PatientStream(Tcp::socket& socket, const std::atomic<bool>& stopping)
      : socket_(socket), stopping_(stopping) {
    socket.non_blocking(true);
    socket.set_option(Tcp::no_delay(true));
  }

  size_t read_some(const auto& buffers, error_code& error) {
    return wait(POLLIN, error) ? socket_.read_some(buffers, error) : 0;
  }
  size_t write_some(const auto& buffers, error_code& error) {
    return wait(POLLOUT, error) ? socket_.write_some(buffers, error) : 0;
  }

  // Beast asks that these exist, and does not call them.
  size_t read_some(const auto& buffers);
  size_t write_some(const auto& buffers);

  bool is_hung_up() { return platform::has_hung_up(socket_.native_handle()); }

  // Closing with bytes unread would reset the connection, and lose the reply.
  void linger() {
    error_code error;
    // NOLINTNEXTLINE(bugprone-unused-return-value): it returns `error` too
    socket_.shutdown(Tcp::socket::shutdown_send, error);
    std::array<char, 1 << 16> unread;
    for (uint64_t bytes = 0;
         !error && bytes < 4 * kMostBodyBytes && is_ready(socket_.native_handle(), POLLIN, 500);) {
      bytes += socket_.read_some(asio::buffer(unread), error);
    }
  }

 private:
  bool wait(short events, error_code& error) {
    for (int polls = 0; polls < kMostIdlePolls; ++polls) {
      if (is_ready(socket_.native_handle(), events, kPollMilliseconds)) return true;
      if (stopping_) break;
    }
    error = asio::error::timed_out;
    return false;
  }

  Tcp::socket& socket_;
  const std::atomic<bool>& stopping_;
};

class BeastExchange final : public Exchange {
 public:
  BeastExchange(PatientStream& stream, boost::beast::flat_buffer& buffer)
      : stream_(stream), buffer_(buffer) {
    parser_.header_limit(kMostHeaderBytes);
    parser_.body_limit(UINT64_MAX);
    error_code error;
    http::read_header(stream_, buffer_, parser_, error);
    if (!error) return;
    if (parser_.got_some()) {
      reply(error == http::error::header_limit ? 431 : 400, {{"Content-Type", "text/plain"}},
            fmt::format("expected HTTP/1.1 with at most 64 KiB of headers: {}\n", error.message()));
    }
    throw Disconnected();
  }

  std::string_view method() const override { return view(parser_.get().method_string()); }
  std::string_view path() const override {
    const std::string_view target = view(parser_.get().target());
    return target.substr(0, target.find('?'));
  }
  std::string_view header(const char* name) const override { return view(parser_.get()[name]); }

  std::string read_body() override {
    error_code error;
    if (parser_.content_length().value_or(0) <= kMostBodyBytes) {
      if (boost::beast::iequals(parser_.get()[http::field::expect], "100-continue"))
        send("HTTP/1.1 100 Continue\r\n\r\n");
      buffer_.reserve(1 << 16);
      parser_.body_limit(kMostBodyBytes);
      if (!parser_.is_done()) http::read(stream_, buffer_, parser_, error);
      if (!error) return std::move(parser_.get().body());
      if (error != http::error::body_limit) throw Disconnected();
    }
    throw ApiError(413, "the request: found a body of more than 64 MiB. Send a shorter one.");
  }

  void reply(int status, const Headers& headers, std::string body) override {
    send_head(status, headers, body.size());
    if (method() != "HEAD") send(body);
    has_ended_ = true;
  }

  void begin(const Headers& headers) override { send_head(200, headers, std::nullopt); }
  void write(std::string_view piece) override {
    send(is_chunked() ? fmt::format("{:x}\r\n{}\r\n", piece.size(), piece) : std::string(piece));
  }
  void end() override {
    write("");
    has_ended_ = is_chunked();
  }

  bool client_is_gone() override { return stream_.is_hung_up(); }
  bool leaves_connection_usable() const { return has_ended_ && keeps_alive(); }

 private:
  static std::string_view view(boost::beast::string_view text) {
    return {text.data(), text.size()};
  }
  bool keeps_alive() const { return parser_.is_done() && parser_.keep_alive(); }
  bool is_chunked() const { return parser_.get().version() >= 11; }

  void send_head(int status, const Headers& headers, std::optional<size_t> length) {
    http::response<http::empty_body> head(static_cast<http::status>(status), 11);
    for (const auto& [name, value] : headers) head.set(name, value);
    head.keep_alive(keeps_alive() && is_chunked());
    length ? head.content_length(*length) : head.chunked(is_chunked());
    http::response_serializer<http::empty_body> serializer(head);
    error_code error;
    http::write_header(stream_, serializer, error);
    if (error) throw Disconnected();
  }

  void send(std::string_view bytes) {
    for (error_code error; !bytes.empty();) {
      bytes.remove_prefix(stream_.write_some(asio::buffer(bytes), error));
      if (error) throw Disconnected();
    }
  }

  PatientStream& stream_;
  boost::beast::flat_buffer& buffer_;
  http::request_parser<http::string_body> parser_;
  bool has_ended_ = false;
};

}  // namespace

struct HttpServer::Listener {
  void converse(Tcp::socket socket) {
    PatientStream stream(socket, stopping);
    boost::beast::flat_buffer buffer;
    try {
      for (bool is_usable = true; is_usable;) {
        BeastExchange exchange(stream, buffer);
        handler(exchange);
        is_usable = exchange.leaves_connection_usable();
      }
    } catch (const Disconnected&) {
    }
    stream.linger();
  }

  void accept_until_stopped() {
    std::list<std::future<void>> connections;
    while (!stopping) {
      connections.remove_if([](const auto& c) {
        return c.wait_for(std::chrono::seconds(0)) == std::future_status::ready;
      });
      if (connections.size() == kMostConnections || !accept_one(connections))
        std::this_thread::sleep_for(std::chrono::milliseconds(kPollMilliseconds));
    }
  }

  // False if the process is out of descriptors or threads, which others may soon give back.
  bool accept_one(std::list<std::future<void>>& connections) try {
    if (!is_ready(acceptor.native_handle(), POLLIN, kPollMilliseconds)) return true;
    connections.push_back(
        std::async(std::launch::async, &Listener::converse, this, acceptor.accept()));
    return true;
  } catch (const std::runtime_error&) {
    return false;
  }

  asio::io_context context;
  Tcp::acceptor acceptor{context};
  std::function<void(Exchange&)> handler;
  std::atomic<bool> stopping = false;
  std::thread accepting;
};

HttpServer::HttpServer(const std::string& host, int port) try
    : listener_(std::make_unique<Listener>()) {
  const Tcp::endpoint place =
      *Tcp::resolver(listener_->context).resolve(host, std::to_string(port)).begin();
  listener_->acceptor = Tcp::acceptor(listener_->context, place);
  listener_->acceptor.non_blocking(true);
} catch (const boost::system::system_error& error) {
  throw BadInput("cannot listen on {} port {}: {}. Choose another --host or --port.", host, port,
                 error.code().message());
}

HttpServer::~HttpServer() { stop(); }

int HttpServer::port() const { return listener_->acceptor.local_endpoint().port(); }

bool HttpServer::is_loopback() const {
  return listener_->acceptor.local_endpoint().address().is_loopback();
}

void HttpServer::start(std::function<void(Exchange&)> handler) {
  listener_->handler = std::move(handler);
  listener_->accepting = std::thread(&Listener::accept_until_stopped, listener_.get());
}

void HttpServer::stop() {
  listener_->stopping = true;
  if (listener_->accepting.joinable()) listener_->accepting.join();
}

bool is_ip_address(const std::string& text) {
  error_code error;
  asio::ip::make_address(text, error);
  return !error;
}

}  // namespace longskim
