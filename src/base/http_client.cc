#include "base/http_client.h"

#include <curl/curl.h>

#include <array>
#include <cctype>
#include <chrono>
#include <cstdlib>
#include <exception>
#include <new>

#include "base/interrupt.h"
#include "base/units.h"

namespace longskim {
namespace {

using Clock = std::chrono::steady_clock;

constexpr int kPollMilliseconds = 50;
constexpr long kReceiveBufferBytes = 512 << 10;  // the most that libcurl 7.81 accepts
constexpr size_t kMaxHeaderBytes = 1 << 20;

template <auto free_function>
struct Free {
  template <class Handle>
  void operator()(Handle* handle) const {
    free_function(handle);
  }
};
using Url = std::unique_ptr<CURLU, Free<curl_url_cleanup>>;

std::string lower_case(std::string text) {
  for (char& c : text) c = static_cast<char>(std::tolower(static_cast<unsigned char>(c)));
  return text;
}

std::string url_part(const Url& url, CURLUPart part, unsigned flags = 0) {
  char* text = nullptr;
  if (curl_url_get(url.get(), part, &text, flags) != CURLUE_OK) return "";
  const std::unique_ptr<char, Free<curl_free>> owner(text);
  return text;
}

// Applies `text` to `url`, as a relative address if it is one.
bool move_to(const Url& url, const std::string& text) {
  return curl_url_set(url.get(), CURLUPART_URL, text.c_str(), 0) == CURLUE_OK;
}

const char* first_variable_set(std::initializer_list<const char*> names) {
  for (const char* name : names) {
    const char* value = std::getenv(name);
    if (value && *value) return value;
  }
  return nullptr;
}

// libcurl reads the other proxy variables by itself, but none of these.
void apply_environment(CURL* easy, const std::string& origin) {
  if (const char* file =
          first_variable_set({"SSL_CERT_FILE", "REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE"})) {
    curl_easy_setopt(easy, CURLOPT_CAINFO, file);
  }
  if (const char* folder = first_variable_set({"SSL_CERT_DIR"})) {
    curl_easy_setopt(easy, CURLOPT_CAPATH, folder);
  }
  const char* proxy = first_variable_set({"http_proxy", "HTTP_PROXY"});
  if (proxy && origin.starts_with("http:")) curl_easy_setopt(easy, CURLOPT_PROXY, proxy);
}

// One request, attached to the connection pool for as long as it lives.
class Exchange {
 public:
  Exchange(CURLM* pool, const HttpRequest& request, const BodySink& sink)
      : pool_(pool), request_(request), sink_(sink), origin_(url_origin(request.url).value_or("")) {
    LONGSKIM_CHECK(!origin_.empty());
    CURL* const easy = easy_.get();
    if (!easy) throw std::bad_alloc();
    for (const std::string& header : request.headers) {
      headers_.reset(curl_slist_append(headers_.release(), header.c_str()));
    }
    curl_easy_setopt(easy, CURLOPT_URL, request.url.c_str());
    curl_easy_setopt(easy, CURLOPT_NOBODY, static_cast<long>(request.head_only));
    if (request.body) {
      curl_easy_setopt(easy, CURLOPT_POSTFIELDSIZE, static_cast<long>(request.body->size()));
      curl_easy_setopt(easy, CURLOPT_POSTFIELDS, request.body->data());
    }
    curl_easy_setopt(easy, CURLOPT_HTTPHEADER, headers_.get());
    curl_easy_setopt(easy, CURLOPT_USERAGENT, "longskim");
    curl_easy_setopt(easy, CURLOPT_NOSIGNAL, 1L);
    curl_easy_setopt(easy, CURLOPT_SUPPRESS_CONNECT_HEADERS, 1L);
    curl_easy_setopt(easy, CURLOPT_BUFFERSIZE, kReceiveBufferBytes);
    curl_easy_setopt(easy, CURLOPT_ERRORBUFFER, cause_.data());
    curl_easy_setopt(easy, CURLOPT_HEADERFUNCTION, &receive<&Exchange::take_header>);
    curl_easy_setopt(easy, CURLOPT_HEADERDATA, this);
    curl_easy_setopt(easy, CURLOPT_WRITEFUNCTION, &receive<&Exchange::take_body>);
    curl_easy_setopt(easy, CURLOPT_WRITEDATA, this);
    apply_environment(easy, origin_);
    curl_multi_add_handle(pool_, easy);
  }
  ~Exchange() { curl_multi_remove_handle(pool_, easy_.get()); }

  HttpResponse run(const std::stop_token& stop) {
    for (int running = 0; curl_multi_perform(pool_, &running) == CURLM_OK && running > 0;) {
      if (interrupt_requested() || stop.stop_requested()) throw Interrupted();
      const std::chrono::duration<double> silence = Clock::now() - last_heard_;
      if (silence.count() > request_.max_silent_seconds) {
        throw TransientFailure("{} sent nothing for {}", origin_,
                               format_duration(request_.max_silent_seconds));
      }
      curl_multi_poll(pool_, nullptr, 0, kPollMilliseconds, nullptr);
    }
    if (thrown_) std::rethrow_exception(thrown_);
    int queued = 0;
    const CURLMsg* outcome = curl_multi_info_read(pool_, &queued);
    const CURLcode code = outcome ? outcome->data.result : CURLE_FAILED_INIT;
    if (code != CURLE_OK) fail(code);
    return std::move(response_);
  }

 private:
  // Exceptions must not unwind through libcurl, so they are held until it returns.
  template <void (Exchange::*take)(std::string_view)>
  static size_t receive(char* bytes, size_t /*always 1*/, size_t count, void* exchange) {
    Exchange& self = *static_cast<Exchange*>(exchange);
    try {
      (self.*take)({bytes, count});
    } catch (...) {
      self.thrown_ = std::current_exception();
    }
    self.last_heard_ = Clock::now();  // after the sink, whose time is not the server's silence
    return self.thrown_ ? 0 : count;
  }

  void take_header(std::string_view line) {
    header_bytes_ += line.size();
    if (header_bytes_ > kMaxHeaderBytes) throw Unreachable("{} sent endless headers", origin_);
    if (line.starts_with("HTTP/")) {  // an interim response may have come before
      long status = 0;
      curl_easy_getinfo(easy_.get(), CURLINFO_RESPONSE_CODE, &status);
      response_ = {.status = static_cast<int>(status)};
      return;
    }
    const size_t colon = line.find(':');
    if (colon == std::string_view::npos) return;
    const size_t first = line.find_first_not_of(" \t\r\n", colon + 1);
    if (first == std::string_view::npos) return;
    std::string& value = response_.headers[lower_case(std::string(line.substr(0, colon)))];
    const std::string_view text = line.substr(first, line.find_last_not_of(" \t\r\n") + 1 - first);
    if (value != text) value.append(value.empty() ? "" : ", ").append(text);
  }

  void take_body(std::string_view piece) {
    if (sink_ && response_.is_success()) {
      sink_(response_, piece);
    } else if (std::ssize(response_.body.append(piece)) > HttpClient::kMaxHeldBodyBytes) {
      throw Unreachable("{} sent an answer of more than {}", origin_,
                        format_bytes(HttpClient::kMaxHeldBodyBytes));
    }
  }

  [[noreturn]] void fail(CURLcode code) const {
    const char* cause = cause_[0] ? cause_.data() : curl_easy_strerror(code);
    if (code == CURLE_PEER_FAILED_VERIFICATION || code == CURLE_SSL_CACERT_BADFILE) {
      throw Unreachable(
          "cannot verify the certificate of {}: {}. If your network has its own certificate "
          "authority, set SSL_CERT_FILE to its bundle.",
          origin_, cause);
    }
    throw TransientFailure("the connection to {} failed ({})", origin_, cause);
  }

  CURLM* pool_;
  const HttpRequest& request_;
  const BodySink& sink_;
  std::string origin_;
  std::array<char, CURL_ERROR_SIZE> cause_{};
  std::unique_ptr<curl_slist, Free<curl_slist_free_all>> headers_;
  std::unique_ptr<CURL, Free<curl_easy_cleanup>> easy_{curl_easy_init()};
  HttpResponse response_;
  size_t header_bytes_ = 0;
  Clock::time_point last_heard_ = Clock::now();
  std::exception_ptr thrown_;
};

}  // namespace

std::string HttpResponse::header(const std::string& name) const {
  const auto entry = headers.find(name);
  return entry == headers.end() ? "" : entry->second;
}

struct HttpClient::Connections {
  std::unique_ptr<CURLM, Free<curl_multi_cleanup>> pool{curl_multi_init()};
};

HttpClient::HttpClient(std::stop_token stop) : stop_(std::move(stop)) {
  // libcurl's own start-up is not safe to race before 7.84; a static's initialisation is.
  static const CURLcode started = curl_global_init(CURL_GLOBAL_DEFAULT);
  if (started != CURLE_OK) throw Error("cannot start libcurl: {}", curl_easy_strerror(started));
  connections_ = std::make_unique<Connections>();
  if (!connections_->pool) throw std::bad_alloc();
}

HttpClient::~HttpClient() = default;

HttpResponse HttpClient::send(const HttpRequest& request, const BodySink& sink) {
  return Exchange(connections_->pool.get(), request, sink).run(stop_);
}

std::optional<std::string> url_origin(const std::string& url) {
  const Url parsed(curl_url());
  if (!move_to(parsed, url)) return {};
  const std::string scheme = lower_case(url_part(parsed, CURLUPART_SCHEME));
  if (scheme != "http" && scheme != "https") return {};
  const std::string port = url_part(parsed, CURLUPART_PORT, CURLU_NO_DEFAULT_PORT);
  return fmt::format("{}://{}{}{}", scheme, lower_case(url_part(parsed, CURLUPART_HOST)),
                     port.empty() ? "" : ":", port);
}

std::optional<std::string> resolve_url(const std::string& base, const std::string& location) {
  const Url parsed(curl_url());
  if (location.empty() || !move_to(parsed, base) || !move_to(parsed, location)) return {};
  std::string url = url_part(parsed, CURLUPART_URL);
  if (!url_origin(url)) return {};
  return url;
}

std::string percent_encode(std::string_view text, std::string_view keep) {
  const std::string plain = fmt::format("-._~{}", keep);
  std::string encoded;
  for (const char c : text) {
    const auto byte = static_cast<unsigned char>(c);
    if ((byte < 0x80 && std::isalnum(byte)) || plain.find(c) != std::string::npos) {
      encoded += c;
    } else {
      encoded += fmt::format("%{:02X}", byte);
    }
  }
  return encoded;
}

}  // namespace longskim
