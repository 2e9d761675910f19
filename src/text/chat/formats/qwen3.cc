// Alibaba's Qwen3, in the releases that can switch thinking off: ChatML with a <think> block, and
// tool calls as JSON.
#include "text/chat/formats/chatml.h"
#include "text/chat/formats/common.h"
#include "text/chat/formats/family.h"
#include "text/chat/trim.h"

namespace longskim {
namespace {
namespace qwen3 {

constexpr std::string_view kModel = "Qwen3";
constexpr std::string_view kCallStart = "<tool_call>";
constexpr std::string_view kCallEnd = "</tool_call>";
constexpr std::string_view kCallControls[] = {kCallStart, kCallEnd};

// Alibaba's words, which the model was trained to see.
constexpr std::string_view kToolsHead = R"(# Tools

You may call one or more functions to assist with the user query.

You are provided with function signatures within <tools></tools> XML tags:
<tools>
)";
constexpr std::string_view kToolsTail = R"(</tools>

For each function call, return a json object with function name and arguments within <tool_call></tool_call> XML tags:
<tool_call>
{"name": <function-name>, "arguments": <args-json-object>}
</tool_call>)";

// Tools join a first system message. Returns how many messages were written.
size_t write_tools(const Chat& chat, Prompt& prompt) {
  const std::vector<const Tool*> tools = chat.all_tools();
  if (tools.empty()) return 0;
  const bool has_system = !chat.messages.empty() && chat.messages.front().role == Role::kSystem;
  chatml::open_turn(prompt, Role::kSystem);
  if (has_system) prompt.text(chat.messages.front().content.joined()).text("\n\n");
  prompt.text(kToolsHead);
  for (const Tool* tool : tools) prompt.text(tool->declaration.dump()).text("\n");
  chatml::close_turn(prompt.markup(kToolsTail, kCallControls));
  return has_system ? 1 : 0;
}

void write_reasoning(std::string_view reasoning, Prompt& prompt) {
  reasoning = without_outer_newlines(reasoning);
  prompt.control("<think>").text("\n").text(reasoning).text("\n").control("</think>").text("\n\n");
}

// All but the end of the turn.
void write_reply(const Message& reply, bool shows_reasoning, Prompt& prompt) {
  const std::string content = reply.content.joined();
  chatml::open_turn(prompt, Role::kAssistant);
  if (shows_reasoning) write_reasoning(reply.reasoning.value_or(""), prompt);
  prompt.text(shows_reasoning ? without_leading_newlines(content) : content);
  for (const ToolCall& call : reply.calls) {
    if (!content.empty() || &call != &reply.calls.front()) prompt.text("\n");
    prompt.control(kCallStart).text("\n{\"name\": \"").text(call.name);
    prompt.text("\", \"arguments\": ").text(call.arguments).text("}\n").control(kCallEnd);
  }
}

// A run of results is one user turn.
void write_result(const std::vector<Message>& messages, size_t index, Prompt& prompt) {
  if (!follows_result(messages, index)) chatml::open_turn(prompt, Role::kUser);
  prompt.control("<tool_response>").text("\n").text(messages[index].content.joined());
  prompt.text("\n").control("</tool_response>");
  if (!precedes_result(messages, index)) return chatml::close_turn(prompt);
  prompt.text("\n");
}

class Qwen3Format : public ChatFormat {
 public:
  Prompt render(const Chat& chat) const override {
    Prompt prompt;
    warn_of_one_effort(chat, kModel, prompt);
    warn_of_dropped_reasoning(chat, kModel, prompt);
    warn_of_results_out_of_order(chat, kModel, prompt);

    // Only the replies to the last question keep their reasoning. With no question, none does.
    const size_t current = after_last_question(chat.messages);
    for (size_t i = write_tools(chat, prompt); i < chat.messages.size(); ++i) {
      const Message& message = chat.messages[i];
      if (message.role == Role::kAssistant) {
        const bool is_last = i + 1 == chat.messages.size() && !chat.partial_reply;
        const bool has_block = is_last || !message.reasoning.value_or("").empty();
        write_reply(message, current > 0 && i >= current && has_block, prompt);
        chatml::close_turn(prompt);
      } else if (message.role == Role::kTool) {
        write_result(chat.messages, i, prompt);
      } else {
        chatml::write_turn(prompt, message.role, message.content.joined());
      }
    }
    write_reply(chat.partial_reply.value_or(Message{Role::kAssistant}), !may_think(chat), prompt);
    return prompt;
  }

  std::vector<TokenId> stop_tokens(const Tokenizer& tokenizer) const override {
    return {tokenizer.control(chatml::kTurnEnd), tokenizer.control("<|endoftext|>")};
  }

  std::unique_ptr<OutputParser> parser(const Chat& chat,
                                       const Tokenizer& tokenizer) const override {
    ReplySyntax syntax{
        .tokens = {{"<think>", Cue::kOpenReasoning}, {"</think>", Cue::kCloseReasoning}},
        .call_style = CallStyle::kEnvelope,
        .pads_reasoning = true};
    if (chat.involves_tools()) {  // or else <tool_call> is a word in the answer
      syntax.tokens.push_back({kCallStart, Cue::kOpenCall});
      syntax.tokens.push_back({kCallEnd, Cue::kCloseCall});
      syntax.newlines_before_calls = 1;
    }
    using Channel = OutputParser::Channel;
    return std::make_unique<OutputParser>(syntax, chat, tokenizer,
                                          may_think(chat) ? Channel::kUndecided : Channel::kAnswer);
  }

 private:
  static bool may_think(const Chat& chat) { return chat.wants_thinking() && !chat.partial_reply; }
};

// The later Instruct and Thinking releases share the model type, but their templates differ.
bool fits(const ChatClues& clues) {
  return clues.model_type == "qwen3" &&
         (clues.chat_template.empty() || clues.template_has("enable_thinking"));
}

}  // namespace qwen3
}  // namespace

const ChatFamily kQwen3Chat = {"qwen3", qwen3::fits, make_format<qwen3::Qwen3Format>};

}  // namespace longskim
