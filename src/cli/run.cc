#include <fmt/format.h>
#include <unistd.h>

#include <algorithm>

#include "base/console.h"
#include "base/interrupt.h"
#include "cli/chat_format_flag.h"
#include "cli/commands.h"
#include "cli/conversation.h"
#include "cli/line_editor.h"
#include "cli/model_flags.h"
#include "text/documents.h"
#include "text/text_file.h"

namespace longskim {
namespace {

struct RunArguments {
  ModelFlags model;
  std::optional<std::string> prompt, system, effort;
  std::vector<std::string> paths;
  ConversationOptions conversation;
};

std::string decoded(std::string_view bytes, std::string_view name) {
  DecodedText result = decode_text(bytes, name);
  if (result.warning) notice(*result.warning);
  return std::move(result.text);
}

// What was piped in, unless `-f -` asks for it by name.
std::string piped_text(const RunArguments& arguments) {
  if (isatty(STDIN_FILENO) || std::ranges::count(arguments.paths, "-") > 0) return "";
  if (!input_arrives_within(2000) && !interrupt_requested()) {
    notice("waiting for standard input. If there is none, add </dev/null.");
  }
  throw_if_interrupted();
  const std::string bytes = read_standard_input();
  if (std::error_code error;
      bytes.empty() && arguments.paths.empty() && std::filesystem::is_fifo("/dev/stdin", error))
    notice("nothing was piped in");
  return decoded(bytes, "standard input");
}

std::string name_of_prompt(std::span<const Document> documents) {
  if (documents.empty()) return "the prompt";
  const Document& largest =
      *std::ranges::max_element(documents, {}, [](const Document& d) { return d.text.size(); });
  if (documents.size() == 1) return "the prompt, with " + largest.name;
  return fmt::format("the prompt, with {} files (the largest is {})", documents.size(),
                     largest.name);
}

void chat(Conversation& conversation, const std::vector<Document>& documents) {
  conversation.check_fits(render_documents(documents, ""), name_of_prompt(documents));
  constexpr const char* kHelp =
      "type a message. Ctrl-C stops a reply, /clear starts again, and Ctrl-D or /exit leaves.";
  notice(kHelp);
  std::span<const Document> unsent = documents;
  LineEditor editor;
  while (const std::optional<std::string> message = editor.read()) {
    if (*message == "/exit" || *message == "/quit") return;
    if (*message == "/help") {
      notice(kHelp);
      continue;
    }
    if (*message == "/clear") {
      conversation.forget_turns();
      unsent = documents;
      notice("starting again.");
      continue;
    }
    try {
      conversation.say(
          render_documents(unsent, *message),
          unsent.empty() ? "the conversation since the last /clear" : name_of_prompt(unsent));
      unsent = {};  // they are in the conversation now
    } catch (const Error& error) {
      notice(error.what());
    }
    clear_interrupt();
  }
  fmt::print(stderr, "\n");
}

int run(const RunArguments& arguments) {
  Chat opening;
  if (arguments.effort) opening.effort = parse_effort(*arguments.effort);
  if (arguments.system)
    opening.messages.push_back({Role::kSystem, decoded(*arguments.system, "--system")});
  Documents input = read_documents(arguments.paths);
  for (const std::string& warning : input.warnings) notice(warning);
  std::string question = piped_text(arguments);
  if (arguments.prompt) {
    if (!question.empty()) input.documents.push_back({"standard input", std::move(question)});
    question = decoded(*arguments.prompt, "PROMPT");
    // As `-f *.py` does to the second of two files.
    if (std::error_code error; !arguments.paths.empty() && std::filesystem::exists(question, error))
      notice(fmt::format("'{}' is taken as the question. To read it, put -f before it.", question));
  }
  const bool interactive = !arguments.prompt && isatty(STDIN_FILENO);
  if (!interactive && question.empty() && input.documents.empty()) {
    throw BadInput(
        "found nothing to answer. Give a PROMPT after MODEL, pipe one in, or chat from a "
        "terminal.");
  }

  Conversation conversation(arguments.model.folder(), arguments.model.engine_options(),
                            arguments.model.disk_options(), arguments.conversation,
                            std::move(opening));
  if (interactive) {
    chat(conversation, input.documents);
  } else {
    conversation.say(render_documents(input.documents, question), name_of_prompt(input.documents));
  }
  throw_if_interrupted();
  return 0;
}

}  // namespace

Action declare_run(Flags& flags) {
  const auto arguments = std::make_shared<RunArguments>();
  ConversationOptions& conversation = arguments->conversation;
  arguments->model.declare(flags);
  flags.text("PROMPT", arguments->prompt, "The question. Without one, piped text is the question");
  flags.repeated("-f,--file", arguments->paths,
                 "A file or folder to ask about; repeat for more. Folders respect .gitignore");
  flags.text("--system", arguments->system, "A system message");
  flags.size("--max-tokens", conversation.max_tokens, 1, Model::kMaxContext,
             "The longest reply, thinking included. By default, until the context is full");
  flags.text("--effort", arguments->effort, "How hard to think, from minimal to ultra, or none");
  declare_chat_format(flags, conversation.chat_format);
  conversation.sampling.declare(flags);
  return [arguments] { return run(*arguments); };
}

}  // namespace longskim
