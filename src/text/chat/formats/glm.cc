// Z.ai's GLM 5.2. A turn has no end marker: the model stops by opening the next one.
#include <fmt/core.h>

#include "text/chat/formats/common.h"
#include "text/chat/formats/family.h"
#include "text/chat/trim.h"

namespace longskim {
namespace {
namespace glm {

constexpr std::string_view kModel = "GLM 5.2";
constexpr std::string_view kSystem = "<|system|>";
constexpr std::string_view kUser = "<|user|>";
constexpr std::string_view kObservation = "<|observation|>";

// Z.ai's words, which the model was trained to see.
constexpr std::string_view kToolsHead = R"(
# Tools

You may call one or more functions to assist with the user query.

You are provided with function signatures within <tools></tools> XML tags:
<tools>
)";
constexpr std::string_view kToolsTail = R"(</tools>

For each function call, output the function name and arguments within the following XML format:
<tool_call>{function-name}<arg_key>{arg-key-1}</arg_key><arg_value>{arg-value-1}</arg_value><arg_key>{arg-key-2}</arg_key><arg_value>{arg-value-2}</arg_value>...</tool_call>)";

void write_effort(const Chat& chat, Prompt& prompt) {
  const Effort asked = chat.effort.value_or(Effort::kMax);
  const Effort level = nearest_level(asked);
  prompt.control(kSystem).text("Reasoning Effort: ").text(level == Effort::kHigh ? "High" : "Max");
  if (level != Effort::kLow) return;
  prompt.warn(fmt::format("effort '{}' means 'max' to {}. Its lowest is 'high', and then 'none'.",
                          effort_name(asked), kModel));
}

void write_tools(const std::vector<const Tool*>& tools, Prompt& prompt) {
  prompt.control(kSystem).text(kToolsHead);
  for (const Tool* tool : tools) {
    JsonValue function = tool->function();
    const JsonValue* deferred = function.find("defer_loading");
    if (deferred && deferred->is_truthy()) continue;
    function.erase("defer_loading");
    function.erase("strict");
    prompt.text(function.dump()).text("\n");
  }
  prompt.markup(kToolsTail, kKeyedCallControls);
}

void write_call(const ToolCall& call, Prompt& prompt) {
  prompt.control("<tool_call>").text(call.name);
  for (const JsonValue& value : mended_argument_object(call.arguments, prompt).items) {
    prompt.control("<arg_key>").text(value.key).control("</arg_key>").control("<arg_value>");
    prompt.text(value.is_string() ? value.text : value.dump()).control("</arg_value>");
  }
  prompt.control("</tool_call>");
}

void open_reply(Prompt& prompt) { prompt.control("<|assistant|>").control("<think>"); }

void write_reply(const Message& reply, bool shows_reasoning, Prompt& prompt) {
  std::string content = reply.content.joined();
  std::string reasoning = reply.reasoning.value_or("");
  if (!reply.reasoning) extract_inline_reasoning(content, reasoning);
  open_reply(prompt);
  if (shows_reasoning) prompt.text(reasoning);
  prompt.control("</think>").text(trimmed(content));
  for (const ToolCall& call : reply.calls) write_call(call, prompt);
}

class GlmFormat : public ChatFormat {
 public:
  Prompt render(const Chat& chat) const override {
    Prompt prompt;
    warn_of_results_out_of_order(chat, kModel, prompt);
    prompt.control("[gMASK]").control("<sop>");
    if (chat.wants_thinking()) write_effort(chat, prompt);
    if (const auto tools = chat.all_tools(); !tools.empty()) write_tools(tools, prompt);

    const size_t current = chat.keeps_reasoning == true ? 0 : after_last_question(chat.messages);
    for (size_t i = 0; i < chat.messages.size(); ++i) {
      const Message& message = chat.messages[i];
      if (message.role == Role::kAssistant) {
        write_reply(message, i >= current, prompt);
      } else if (message.role == Role::kTool) {
        if (!follows_result(chat.messages, i)) prompt.control(kObservation);
        prompt.control("<tool_response>").text(message.content.joined());
        prompt.control("</tool_response>");
      } else {
        prompt.control(message.role == Role::kUser ? kUser : kSystem);
        prompt.text(message.content.joined());
      }
    }

    open_reply(prompt);
    if (const std::optional<Message>& partial = chat.partial_reply) {
      prompt.text(partial->reasoning.value_or("")).control("</think>");
      prompt.text(partial->content.joined());
    } else if (!chat.wants_thinking()) {
      prompt.control("</think>");
    }
    return prompt;
  }

  std::vector<TokenId> stop_tokens(const Tokenizer& tokenizer) const override {
    return {tokenizer.control("<|endoftext|>"), tokenizer.control(kUser),
            tokenizer.control(kObservation)};
  }

  std::unique_ptr<OutputParser> parser(const Chat& chat,
                                       const Tokenizer& tokenizer) const override {
    return make_parser(keyed_call_syntax(chat), chat, tokenizer, chat.wants_thinking());
  }
};

// GLM 5 and 5.1 share the model type, but their templates have no efforts.
bool fits(const ChatClues& clues) {
  return clues.model_type == "glm_moe_dsa" &&
         (clues.chat_template.empty() || clues.template_has("Reasoning Effort"));
}

}  // namespace glm
}  // namespace

const ChatFamily kGlm52Chat = {"glm-5.2", glm::fits, make_format<glm::GlmFormat>};

}  // namespace longskim
