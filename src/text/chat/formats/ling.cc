// inclusionAI's Ling 3.0. A first system turn always says whether to think, and tool calls are
// GLM's with newlines between their parts.
#include "text/chat/formats/common.h"
#include "text/chat/formats/family.h"
#include "text/chat/trim.h"

namespace longskim {
namespace {
namespace ling {

constexpr std::string_view kModel = "Ling 3.0";
constexpr std::string_view kTurnEnd = "<|role_end|>";

// inclusionAI's words, which the model was trained to see.
constexpr std::string_view kThinkingOn = "detailed thinking on";
constexpr std::string_view kThinkingOff = "detailed thinking off";
constexpr std::string_view kToolsHead = R"(# Tools

You may call one or more functions to assist with the user query.

You are provided with function signatures within <tools></tools> XML tags:
<tools>
)";
constexpr std::string_view kToolsTail = R"(</tools>

If none of the functions can be used, point it out. If the given question lacks the parameters required by the function, also point it out.
If you need to use a function, for each function call, output the function name and arguments within the following XML format:
<tool_call>{function-name}
<arg_key>{arg-key-1}</arg_key>
<arg_value>{arg-value-1}</arg_value>
<arg_key>{arg-key-2}</arg_key>
<arg_value>{arg-value-2}</arg_value>
...
</tool_call>
)";

Prompt& open_turn(std::string_view speaker, Prompt& prompt) {
  return prompt.control("<role>").text(speaker).control("</role>");
}

// The first system message, the tools, and the thinking switch unless that message has one. Returns
// how many messages were written.
size_t write_first_turn(const Chat& chat, Prompt& prompt) {
  const bool has_system = !chat.messages.empty() && chat.messages.front().role == Role::kSystem;
  const std::string system = has_system ? chat.messages.front().content.joined() : "";
  const bool has_switch = system.find(kThinkingOn) != std::string::npos ||
                          system.find(kThinkingOff) != std::string::npos;
  const std::vector<const Tool*> tools = chat.all_tools();

  open_turn("SYSTEM", prompt).text(system);
  if (has_system && (!tools.empty() || !has_switch)) prompt.text("\n");
  if (!tools.empty()) {
    prompt.text(kToolsHead);
    for (const Tool* tool : tools) prompt.text(tool->declaration.dump()).text("\n");
    prompt.markup(kToolsTail, kKeyedCallControls);
  }
  if (!has_switch) prompt.text(chat.wants_thinking() ? kThinkingOn : kThinkingOff);
  prompt.control(kTurnEnd);
  return has_system ? 1 : 0;
}

// The template has no newline between arguments, although its instructions show one.
void write_call(const ToolCall& call, Prompt& prompt) {
  prompt.control("<tool_call>").text(call.name).text("\n");
  for (const JsonValue& value : mended_argument_object(call.arguments, prompt).items) {
    prompt.control("<arg_key>").text(value.key).control("</arg_key>").text("\n");
    prompt.control("<arg_value>").text(value.is_string() ? value.text : value.dump());
    prompt.control("</arg_value>");
  }
  prompt.text("\n").control("</tool_call>");
}

Prompt& open_reply(Prompt& prompt) {
  return open_turn("ASSISTANT", prompt).text("\n").control("<think>");
}

// All but the end of the turn.
void write_reply(const Message& reply, bool shows_reasoning, Prompt& prompt) {
  std::string reasoning = reply.reasoning.value_or("");
  std::string content = reply.content.joined();
  if (reasoning.empty() && extract_inline_reasoning(content, reasoning)) {
    content = std::string(without_leading_newlines(content));
  }
  if (!shows_reasoning) reasoning.clear();
  open_reply(prompt).text(without_outer_newlines(reasoning)).control("</think>");
  prompt.text(reasoning.empty() ? content : without_leading_newlines(content));
  for (const ToolCall& call : reply.calls) {
    if (!content.empty() || &call != &reply.calls.front()) prompt.text("\n");
    write_call(call, prompt);
  }
}

// A run of results is one turn.
void write_result(const std::vector<Message>& messages, size_t index, Prompt& prompt) {
  if (!follows_result(messages, index)) open_turn("OBSERVATION", prompt);
  prompt.text("\n").control("<tool_response>").text("\n").text(messages[index].content.joined());
  prompt.text("\n").control("</tool_response>");
  if (!precedes_result(messages, index)) prompt.control(kTurnEnd);
}

class LingFormat : public ChatFormat {
 public:
  Prompt render(const Chat& chat) const override {
    Prompt prompt;
    warn_of_one_effort(chat, kModel, prompt);
    warn_of_results_out_of_order(chat, kModel, prompt);

    const size_t current = chat.keeps_reasoning == false ? after_last_question(chat.messages) : 0;
    for (size_t i = write_first_turn(chat, prompt); i < chat.messages.size(); ++i) {
      const Message& message = chat.messages[i];
      if (message.role == Role::kAssistant) {
        write_reply(message, i >= current, prompt);
        prompt.control(kTurnEnd);
      } else if (message.role == Role::kTool) {
        write_result(chat.messages, i, prompt);
      } else {
        open_turn(message.role == Role::kUser ? "HUMAN" : "SYSTEM", prompt);
        prompt.text(message.content.joined()).control(kTurnEnd);
      }
    }

    if (chat.wants_thinking() && !chat.partial_reply) {
      open_reply(prompt);
    } else {
      write_reply(chat.partial_reply.value_or(Message{Role::kAssistant}), true, prompt);
    }
    return prompt;
  }

  std::vector<TokenId> stop_tokens(const Tokenizer& tokenizer) const override {
    return {tokenizer.control(kTurnEnd), tokenizer.control("<|endoftext|>")};
  }

  std::unique_ptr<OutputParser> parser(const Chat& chat,
                                       const Tokenizer& tokenizer) const override {
    ReplySyntax syntax = keyed_call_syntax(chat);
    syntax.newlines_before_calls = chat.involves_tools() ? 1 : 0;
    syntax.pads_reasoning = true;
    return make_parser(syntax, chat, tokenizer, chat.wants_thinking());
  }
};

// Ling 2.5 and 2.6 share the model type, but neither the architecture nor the template.
bool fits(const ChatClues& clues) {
  if (clues.model_type != "bailing_hybrid") return false;
  if (!clues.chat_template.empty()) return clues.template_has("Bailing V3 chat template");
  return clues.config.is_absent_or("architectures", R"(["BailingMoeV3ForCausalLM"])");
}

}  // namespace ling
}  // namespace

const ChatFamily kLing3Chat = {"ling-3.0", ling::fits, make_format<ling::LingFormat>};

}  // namespace longskim
