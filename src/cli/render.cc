#include <fmt/format.h>
#include <unistd.h>

#include <cstdio>

#include "base/console.h"
#include "base/error.h"
#include "checkpoint/locate.h"
#include "cli/chat_format_flag.h"
#include "cli/chat_input.h"
#include "cli/commands.h"
#include "cli/model_flags.h"
#include "text/chat/format.h"

namespace longskim {
namespace {

struct RenderArguments {
  std::string model;
  std::optional<std::string> chat_format;
};

int render(const RenderArguments& options) {
  if (isatty(STDIN_FILENO)) {
    throw BadInput("expected a chat-completions request on standard input. Add < request.json.");
  }
  const std::unique_ptr<ChatFormat> format =
      load_chat_format(locate_model_description(options.model), options.chat_format);
  const Prompt prompt = format->render(read_chat(read_json_input()));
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
