// A conversation and its settings, in no model's format and no API's.
#pragma once

#include <concepts>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "text/chat/json_value.h"

namespace longskim {

enum class Role { kSystem, kUser, kAssistant, kTool };

// "system", "user", "assistant" or "tool". Any other name throws BadInput.
Role parse_role(std::string_view name);
std::string_view role_name(Role role);

// A message's text, in the parts that it was sent in: each vendor joins them in its own way.
struct Content {
  Content() = default;
  template <std::convertible_to<std::string> Text>
  Content(Text text) : parts{std::string(std::move(text))} {}

  std::string joined(std::string_view separator = "") const;

  std::vector<std::string> parts;
};

struct Tool {
  // {"name", "description", "parameters"}, and whatever else the client put there.
  const JsonValue& function() const { return *declaration.find("function"); }

  std::string name;        // as the model sees it: "NAMESPACE::NAME" if there is a namespace
  JsonValue declaration;   // {"type": "function", "function": {...}}
  std::string name_space;  // usually empty
};

struct ToolCall {
  std::string id;
  std::string name;       // as the model sees it
  std::string arguments;  // a JSON object, unless the model wrote something else
};

struct Message {
  Role role;
  Content content;
  std::optional<std::string> reasoning;  // an assistant's; the format decides if it is seen again
  std::vector<ToolCall> calls;           // an assistant's
  std::string call_id;                   // the call that a tool's result answers
  std::string name;                      // of the speaker or the tool; may be empty
  std::vector<Tool> tools;               // those that a system message adds
};

// Every name that clients send. kNone switches thinking off.
enum class Effort { kNone, kMinimal, kLow, kMedium, kHigh, kXHigh, kMax, kUltra };

// Throws BadInput, listing the names.
Effort parse_effort(std::string_view name);
std::string_view effort_name(Effort effort);

// kLow, kHigh or kMax, which are the levels that vendors train.
Effort nearest_level(Effort effort);

enum class ToolChoice { kAuto, kNone, kRequired, kNamed };

struct Chat {
  bool wants_thinking() const { return effort != Effort::kNone; }

  // The request's own, and then those of its messages.
  std::vector<const Tool*> all_tools() const;

  // Whether any tool is declared, called or answers.
  bool involves_tools() const;

  std::vector<Message> messages;
  std::optional<Effort> effort;         // absent: the model's default, which is to think if it can
  std::optional<int> effort_percent;    // 1 to 100, where the client was more exact than `effort`
  std::optional<bool> keeps_reasoning;  // of earlier turns; absent: as the vendor does by default
  std::vector<Tool> tools;
  ToolChoice tool_choice = ToolChoice::kAuto;
  std::string chosen_tool;                   // for kNamed
  std::optional<JsonValue> response_format;  // of type json_object or json_schema, as sent
  std::optional<Message> partial_reply;      // the start of the answer, for the model to continue
};

}  // namespace longskim
