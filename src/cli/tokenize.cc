#include <fmt/format.h>
#include <nlohmann/json.hpp>

#include "base/console.h"
#include "base/error.h"
#include "base/json.h"
#include "checkpoint/locate.h"
#include "cli/chat_format_flag.h"
#include "cli/chat_input.h"
#include "cli/commands.h"
#include "cli/model_flags.h"
#include "text/chat/format.h"
#include "text/chat/request_field.h"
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

// Unlike a request's, these may be none, and a tool's result needs no id.
Chat read_plain_messages(const JsonValue& list) {
  Chat chat;
  for (const RequestField& message : RequestField(list).items()) {
    if (!message["tool_calls"].items().empty()) return read_chat(list);
    chat.messages.push_back({parse_role(message["role"].text()), message["content"].text(),
                             message["reasoning_content"].text_or_empty()});
  }
  return chat;
}

Prompt read_prompt(const TokenizeArguments& options, const std::filesystem::path& folder) {
  if (!options.chat) return std::move(Prompt().text(read_standard_input()));
  const std::unique_ptr<ChatFormat> format = load_chat_format(folder, options.chat_format);
  JsonValue input = read_json_input();
  Chat chat = input.is_array() ? read_plain_messages(input) : read_chat(std::move(input));
  if (options.effort) chat.effort = parse_effort(*options.effort);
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
  flags.toggle("--chat", options->chat, "Tokenize the prompt that `render` would print");
  declare_chat_format(flags, options->chat_format);
  flags.text("--effort", options->effort, "How hard the model is asked to think, or none");
  declare_consent(flags, options->download);
  return [options] { return tokenize(*options); };
}

}  // namespace longskim
