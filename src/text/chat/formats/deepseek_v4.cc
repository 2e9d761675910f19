// DeepSeek V4, Flash and Pro. The preview and the dated releases differ only in their efforts.
#include "text/chat/formats/deepseek_v4.h"

#include <fmt/core.h>

#include <map>

#include "text/chat/formats/common.h"
#include "text/chat/formats/family.h"

namespace longskim {
namespace {

// DeepSeek's words, which the model was trained to see. The numbers stand for the names of tags.
constexpr std::string_view kToolsHead = R"(## Tools

You have access to a set of tools to help answer the user's question. You can invoke tools by writing a "<｜DSML｜{0}>" block like the following:

<｜DSML｜{0}>
<｜DSML｜{1} name="$TOOL_NAME">
<｜DSML｜{2} name="$PARAMETER_NAME" string="true|false">$PARAMETER_VALUE</｜DSML｜{2}>
...
</｜DSML｜{1}>
<｜DSML｜{1} name="$TOOL_NAME2">
...
</｜DSML｜{1}>
</｜DSML｜{0}>

String parameters should be specified as is and set `string="true"`. For all other types (numbers, booleans, arrays, objects), pass the value in JSON format and set `string="false"`.

If thinking_mode is enabled (triggered by <think>), you MUST output your complete reasoning inside <think>...</think> BEFORE any tool calls or final response.

Otherwise, output directly after </think> with tool calls or final response.

### Available Tool Schemas

)";
constexpr std::string_view kToolsTail =
    "\n\nYou MUST strictly follow the above defined tool name and parameter schemas to invoke tool "
    "calls.\n";
constexpr std::string_view kAbsoluteMaximum =
    R"(Reasoning Effort: Absolute maximum with no shortcuts permitted.
You MUST be very thorough in your thinking and comprehensively decompose the problem to resolve the root cause, rigorously stress-testing your logic against all potential paths, edge cases, and adversarial scenarios.
Explicitly write out your entire deliberation process, documenting every intermediate step, considered alternative, and rejected hypothesis to ensure absolutely no assumption is left unchecked.

)";
constexpr std::string_view kBeyondMaximum =
    R"(Reasoning Effort: Beyond maximum — exhaustive, relentless, and uncompromising.
You MUST reason with the utmost depth and rigor, leaving absolutely nothing to chance: exhaustively decompose the problem into its most fundamental components, trace every causal chain to its root, and resolve the underlying cause rather than any surface symptom.
Do not stop reasoning until you have independently verified the solution from multiple angles and are certain that no assumption remains unchecked and no error remains undiscovered.

)";

using Messages = std::span<const Message* const>;
using CallOrder = std::map<std::string_view, size_t>;  // of the latest calls, by id

dsml::Dialect with_tool_texts(dsml::Dialect dialect) {
  dialect.tools_head = fmt::format(kToolsHead, dialect.calls, dialect.invoke, dialect.parameter);
  dialect.tools_tail = kToolsTail;
  return dialect;
}

bool is_in_user_turn(const Message* message) {
  return message->role == Role::kUser || message->role == Role::kTool;
}

CallOrder order_of(const std::vector<ToolCall>& calls) {
  CallOrder order;
  for (size_t i = 0; i < calls.size(); ++i) {
    if (!calls[i].id.empty()) order[calls[i].id] = i;
  }
  return order;
}

// Results change places among themselves to follow their calls. An unknown id ranks as the first.
void write_user_turn(Messages turn, const CallOrder& order, Prompt& prompt) {
  std::multimap<size_t, const Message*> results;
  for (const Message* message : turn) {
    if (message->role != Role::kTool) continue;
    const auto call = order.find(message->call_id);
    results.emplace(call == order.end() ? 0 : call->second, message);
  }
  prompt.control(dsml::kUser);
  auto result = results.begin();
  for (const Message* message : turn) {
    if (message != turn.front()) prompt.text(dsml::kGap);
    if (message->role == Role::kUser) {
      prompt.text(message->content.joined(dsml::kGap));
    } else {
      prompt.text("<tool_result>").text((result++)->second->content.joined(dsml::kGap));
      prompt.text("</tool_result>");
    }
  }
}

enum class Revision { kPreview, kDated };

class DeepSeekV4Format : public DeepSeekV4Turns {
 public:
  explicit DeepSeekV4Format(Revision revision)
      : DeepSeekV4Turns({.calls = "tool_calls",
                         .invoke = "invoke",
                         .parameter = "parameter",
                         .read_arguments = [](std::string_view text,
                                              Prompt&) { return argument_object(text); }}),
        revision_(revision) {}

 private:
  void write_preamble(const Chat& chat, bool, Prompt& prompt) const override {
    const Effort effort = chat.effort.value_or(Effort::kLow);
    if (revision_ == Revision::kPreview) {
      if (effort >= Effort::kXHigh) prompt.text(kAbsoluteMaximum);
    } else if (effort >= Effort::kMedium) {
      prompt.text(effort >= Effort::kMax ? kBeyondMaximum : kAbsoluteMaximum);
    }
  }

  std::optional<std::string_view> later_system_marker() const override { return std::nullopt; }
  bool results_are_a_request() const override { return true; }

  Revision revision_;
};

// The -DSpark repositories have the dated config but the preview's efforts, so the vendor's encoder
// decides where the folder has it.
template <Revision Wanted>
bool fits(const ChatClues& clues) {
  if (clues.model_type != "deepseek_v4") return false;
  const std::optional<std::string> encoder = clues.file("encoding/encoding_dsv4.py");
  const bool is_dated = encoder ? encoder->find("Beyond maximum") != std::string::npos
                                : clues.config.has("dspark_block_size");
  return is_dated == (Wanted == Revision::kDated);
}

}  // namespace

DeepSeekV4Turns::DeepSeekV4Turns(dsml::Dialect dialect)
    : Format(with_tool_texts(std::move(dialect))) {}

// The position of the last message that makes the reasoning before it old, or 0.
size_t DeepSeekV4Turns::last_request(const std::vector<const Message*>& messages) const {
  for (size_t i = messages.size(); i-- > 0;) {
    const Role role = messages[i]->role;
    if (role == Role::kUser || (role == Role::kTool && results_are_a_request()) ||
        (role == Role::kSystem && later_system_marker())) {
      return i;
    }
  }
  return 0;
}

Prompt DeepSeekV4Turns::render(const Chat& chat) const {
  const dsml::Transcript transcript(chat, dialect_);
  const std::vector<const Message*>& messages = transcript.messages();
  const bool keeps_all = !chat.all_tools().empty() || chat.keeps_reasoning == true;
  const size_t current = keeps_all ? 0 : last_request(messages);

  Prompt prompt;
  prompt.control(dsml::kStart);
  write_preamble(chat, !messages.empty() && messages.front()->role == Role::kSystem, prompt);
  CallOrder order;
  bool opened = false;
  for (size_t start = 0, end = 1; start < messages.size(); start = end++) {
    const Message& message = *messages[start];
    bool asks = is_in_user_turn(&message);
    if (asks) {
      while (end < messages.size() && is_in_user_turn(messages[end])) ++end;
      write_user_turn(Messages(messages).subspan(start, end - start), order, prompt);
    } else if (message.role == Role::kAssistant) {
      transcript.write_reply(message, chat.wants_thinking() && start >= current, prompt);
      if (!message.calls.empty()) order = order_of(message.calls);
    } else {
      const std::optional<std::string_view> marker = later_system_marker();
      asks = marker && start > 0;
      if (asks) prompt.control(*marker);
      transcript.write_system(start, prompt);
    }
    opened = asks && (end == messages.size() || messages[end]->role == Role::kAssistant);
    if (opened) {
      dsml::open_reply(chat.wants_thinking() && end > current, prompt.control(dsml::kAssistant));
    }
  }
  transcript.finish(opened, prompt);
  return prompt;
}

const ChatFamily kDeepSeekV4PreviewChat = {"deepseek-v4-preview", fits<Revision::kPreview>,
                                           make_format<DeepSeekV4Format, Revision::kPreview>};
const ChatFamily kDeepSeekV4Chat = {"deepseek-v4", fits<Revision::kDated>,
                                    make_format<DeepSeekV4Format, Revision::kDated>};

}  // namespace longskim
