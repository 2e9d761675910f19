#include "analysis/lock/contents.h"
#include "cli/chat_format_flag.h"
#include "cli/commands.h"
#include "cli/model_flags.h"
#include "server/server.h"

namespace longskim {
namespace {

struct ServeArguments {
  ModelFlags model;
  std::optional<std::string> host, lock;
  int64_t port = 8000;
  std::string reasoning_field = "both";
  ServerOptions server;
};

void refuse_other_files(const std::filesystem::path& folder, const Lock& lock,
                        const DiskOptions& disk) {
  const std::vector<std::string> changes = changes_between(
      lock.contents,
      contents_of_folder(folder, &lock.contents,
                         disk.bytes > 0 ? std::optional(disk.hashes()) : std::nullopt));
  if (changes.empty()) return;
  throw Error("{} is not the model that --lock records. Restore it, or pin it again.\n  {}",
              folder.string(), fmt::join(changes, "\n  "));
}

int run_server(const ServeArguments& arguments) {
  ServerOptions options = arguments.server;
  if (options.access.key == "") throw BadInput("--api-key: found an empty key, expected some text");
  options.host = arguments.host.value_or(options.host);
  options.access.host_names.push_back(options.host);
  options.port = static_cast<int>(arguments.port);
  options.model_name = arguments.model.name();
  const auto lock = arguments.lock ? std::optional(read_lock(*arguments.lock)) : std::nullopt;
  if (lock && !lock->contents.config) {
    throw BadInput("--lock: found an endpoint's lock, expected one with files. Pin the folder.");
  }
  options.folder = [&] {
    std::filesystem::path folder = arguments.model.folder();
    if (lock) refuse_other_files(folder, *lock, options.disk);
    return folder;
  };
  options.engine = arguments.model.engine_options();
  options.disk = arguments.model.disk_options();
  if (arguments.reasoning_field != "both") options.reasoning_fields = {arguments.reasoning_field};
  serve(options);
  return 0;
}

}  // namespace

Action declare_serve(Flags& flags) {
  const auto arguments = std::make_shared<ServeArguments>();
  ServerOptions& server = arguments->server;
  arguments->model.declare(flags);
  flags.text("--host", arguments->host, "The address to listen on. By default 127.0.0.1");
  flags.size("--port", arguments->port, 0, 65535, "0 takes any that is free");
  flags.text("--api-key", server.access.key, "The key that clients must send");
  flags.toggle("--no-api-key", server.allows_anyone, "Listen beyond loopback with no key");
  flags.repeated("--allow-host", server.access.host_names,
                 "A name that clients reach a server with no key by");
  flags.size("--slots", server.slots, 1, 256, "Requests that run at once");
  flags.size("--queue", server.queue, 0, 256, "Requests that may wait. More are refused with 429");
  flags.choice("--reasoning-field", arguments->reasoning_field,
               {"both", "reasoning_content", "reasoning"},
               "What a chat completion calls its reasoning");
  flags.text("--lock", arguments->lock, "Refuse to start on other files than this lock records");
  declare_chat_format(flags, server.chat_format);
  return [arguments] { return run_server(*arguments); };
}

}  // namespace longskim
