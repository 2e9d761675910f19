// Moonshot's Kimi K3 and K3.1, whose turns are trees of tags (XTML). The vendor tokenises each
// name, attribute part and body by itself, so they are all pieces here.
#include <map>

#include "base/error.h"
#include "text/chat/formats/common.h"
#include "text/chat/formats/family.h"
#include "text/chat/trim.h"

namespace longskim {
namespace {
namespace kimi_k3 {

constexpr std::string_view kOpen = "<|open|>";
constexpr std::string_view kClose = "<|close|>";
constexpr std::string_view kTagEnd = "<|sep|>";
constexpr std::string_view kMessageEnd = "<|end_of_msg|>";

// Moonshot's words, which the model was trained to see.
constexpr std::string_view kTools =
    "# Tools\nHere are the available tools, described in JSONSchema.\n\n```json\n{}\n```";
constexpr std::string_view kMoreTools =
    "## New Tools Available\nThe system dynamically extends the toolset via lazy-loading.\n"
    "You have access to all existing and extended tools.\n"
    "Here are the specs for the extended tools.\n\n```json\n{}\n```";
constexpr std::string_view kEffort =
    "`thinking_effort` guides on how much to think in your thinking channel (not including the "
    "response channel), supported values include `low`, `medium`, `high`, and `max`.\n"
    "Now the system is invoked with `thinking_effort={}`.";
constexpr std::string_view kMustCall =
    "The system is invoked with `tool_choice=required`.\nYou MUST call tools in the next message.";
constexpr std::string_view kMustNotCall =
    "The system is invoked with `tool_choice=none`.\n"
    "You MUST NOT call any tools in the next message.";
constexpr std::string_view kJsonOnly =
    "The system is invoked with `response_format={}`.\nYour response must be raw JSON data without "
    "markdown code blocks (```json) or any additional formatting.";
constexpr std::string_view kSchema =
    "\nThe JSON data must match the following schema:\n```json\n{}\n```";

std::string escaped(std::string_view value) {
  std::string text;
  for (const char c : value) text += c == '&' ? "&amp;" : c == '"' ? "&quot;" : std::string(1, c);
  return text;
}

std::string_view type_name(JsonValue::Kind kind) {
  constexpr std::string_view kNames[] = {"null",   "boolean", "number", "number",
                                         "string", "array",   "object"};
  return kNames[static_cast<size_t>(kind)];
}

std::string declarations(const std::vector<Tool>& tools) {
  std::vector<const Tool*> listed;
  listed.reserve(tools.size());
  for (const Tool& tool : tools) listed.push_back(&tool);
  return compact_declarations(listed);
}

class Writer {
 public:
  Prompt write(const Chat& chat) {
    warn_of_constant_thinking(chat, "Kimi K3", prompt_);
    if (!chat.tools.empty())
      instruct("tool-declare", fmt::format(kTools, declarations(chat.tools)));
    const Effort effort = nearest_level(chat.effort.value_or(Effort::kMax));
    instruct("thinking-effort", fmt::format(kEffort, effort_name(effort)));
    for (size_t i = 0; i < chat.messages.size(); ++i) {
      if (chat.messages[i].role != Role::kTool) {
        write_message(chat.messages[i], i);
      } else if (!follows_result(chat.messages, i)) {
        write_results(chat.messages, i);
      }
    }
    if (chat.tool_choice == ToolChoice::kRequired) instruct("tool-choice", kMustCall);
    if (chat.tool_choice == ToolChoice::kNone) instruct("tool-choice", kMustNotCall);
    if (chat.response_format) write_response_format(*chat.response_format);
    if (chat.partial_reply) {
      open_message(*chat.partial_reply);
      write_up_to_answer(*chat.partial_reply);
    } else {
      open_message({Role::kAssistant});
      open("think");
    }
    return std::move(prompt_);
  }

 private:
  using Attributes = std::vector<std::pair<std::string_view, std::string_view>>;

  void open(std::string_view tag, const Attributes& attributes = {}) {
    prompt_.control(kOpen).piece(tag);
    for (const auto& [name, value] : attributes) {
      prompt_.piece(" ").text(name).piece("=\"").piece(escaped(value)).piece("\"");
    }
    prompt_.control(kTagEnd);
  }

  void close(std::string_view tag) { prompt_.control(kClose).piece(tag).control(kTagEnd); }

  void element(std::string_view tag, const Attributes& attributes, std::string_view body) {
    open(tag, attributes);
    prompt_.piece(body);
    close(tag);
  }

  void open_message(const Message& message) {
    Attributes attributes = {{"role", role_name(message.role)}};
    if (!message.name.empty()) attributes.emplace_back("name", message.name);
    open("message", attributes);
  }

  void close_message() {
    close("message");
    prompt_.control(kMessageEnd);
  }

  void instruct(std::string_view type, std::string_view body) {
    open("message", {{"role", "system"}, {"type", type}});
    prompt_.piece(body);
    close_message();
  }

  void write_content(const Content& content) {
    for (const std::string& part : content.parts) prompt_.piece(part);
  }

  void write_response_format(const JsonValue& format) {
    const std::string& type = format.find("type")->text;
    std::string body = fmt::format(kJsonOnly, type);
    if (type == "json_schema") {
      body +=
          fmt::format(kSchema, format.find("json_schema")->find("schema")->sorted().dump_compact());
    }
    instruct("response-format", body);
  }

  void write_message(const Message& message, size_t index) {
    if (!message.tools.empty()) {
      if (!message.content.joined().empty()) {
        throw BadInput(
            "messages[{}].content: found text beside tools, which Kimi K3 would not see. Move it "
            "to a system message of its own.",
            index);
      }
      return instruct("tool-declare", fmt::format(kMoreTools, declarations(message.tools)));
    }
    open_message(message);
    if (message.role == Role::kAssistant) {
      write_up_to_answer(message);
      close("response");
      write_calls(message.calls);
    } else {
      write_content(message.content);
    }
    close_message();
  }

  void write_up_to_answer(const Message& reply) {
    const std::string reasoning = reply.reasoning.value_or("");
    element("think", {}, trimmed(reasoning).empty() ? "" : reasoning);
    open("response");
    write_content(reply.content);
  }

  void write_calls(const std::vector<ToolCall>& calls) {
    calls_ = calls;
    places_.clear();
    results_ = 0;
    if (calls.empty()) return;
    open("tools");
    for (size_t i = 0; i < calls.size(); ++i) {
      if (!calls[i].id.empty()) places_.emplace(calls[i].id, i);
      open("call", {{"tool", calls[i].name}, {"index", std::to_string(i + 1)}});
      write_arguments(calls[i].arguments);
      close("call");
    }
    close("tools");
  }

  // Values keep the client's spelling, so that a call comes back as the model wrote it.
  void write_arguments(const std::string& arguments) {
    if (const auto members = written_members(arguments)) {
      for (const auto& [value, written] : *members) {
        element("argument", {{"key", value.key}, {"type", type_name(value.kind)}},
                value.is_string() ? value.text : written);
      }
    } else if (!arguments.empty()) {
      element("json", {{"type", "object"}}, arguments);
    }
  }

  // The run of results from `first`. If every id is known, they take their calls' order and names.
  void write_results(const std::vector<Message>& messages, size_t first) {
    size_t end = first + 1;
    while (precedes_result(messages, end - 1)) ++end;
    std::multimap<size_t, const Message*> by_call;
    for (size_t i = first; i < end; ++i) {
      const auto place = places_.find(messages[i].call_id);
      if (place != places_.end()) by_call.emplace(place->second, &messages[i]);
    }
    if (by_call.size() == end - first) {
      for (const auto& [place, result] : by_call) write_result(*result, calls_[place].name);
      return;
    }
    for (size_t i = first; i < end; ++i) {
      const Message& result = messages[i];
      if (result.name.empty() && results_ >= calls_.size()) {
        throw BadInput(
            "messages[{}]: found a tool result whose tool is unknown. Give each result the "
            "tool_call_id of a call in the assistant message before it, or a name.",
            i);
      }
      write_result(result, result.name.empty() ? calls_[results_].name : result.name);
    }
  }

  void write_result(const Message& result, std::string_view tool) {
    open("message", {{"role", "tool"}, {"tool", tool}, {"index", std::to_string(++results_)}});
    write_content(result.content);
    close_message();
  }

  Prompt prompt_;
  std::span<const ToolCall> calls_;            // of the latest reply
  std::map<std::string_view, size_t> places_;  // in `calls_`, by id
  size_t results_ = 0;                         // since that reply
};

class KimiK3Format : public ChatFormat {
 public:
  Prompt render(const Chat& chat) const override { return Writer().write(chat); }

  std::vector<TokenId> stop_tokens(const Tokenizer& tokenizer) const override {
    return {tokenizer.control(kMessageEnd), tokenizer.control("[EOS]")};
  }

  std::unique_ptr<OutputParser> parser(const Chat& chat,
                                       const Tokenizer& tokenizer) const override {
    const ReplySyntax syntax{
        .tags = {.open = {.control = kOpen},
                 .close = {.control = kClose},
                 .end = kTagEnd,
                 .elements = {{"think", Cue::kOpenReasoning, Cue::kCloseReasoning},
                              {"response", Cue::kOpenAnswer, Cue::kCloseAnswer},
                              {"tools", Cue::kOpenCalls, Cue::kCloseCalls},
                              {"call", Cue::kOpenCall, Cue::kCloseCall},
                              {"argument", Cue::kOpenValue, Cue::kCloseValue},
                              {"json", Cue::kOpenJson, Cue::kCloseValue},
                              {"message", Cue::kUnknown, Cue::kCloseCalls}},
                 .tool_attribute = "tool",
                 .key_attribute = "key",
                 .type_attribute = "type",
                 .string_type = "string",
                 .escapes_attributes = true}};
    return make_parser(syntax, chat, tokenizer, /*thinks=*/true);
  }
};

bool fits(const ChatClues& clues) {
  return clues.model_type == "kimi_k3" || clues.model_type == "kimi_k31";
}

}  // namespace kimi_k3
}  // namespace

const ChatFamily kKimiK3Chat = {"kimi-k3", kimi_k3::fits, make_format<kimi_k3::KimiK3Format>};

}  // namespace longskim
