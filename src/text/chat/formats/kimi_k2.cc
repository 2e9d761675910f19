// Moonshot's Kimi K2.6, and K2.7-Code, which always thinks and always sees its earlier reasoning.
#include "text/chat/formats/kimi_k2.h"

#include <fmt/core.h>

#include "text/chat/formats/common.h"
#include "text/chat/formats/family.h"
#include "text/chat/formats/kimi_typescript.h"

namespace longskim {
namespace kimi_k2 {
namespace {

constexpr std::string_view kTurnEnd = "<|im_end|>";
constexpr std::string_view kCallsStart = "<|tool_calls_section_begin|>";
constexpr std::string_view kCallsEnd = "<|tool_calls_section_end|>";
constexpr std::string_view kCallStart = "<|tool_call_begin|>";
constexpr std::string_view kArgumentsStart = "<|tool_call_argument_begin|>";
constexpr std::string_view kCallEnd = "<|tool_call_end|>";

void open_turn(Role role, std::string_view name, Prompt& prompt) {
  prompt.control(role == Role::kUser        ? "<|im_user|>"
                 : role == Role::kAssistant ? "<|im_assistant|>"
                                            : "<|im_system|>");
  prompt.text(name.empty() ? role_name(role) : name).control("<|im_middle|>");
}

// The tool's name appears only in the id. `count` is of the conversation's calls so far.
void write_calls(const std::vector<ToolCall>& calls, size_t& count, Prompt& prompt) {
  prompt.control(kCallsStart);
  for (const ToolCall& call : calls) {
    prompt.control(kCallStart);
    prompt.text(call.id.empty() ? fmt::format("functions.{}:{}", call.name, count) : call.id);
    prompt.control(kArgumentsStart).text(call.arguments).control(kCallEnd);
    ++count;
  }
  prompt.control(kCallsEnd);
}

}  // namespace

void write_chat(const Chat& chat, std::string_view declaration, std::optional<Thinking> thinking,
                Prompt& prompt) {
  if (!declaration.empty()) {
    open_turn(Role::kSystem, "tool_declare", prompt);
    prompt.text(declaration).control(kTurnEnd);
  }
  const auto write_start = [&](const Message& message, size_t index) {
    open_turn(message.role, message.name, prompt);
    if (message.role == Role::kAssistant && thinking) {
      const bool shown = thinking->is_on && index >= thinking->first_shown;
      prompt.control("<think>").text(shown ? message.reasoning.value_or("") : "");
      prompt.control("</think>");
    }
    if (message.role == Role::kTool) prompt.text("## Return of ").text(message.call_id).text("\n");
    prompt.text(message.content.joined());
  };
  size_t calls = 0;
  for (size_t i = 0; i < chat.messages.size(); ++i) {
    write_start(chat.messages[i], i);
    if (!chat.messages[i].calls.empty()) write_calls(chat.messages[i].calls, calls, prompt);
    prompt.control(kTurnEnd);
  }
  if (thinking && thinking->is_on && !chat.partial_reply) {
    open_turn(Role::kAssistant, "", prompt);
    prompt.control("<think>");
  } else {
    write_start(chat.partial_reply.value_or(Message{Role::kAssistant}), chat.messages.size());
  }
}

std::vector<TokenId> stop_tokens(const Tokenizer& tokenizer) {
  return {tokenizer.control(kTurnEnd), tokenizer.control("[EOS]")};
}

ReplySyntax reply_syntax() {
  return {.tokens = {{kCallsStart, Cue::kOpenCalls},
                     {kCallsEnd, Cue::kCloseCalls},
                     {kCallStart, Cue::kOpenCall},
                     {kArgumentsStart, Cue::kOpenJson},
                     {kCallEnd, Cue::kCloseCall}},
          .call_style = CallStyle::kIdFirst};
}

}  // namespace kimi_k2

namespace {

enum class Release { kK26, kK27Code };

// Reasoning lasts until a reply that calls no tool.
size_t after_last_answer(const std::vector<Message>& messages) {
  for (size_t end = messages.size(); end > 0; --end) {
    if (messages[end - 1].role == Role::kAssistant && messages[end - 1].calls.empty()) return end;
  }
  return 0;
}

std::string declare(const std::vector<const Tool*>& tools) {
  if (tools.empty()) return "";
  const std::optional<std::string> types = typescript_declarations(tools);
  return types ? *types : compact_declarations(tools);
}

class KimiK2Format : public ChatFormat {
 public:
  explicit KimiK2Format(Release release) : always_thinks_(release == Release::kK27Code) {}

  Prompt render(const Chat& chat) const override {
    Prompt prompt;
    const std::string_view model = always_thinks_ ? "Kimi K2.7-Code" : "Kimi K2.6";
    warn_of_one_effort(chat, model, prompt);
    if (always_thinks_) warn_of_constant_thinking(chat, model, prompt);
    const bool keeps_all = always_thinks_ || chat.keeps_reasoning == true;
    const kimi_k2::Thinking thinking{thinks(chat),
                                     keeps_all ? 0 : after_last_answer(chat.messages)};
    kimi_k2::write_chat(chat, declare(chat.all_tools()), thinking, prompt);
    return prompt;
  }

  std::vector<TokenId> stop_tokens(const Tokenizer& tokenizer) const override {
    return kimi_k2::stop_tokens(tokenizer);
  }

  std::unique_ptr<OutputParser> parser(const Chat& chat,
                                       const Tokenizer& tokenizer) const override {
    ReplySyntax syntax = kimi_k2::reply_syntax();
    syntax.tokens.push_back({"</think>", Cue::kCloseReasoning});
    return make_parser(syntax, chat, tokenizer, thinks(chat));
  }

 private:
  bool thinks(const Chat& chat) const { return always_thinks_ || chat.wants_thinking(); }

  bool always_thinks_;
};

// The two share their config, but K2.7-Code's template has no switch for thinking.
template <Release Wanted>
bool fits(const ChatClues& clues) {
  const bool has_switch = clues.chat_template.empty() || clues.template_has("thinking is false");
  return clues.model_type == "kimi_k25" && has_switch == (Wanted == Release::kK26);
}

}  // namespace

const ChatFamily kKimiK26Chat = {"kimi-k2.6", fits<Release::kK26>,
                                 make_format<KimiK2Format, Release::kK26>};
const ChatFamily kKimiK27CodeChat = {"kimi-k2.7-code", fits<Release::kK27Code>,
                                     make_format<KimiK2Format, Release::kK27Code>};

}  // namespace longskim
