#include "text/chat/request.h"

#include <algorithm>
#include <cstdlib>
#include <set>

#include "text/chat/request_field.h"

namespace longskim {
namespace {

using Field = RequestField;
using Kind = JsonValue::Kind;

constexpr std::string_view kImageNote = "[An image was left out here, since you read only text.]";

const std::string& read_name(const Field& name) {
  if (name.text().empty()) name.refuse("a name");
  return name.text();
}

// A tool or a call may have a namespace, as a name or as {"name", "description"}.
Field namespace_of(const Field& item) {
  return item["namespace"].or_else(item["function"]["namespace"]);
}

std::string namespace_name(const Field& item) {
  const Field space = namespace_of(item);
  return space.is(Kind::kObject) ? read_name(space["name"]) : space.text_or_empty();
}

// DeepSeek's way to show the model a namespace, which serves every format.
std::string qualified_name(const Field& item) {
  if (item["type"]) item["type"].one_of({"function"});
  const std::string& name = read_name(item["function"]["name"]);
  const std::string prefix = namespace_name(item) + "::";
  return prefix == "::" || name.starts_with(prefix) ? name : prefix + name;
}

Tool read_tool(const Field& item) {
  Tool tool{.name = qualified_name(item),
            .declaration = item.object(),
            .name_space = namespace_name(item)};
  const Field function = item["function"];
  const std::string description = function["description"].text_or_empty();
  if (function["parameters"]) function["parameters"].require(Kind::kObject, "a JSON schema object");
  if (tool.name_space.empty()) return tool;

  JsonValue flat = function.object();
  flat.erase("namespace");
  flat.set("name", JsonValue::string(tool.name));
  const Field space = namespace_of(item);
  const std::string about = space.is(Kind::kObject) ? space["description"].text_or_empty() : "";
  if (!about.empty()) flat.set("description", JsonValue::string(about + "\n" + description));
  tool.declaration.erase("namespace");
  tool.declaration.set("function", std::move(flat));
  return tool;
}

ToolCall read_call(const Field& item) {
  ToolCall call{.id = item["id"].text_or_empty(), .name = qualified_name(item), .arguments = "{}"};
  const Field arguments = item["function"]["arguments"];
  if (arguments.is(Kind::kObject)) {
    call.arguments = arguments.object().dump();
  } else if (arguments) {
    call.arguments = arguments.require(Kind::kString, "a JSON object, or one in a string").text;
  }
  return call;
}

void read_effort(const Field& effort, Chat& chat) {
  constexpr std::string_view kExpected =
      "none, minimal, low, medium, high, xhigh, max, ultra or a whole number from 1 to 100";
  if (effort.is(Kind::kString)) {
    try {
      chat.effort = parse_effort(effort.text());
    } catch (const BadInput&) {
      effort.refuse(kExpected);
    }
  } else if (effort) {
    const std::string& digits = effort.require(Kind::kInteger, kExpected).text;
    const int64_t percent = std::strtoll(digits.c_str(), nullptr, 10);
    if (percent < 1 || percent > 100) effort.refuse(kExpected);
    chat.effort_percent = percent;
    // The nearest name on the scale of DeepSeek, whose low, high and max are 50, 75 and 100.
    chat.effort = percent < 63 ? Effort::kLow : percent < 88 ? Effort::kHigh : Effort::kMax;
  }
}

// Where two fields set one thing, the vendors' own wins over vLLM's chat_template_kwargs.
void read_thinking(const Field& request, Chat& chat) {
  const Field thinking = request["thinking"];
  const Field extra = request["chat_template_kwargs"];
  read_effort(thinking["effort"]
                  .or_else(request["reasoning_effort"])
                  .or_else(extra["thinking_effort"])
                  .or_else(extra["reasoning_effort"]),
              chat);
  std::optional<bool> thinks = extra["thinking"].or_else(extra["enable_thinking"]).flag();
  if (thinking["type"]) {
    thinks = thinking["type"].one_of({"enabled", "adaptive", "disabled"}) != "disabled";
  }
  if (thinks == false) chat.effort = Effort::kNone;

  chat.keeps_reasoning = extra["preserve_thinking"].flag();
  const Field clear =
      thinking["clear_thinking"].or_else(extra["clear_thinking"]).or_else(extra["drop_thinking"]);
  if (clear) chat.keeps_reasoning = clear.flag() == false;
  if (thinking["keep"]) chat.keeps_reasoning = thinking["keep"].one_of({"all"}) == "all";
}

void read_tool_choice(const Field& choice, Chat& chat) {
  const std::vector<const Tool*> tools = chat.all_tools();
  if (choice.is(Kind::kObject)) {
    chat.tool_choice = ToolChoice::kNamed;
    chat.chosen_tool = qualified_name(choice);
    if (std::ranges::count(tools, chat.chosen_tool, &Tool::name) == 0) {
      choice["function"]["name"].refuse("the name of one of the request's tools");
    }
  } else if (choice) {
    const std::string_view name = choice.one_of({"auto", "none", "required"});
    if (name == "none") chat.tool_choice = ToolChoice::kNone;
    if (name == "required") chat.tool_choice = ToolChoice::kRequired;
    if (name == "required" && tools.empty()) choice.refuse("tools to go with it");
  }
}

std::optional<JsonValue> read_response_format(const Field& format) {
  if (!format) return std::nullopt;
  const std::string_view type = format["type"].one_of({"text", "json_object", "json_schema"});
  if (type == "text") return std::nullopt;
  if (type == "json_schema") {
    read_name(format["json_schema"]["name"]);
    format["json_schema"]["schema"].require(Kind::kObject, "a JSON schema object");
  }
  return format.object();
}

class RequestReader {
 public:
  ChatRequest read(const Field& request) {
    request.require(Kind::kObject, "an object with a list of messages");
    for (const char* replaced : {"functions", "function_call"}) {
      if (request[replaced]) request[replaced].refuse("tools and tool_choice in its place");
    }
    for (const Field& item : request["tools"].items()) {
      tool_names_.insert(chat_.tools.emplace_back(read_tool(item)).name);
    }
    const std::vector<Field> messages = request["messages"].items();
    if (messages.empty()) request["messages"].refuse("a list of at least one message");
    for (const Field& item : messages) chat_.messages.push_back(read_message(item));
    read_partial_reply(request, messages);
    read_thinking(request, chat_);
    read_tool_choice(request["tool_choice"], chat_);
    chat_.response_format = read_response_format(request["response_format"]);

    ChatRequest result{std::move(chat_)};
    if (images_ > 0) {
      result.warnings.push_back(fmt::format(
          "{}: images are not read, so the model sees a note in place of each ({} in all)",
          first_image_, images_));
    }
    return result;
  }

 private:
  std::string read_part(const Field& part) {
    if (part.is(Kind::kString)) return part.text();
    const std::string_view type = part["type"].one_of({"text", "refusal", "image_url", "image"});
    if (!type.starts_with("image")) return part[type].text();
    if (images_++ == 0) first_image_ = part.path();
    return std::string(kImageNote);
  }

  Content read_content(const Field& field) {
    if (field.is(Kind::kString)) return field.text();
    if (field) field.require(Kind::kArray, "a string or a list of parts");
    Content content;
    for (const Field& part : field.items()) content.parts.push_back(read_part(part));
    return content;
  }

  Message read_message(const Field& item) {
    item.require(Kind::kObject, "a message with a role and content");
    const std::string_view role =
        item["role"].one_of({"system", "developer", "user", "assistant", "tool"});
    Message message{.role = role == "developer" ? Role::kSystem : parse_role(role),
                    .content = read_content(item["content"]),
                    .name = item["name"].text_or_empty()};
    if (message.role == Role::kTool) message.call_id = item["tool_call_id"].text();
    if (item["function_call"]) item["function_call"].refuse("tool_calls in its place");

    for (const char* key : {"reasoning_content", "reasoning"}) {
      if (item[key] && message.reasoning.value_or("").empty()) message.reasoning = item[key].text();
    }
    for (const Field& call : item["tool_calls"].items()) {
      if (message.role != Role::kAssistant) item["role"].refuse("\"assistant\" with tool_calls");
      message.calls.push_back(read_call(call));
    }
    for (const Field& tool : item["tools"].items()) {
      if (message.role != Role::kSystem) item["role"].refuse("\"system\" with tools");
      if (!tool_names_.insert(message.tools.emplace_back(read_tool(tool)).name).second) {
        tool["function"]["name"].refuse("a name that no earlier tool has");
      }
    }
    return message;
  }

  void read_partial_reply(const Field& request, const std::vector<Field>& messages) {
    bool continues = request["continue_final_message"].flag().value_or(false);
    for (const Field& item : messages) {
      const Field mark = item["partial"].or_else(item["prefix"]);
      if (mark.flag() != true) continue;
      if (&item != &messages.back()) mark.refuse("it on the last message only");
      continues = true;
    }
    if (const Field opens = request["add_generation_prompt"]; opens.flag() == false && !continues) {
      opens.refuse("true, or continue_final_message with it");
    }
    if (!continues) return;
    if (chat_.messages.back().role != Role::kAssistant) {
      messages.back()["role"].refuse("\"assistant\" for a message that is to be continued");
    }
    if (!chat_.messages.back().calls.empty()) {
      messages.back()["tool_calls"].refuse("none in a message that is to be continued");
    }
    chat_.partial_reply = std::move(chat_.messages.back());
    chat_.messages.pop_back();
  }

  Chat chat_;
  std::set<std::string> tool_names_;
  std::string first_image_;
  int64_t images_ = 0;
};

}  // namespace

ChatRequest read_chat_request(const JsonValue& request) {
  return RequestReader().read(Field(request));
}

}  // namespace longskim
