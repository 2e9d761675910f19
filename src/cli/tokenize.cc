#include <fmt/format.h>
#include <nlohmann/json.hpp>

#include "base/config.h"
#include "base/console.h"
#include "base/error.h"
#include "checkpoint/locate.h"
#include "cli/chat_format_flag.h"
#include "cli/commands.h"
#include "cli/model_flags.h"
#include "text/chat/format.h"
#include "text/documents.h"

namespace longskim {
namespace {

struct TokenizeArguments {
  std::string model;
  bool json = false;
  bool chat = false;
  std::optional<std::string> chat_format;
  std::optional<std::string> effort;
  DownloadOptions download;
};

std::vector<Message> parse_messages(std::string_view input) {
  const Json list = parse_json(input, "standard input");
  if (!list.is_array()) {
    throw BadInput("standard input: found {}, expected a list of messages", excerpt(list));
  }
  std::vector<Message> messages;
  for (const Json& item : list) {
    const Config message = Config::parse(item.dump(), fmt::format("message {}", messages.size()));
    message.require("tool_calls", {"[]"});
    messages.push_back({parse_role(message.text("role")), message.text("content"),
                        message.text("reasoning_content", "")});
  }
  return messages;
}

Prompt read_prompt(const TokenizeArguments& options, const std::filesystem::path& folder) {
  if (!options.chat) return std::move(Prompt().text(read_standard_input()));
  const std::unique_ptr<ChatFormat> format = load_chat_format(folder, options.chat_format);
  Chat chat;
  if (options.effort) chat.effort = parse_effort(*options.effort);
  chat.messages = parse_messages(read_standard_input());
  return format->render(chat);
}

int tokenize(const TokenizeArguments& options) {
  if (!options.chat && (options.chat_format || options.effort)) {
    throw BadInput("--chat-format and --effort apply to messages. Add --chat.");
  }
  const std::filesystem::path folder = locate_model(options.model, options.download);
  const Tokenizer tokenizer = Tokenizer::load(folder);
  const EncodedPrompt encoded = read_prompt(options, folder).encode(tokenizer);
  for (const std::string& warning : encoded.warnings) notice(warning);
  if (options.json) {
    fmt::print("{{\"count\": {}, \"ids\": [{}], \"warnings\": {}}}\n", encoded.ids.size(),
               fmt::join(encoded.ids, ", "), Json(encoded.warnings).dump());
  } else {
    fmt::print("{}\n", fmt::join(encoded.ids, " "));
  }
  return 0;
}

}  // namespace

Action declare_tokenize(Flags& flags) {
  auto options = std::make_shared<TokenizeArguments>();
  flags.required("MODEL", options->model, kModelHelp);
  flags.toggle("--json", options->json, "Print the count, the ids and any warnings as JSON");
  flags.toggle("--chat", options->chat, "Read a JSON list of messages, and tokenize their prompt");
  declare_chat_format(flags, options->chat_format);
  flags.text("--effort", options->effort, "How hard the model is asked to think, or none");
  declare_consent(flags, options->download);
  return [options] { return tokenize(*options); };
}

}  // namespace longskim
