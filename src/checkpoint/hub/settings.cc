#include "checkpoint/hub/settings.h"

#include <pwd.h>
#include <strings.h>
#include <unistd.h>

#include <algorithm>
#include <cctype>
#include <charconv>
#include <cstdlib>

#include "base/error.h"
#include "base/file.h"
#include "base/http_client.h"

namespace longskim::hub {
namespace {

namespace fs = std::filesystem;

constexpr double kDefaultTimeoutSeconds = 10;
constexpr int64_t kMaxTokenFileBytes = 64 << 10;

// The first of `names` that is set and not empty.
std::string variable(std::initializer_list<const char*> names) {
  for (const char* name : names) {
    const char* value = std::getenv(name);
    if (value && *value) return value;
  }
  return "";
}

bool is_on(const char* name) {
  const std::string value = variable({name});
  return std::ranges::any_of(std::initializer_list<const char*>{"1", "on", "yes", "true"},
                             [&](const char* on) { return strcasecmp(value.c_str(), on) == 0; });
}

std::string user_home() {
  std::string home = variable({"HOME"});
  if (!home.empty()) return home;
  if (const passwd* account = getpwuid(getuid())) return account->pw_dir;
  throw BadInput("cannot tell where caches are kept: set HOME");
}

// Expands a leading "~", "$NAME" and "${NAME}". A name that is not set stays as it was written.
fs::path expand_path(std::string text) {
  if (text == "~" || text.starts_with("~/")) text.replace(0, 1, user_home());
  for (size_t at = text.find('$'); at != std::string::npos; at = text.find('$', at)) {
    const bool braced = text[at + 1] == '{';
    const size_t start = at + 1 + braced;
    size_t end = start;
    while (std::isalnum(static_cast<unsigned char>(text[end])) || text[end] == '_') ++end;
    const char* value = std::getenv(text.substr(start, end - start).c_str());
    if (value && (!braced || text[end] == '}')) {
      text.replace(at, end + braced - at, value);
      at += std::string_view(value).size();
    } else {
      ++at;
    }
  }
  return fs::absolute(text);
}

fs::path hub_home() {
  if (const std::string home = variable({"HF_HOME"}); !home.empty()) return expand_path(home);
  return user_caches() / "huggingface";
}

std::string read_endpoint() {
  std::string endpoint = variable({"HF_ENDPOINT"});
  if (endpoint.empty()) return "https://huggingface.co";
  if (!url_origin(endpoint)) {
    throw BadInput(
        "HF_ENDPOINT: found '{}', expected an address that starts with https:// or http://",
        endpoint);
  }
  endpoint.erase(endpoint.find_last_not_of('/') + 1);
  return endpoint;
}

std::string trimmed(std::string text) {
  text.erase(text.find_last_not_of(" \t\r\n") + 1);
  return text.erase(0, text.find_first_not_of(" \t\r\n"));
}

std::string read_token() {
  if (is_on("HF_HUB_DISABLE_IMPLICIT_TOKEN")) return "";
  std::string source = "HF_TOKEN";
  std::string token = trimmed(variable({"HF_TOKEN", "HUGGING_FACE_HUB_TOKEN"}));
  if (token.empty()) {
    const std::string path = variable({"HF_TOKEN_PATH"});
    source = path.empty() ? hub_home() / "token" : expand_path(path);
    // A home that several users share may hold someone else's token, which is not ours to read.
    if (access(source.c_str(), R_OK) == 0) token = trimmed(read_file(source, kMaxTokenFileBytes));
  }
  if (!std::ranges::all_of(token, [](unsigned char c) { return std::isgraph(c); })) {
    throw BadInput("{}: expected one token, found spaces or control characters inside it", source);
  }
  return token;
}

double read_timeout(const char* name) {
  const std::string text = variable({name});
  if (text.empty()) return kDefaultTimeoutSeconds;
  double seconds = 0;
  const char* const end = text.data() + text.size();
  if (std::from_chars(text.data(), end, seconds).ptr == end && seconds > 0) return seconds;
  throw BadInput("{}: found '{}', expected a number of seconds above 0", name, text);
}

}  // namespace

CacheSettings CacheSettings::from_environment() {
  const std::string folder = variable({"HF_HUB_CACHE", "HUGGINGFACE_HUB_CACHE"});
  return {.folder = folder.empty() ? hub_home() / "hub" : expand_path(folder),
          .use_symlinks = !is_on("HF_HUB_DISABLE_SYMLINKS"),
          .offline = is_on("HF_HUB_OFFLINE") || is_on("TRANSFORMERS_OFFLINE")};
}

NetworkSettings NetworkSettings::from_environment() {
  NetworkSettings settings;  // g++ 11 leaks the earlier members if a braced initialiser throws
  settings.endpoint = read_endpoint();
  settings.token = read_token();
  settings.metadata_timeout_seconds = read_timeout("HF_HUB_ETAG_TIMEOUT");
  settings.download_timeout_seconds = read_timeout("HF_HUB_DOWNLOAD_TIMEOUT");
  settings.show_progress = !is_on("HF_HUB_DISABLE_PROGRESS_BARS");
  return settings;
}

fs::path user_caches() {
  const std::string caches = variable({"XDG_CACHE_HOME"});
  return expand_path(caches.empty() ? "~/.cache" : caches);
}

}  // namespace longskim::hub
