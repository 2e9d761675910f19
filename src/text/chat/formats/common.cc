#include "text/chat/formats/common.h"

#include <fmt/core.h>

#include <span>

#include "text/chat/trim.h"

namespace longskim {
namespace {

JsonValue wrapped(std::string_view arguments) {
  JsonValue object{JsonValue::Kind::kObject};
  object.set("arguments", JsonValue::string(std::string(arguments)));
  return object;
}

std::string_view after_last(std::string_view marker, std::string_view text) {
  const size_t at = text.rfind(marker);
  return at == std::string_view::npos ? text : text.substr(at + marker.size());
}

}  // namespace

size_t after_last_question(const std::vector<Message>& messages) {
  size_t end = messages.size();
  while (end > 0 && messages[end - 1].role != Role::kUser) --end;
  return end;
}

bool follows_result(const std::vector<Message>& messages, size_t index) {
  return index > 0 && messages[index - 1].role == Role::kTool;
}

bool precedes_result(const std::vector<Message>& messages, size_t index) {
  return index + 1 < messages.size() && messages[index + 1].role == Role::kTool;
}

JsonValue argument_object(std::string_view arguments) {
  std::optional<JsonValue> value = JsonValue::try_parse(arguments);
  return value && value->is_object() ? std::move(*value) : wrapped(arguments);
}

JsonValue mended_argument_object(std::string_view arguments, Prompt& prompt) {
  if (trimmed(arguments).empty()) return {JsonValue::Kind::kObject};
  std::optional<JsonValue> value = JsonValue::try_parse(arguments);
  if (value && value->is_object()) return std::move(*value);
  prompt.warn(
      "a tool call's arguments are not a JSON object, so the model sees them as one string named "
      "'arguments'");
  return wrapped(arguments);
}

std::string compact_declarations(const std::vector<const Tool*>& tools) {
  JsonValue list{JsonValue::Kind::kArray};
  for (const Tool* tool : tools) list.items.push_back(tool->declaration.sorted());
  return list.dump_compact();
}

bool extract_inline_reasoning(std::string& content, std::string& reasoning) {
  const size_t end = content.find("</think>");
  if (end == std::string::npos) return false;
  reasoning = after_last("<think>", std::string_view(content).substr(0, end));
  content = std::string(after_last("</think>", content));
  return true;
}

ReplySyntax keyed_call_syntax(const Chat& chat) {
  ReplySyntax syntax{.tokens = {{"</think>", Cue::kCloseReasoning}},
                     .call_style = CallStyle::kNameFirst};
  if (!chat.involves_tools()) return syntax;  // so <tool_call> is a word in the answer
  syntax.tokens.insert(syntax.tokens.end(), {{"<tool_call>", Cue::kOpenCall},
                                             {"</tool_call>", Cue::kCloseCall},
                                             {"<arg_key>", Cue::kOpenKey},
                                             {"</arg_key>", Cue::kCloseKey},
                                             {"<arg_value>", Cue::kOpenValue},
                                             {"</arg_value>", Cue::kCloseValue}});
  return syntax;
}

std::unique_ptr<OutputParser> make_parser(const ReplySyntax& syntax, const Chat& chat,
                                          const Tokenizer& tokenizer, bool thinks) {
  using Channel = OutputParser::Channel;
  return std::make_unique<OutputParser>(
      syntax, chat, tokenizer,
      thinks && !chat.partial_reply ? Channel::kReasoning : Channel::kAnswer);
}

void warn_of_one_effort(const Chat& chat, std::string_view model, Prompt& prompt) {
  if (!chat.effort || !chat.wants_thinking()) return;
  prompt.warn(fmt::format("effort '{}' has no effect: {} has one level of thinking",
                          effort_name(*chat.effort), model));
}

void warn_of_no_thinking(const Chat& chat, std::string_view model, Prompt& prompt) {
  if (!chat.effort || !chat.wants_thinking()) return;
  prompt.warn(fmt::format("effort '{}' has no effect: {} does not think before it answers",
                          effort_name(*chat.effort), model));
}

void warn_of_dropped_reasoning(const Chat& chat, std::string_view model, Prompt& prompt) {
  if (chat.keeps_reasoning != true) return;
  prompt.warn(fmt::format("earlier reasoning cannot be kept: {} has no such mode", model));
}

void warn_of_constant_thinking(const Chat& chat, std::string_view model, Prompt& prompt) {
  if (!chat.wants_thinking()) {
    prompt.warn(
        fmt::format("thinking cannot be switched off, so {} uses its lowest effort", model));
  }
  if (chat.keeps_reasoning == false) {
    prompt.warn(fmt::format("earlier reasoning cannot be dropped: {} always sees it", model));
  }
}

void warn_of_results_out_of_order(const Chat& chat, std::string_view model, Prompt& prompt) {
  std::span<const ToolCall> unanswered;
  for (const Message& message : chat.messages) {
    if (message.role == Role::kAssistant) unanswered = message.calls;
    if (message.role != Role::kTool || unanswered.empty()) continue;
    const std::string& id = unanswered.front().id;
    if (!id.empty() && id != message.call_id) {
      return prompt.warn(fmt::format(
          "the result of call {} stands where that of {} belongs: {} sees no ids, so send results "
          "in the order of their calls",
          json_quoted(message.call_id), json_quoted(id), model));
    }
    unanswered = unanswered.subspan(1);
  }
}

}  // namespace longskim
