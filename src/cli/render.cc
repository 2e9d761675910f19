#include <fmt/format.h>
#include <unistd.h>

#include <cstdio>

#include "base/console.h"
#include "base/error.h"
#include "checkpoint/locate.h"
#include "cli/chat_format_flag.h"
#include "cli/commands.h"
#include "cli/model_flags.h"
#include "text/chat/format.h"
#include "text/chat/request.h"
#include "text/documents.h"
#include "text/text_file.h"

namespace longskim {
namespace {

struct RenderArguments {
  std::string model;
  std::optional<std::string> chat_format;
};

ChatRequest read_request() {
  const DecodedText input = decode_text(read_standard_input(), "standard input");
  if (input.warning) notice(*input.warning);
  return read_chat_request(JsonValue::parse(input.text, "standard input"));
}

int render(const RenderArguments& options) {
  if (isatty(STDIN_FILENO)) {
    throw BadInput("expected a chat-completions request on standard input. Add < request.json.");
  }
  const std::unique_ptr<ChatFormat> format =
      load_chat_format(locate_model_description(options.model), options.chat_format);
  const ChatRequest request = read_request();
  const Prompt prompt = format->render(request.chat);
  for (const std::string& warning : request.warnings) notice(warning);
  for (const std::string& warning : prompt.warnings()) notice(warning);
  const std::string text = prompt.spelled();
  std::fwrite(text.data(), 1, text.size(), stdout);
  return 0;
}

}  // namespace

Action declare_render(Flags& flags) {
  auto options = std::make_shared<RenderArguments>();
  flags.required("MODEL", options->model, kModelHelp);
  declare_chat_format(flags, options->chat_format);
  return [options] { return render(*options); };
}

}  // namespace longskim
