#include "text/chat/formats/dsml.h"

#include "text/chat/formats/common.h"
#include "text/chat/trim.h"

namespace longskim::dsml {
namespace {

constexpr std::string_view kTag = "｜DSML｜";
constexpr std::string_view kControls[] = {kTag, "<think>", "</think>"};
constexpr std::string_view kSchemaHead =
    "## Response Format:\n\nYou MUST strictly adhere to the following schema to reply:\n";

Prompt& start_tag(std::string_view name, Prompt& prompt) {
  return prompt.text("<").control(kTag).text(name);
}

Prompt& closing_tag(std::string_view name, Prompt& prompt) {
  return prompt.text("</").control(kTag).text(name).text(">");
}

void write_reasoning_and_content(const Message& reply, bool shows_reasoning, Prompt& prompt) {
  if (shows_reasoning) prompt.text(reply.reasoning.value_or("")).control("</think>");
  prompt.text(reply.content.joined(kGap));
}

}  // namespace

Transcript::Transcript(const Chat& chat, const Dialect& dialect) : chat_(chat), dialect_(dialect) {
  const bool has_system = !chat.messages.empty() && chat.messages.front().role == Role::kSystem;
  if (!has_system && (!chat.tools.empty() || chat.response_format)) {
    messages_.push_back(&empty_system_);
  }
  for (const Message& message : chat.messages) messages_.push_back(&message);
}

void Transcript::write_system(size_t index, Prompt& prompt) const {
  prompt.text(messages_[index]->content.joined(kGap));
  Content functions;
  for (const Tool& tool : index == 0 ? std::span(chat_.tools) : std::span<const Tool>()) {
    functions.parts.push_back(tool.function().dump());
  }
  for (const Tool& tool : messages_[index]->tools)
    functions.parts.push_back(tool.function().dump());
  if (!functions.parts.empty()) {
    prompt.text(kGap).markup(dialect_.tools_head, kControls);
    prompt.text(functions.joined("\n")).text(dialect_.tools_tail);
  }
  if (index == 0 && chat_.response_format) {
    prompt.text(kGap).text(kSchemaHead).text(chat_.response_format->dump());
  }
}

void Transcript::write_reply(const Message& reply, bool shows_reasoning, Prompt& prompt) const {
  write_reasoning_and_content(reply, shows_reasoning, prompt);
  if (!reply.calls.empty()) {
    start_tag(dialect_.calls, prompt.text(kGap)).text(">\n");
    for (const ToolCall& call : reply.calls) write_call(call, prompt);
    closing_tag(dialect_.calls, prompt);
  }
  prompt.control(kEnd);
}

void Transcript::write_call(const ToolCall& call, Prompt& prompt) const {
  start_tag(dialect_.invoke, prompt).text(" name=\"").text(call.name).text("\">\n");
  const JsonValue arguments = dialect_.read_arguments(call.arguments, prompt);
  for (const JsonValue& value : arguments.items) {
    start_tag(dialect_.parameter, prompt).text(" name=\"").text(value.key);
    if (value.is_string()) {
      prompt.text("\" string=\"true\">").text(value.text);
    } else {
      prompt.text("\" string=\"false\">").text(value.dump());
    }
    closing_tag(dialect_.parameter, prompt).text("\n");
  }
  if (arguments.items.empty()) prompt.text("\n");
  closing_tag(dialect_.invoke, prompt).text("\n");
}

void Transcript::finish(bool opened, Prompt& prompt) const {
  if (chat_.partial_reply) {
    write_reasoning_and_content(*chat_.partial_reply, chat_.wants_thinking(), prompt);
  }
  if (opened) return;
  prompt.warn(
      "the prompt opens no reply: in DeepSeek's formats the messages should end with a user's, or "
      "with a result for each call");
}

std::vector<TokenId> Format::stop_tokens(const Tokenizer& tokenizer) const {
  return {tokenizer.control(kEnd)};
}

std::unique_ptr<OutputParser> Format::parser(const Chat& chat, const Tokenizer& tokenizer) const {
  const ReplySyntax syntax{
      .tokens = {{"</think>", Cue::kCloseReasoning}},
      .tags = {.open = {"<", kTag},
               .close = {"</", kTag},
               .elements = {{trimmed(dialect_.calls), Cue::kOpenCalls, Cue::kCloseCalls},
                            {trimmed(dialect_.invoke), Cue::kOpenCall, Cue::kCloseCall},
                            {trimmed(dialect_.parameter), Cue::kOpenValue, Cue::kCloseValue}},
               .tool_attribute = "name",
               .key_attribute = "name",
               .type_attribute = "string",
               .string_type = "true"},
      .newlines_before_calls = kGap.size()};
  return make_parser(syntax, chat, tokenizer, chat.wants_thinking());
}

}  // namespace longskim::dsml
