// The server, from opening its port to storing its cache.
#pragma once

#include "engine/roster.h"
#include "server/access.h"

namespace longskim {

struct ServerOptions {
  std::string host = "127.0.0.1";
  int port = 8000;
  Access access;
  bool allows_anyone = false;  // on an address that is not loopback, with no key

  std::string model_name;
  std::function<std::filesystem::path()> folder;  // called once the port is open
  EngineOptions engine;
  std::optional<std::string> chat_format;
  std::vector<std::string> reasoning_fields = {"reasoning_content", "reasoning"};

  int64_t slots = 8;
  int64_t queue = 64;
  DiskOptions disk;
  std::function<void(Request&)> amend;  // see Routes
};

// Runs the model on this thread, until SIGINT or SIGTERM.
void serve(const ServerOptions& options);

}  // namespace longskim
