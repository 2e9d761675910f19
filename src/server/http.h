// HTTP/1.1, with a thread for each connection. Only http.cc includes Boost.Beast's large headers.
#pragma once

#include <functional>
#include <map>
#include <memory>
#include <string>

namespace longskim {

// The client has gone, or has stopped reading.
struct Disconnected {};

// One request and its reply. Calls that write throw Disconnected.
class Exchange {
 public:
  using Headers = std::map<std::string, std::string>;

  virtual ~Exchange() = default;

  virtual std::string_view method() const = 0;
  virtual std::string_view path() const = 0;                    // without the query
  virtual std::string_view header(const char* name) const = 0;  // empty if it is absent

  // Throws ApiError if it is too large.
  virtual std::string read_body() = 0;

  virtual void reply(int status, const Headers& headers, std::string body) = 0;

  // Or a reply in pieces, with status 200. One that is not ended aborts the connection.
  virtual void begin(const Headers& headers) = 0;
  virtual void write(std::string_view piece) = 0;
  virtual void end() = 0;

  virtual bool client_is_gone() = 0;
};

class HttpServer {
 public:
  // Listens at once; port 0 is any that is free. Throws BadInput if it cannot.
  HttpServer(const std::string& host, int port);
  ~HttpServer();

  int port() const;
  bool is_loopback() const;

  // Serves from other threads until stop(), which waits for the handlers.
  void start(std::function<void(Exchange&)> handler);
  void stop();

 private:
  struct Listener;
  std::unique_ptr<Listener> listener_;
};

bool is_ip_address(const std::string& text);

}  // namespace longskim
