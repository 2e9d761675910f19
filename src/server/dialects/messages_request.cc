// Reads a request to Anthropic's Messages API.
#include "server/dialect.h"
#include "server/dialects/chat_builder.h"

namespace longskim {
namespace {

class MessagesReader {
 public:
  JsonValue read(const RequestField& body, std::vector<std::string>& warnings) {
    const JsonValue tools = read_tools(body["tools"], warnings);
    if (const JsonValue system = parts_of(body["system"]); !system.items.empty())
      chat_.add("system", system);
    const std::vector<RequestField> messages = body["messages"].items();
    if (messages.empty()) body["messages"].refuse("a list of at least one message");
    for (const RequestField& message : messages) read_message(message);
    if (chat_.ends_with_assistant() && !chat_.last().find("tool_calls"))
      chat_.last().set("partial", Out(true));

    JsonValue request = std::move(chat_).finish(body);
    request.set("tools", tools);
    request.set("max_tokens", body["max_tokens"].copy());
    for (const RequestField& stop : body["stop_sequences"].items()) stop.text();
    request.set("stop", body["stop_sequences"].copy());
    read_choice(body["tool_choice"], request);
    const RequestField thinking = body["thinking"];
    if (thinking) {
      const bool is_off = thinking["type"].one_of(
                              {"enabled", "adaptive", "between_tools", "disabled"}) == "disabled";
      request.set("thinking", object({{"type", is_off ? "disabled" : "enabled"},
                                      {"budget_tokens", thinking["budget_tokens"].copy()}}));
    }
    request.set("reasoning_effort", body["output_config"]["effort"].copy());
    if (const RequestField format = body["output_config"]["format"]) {
      const JsonValue named = object({{"name", "output"}, {"schema", format["schema"].object()}});
      request.set("response_format", object({{"type", "json_schema"}, {"json_schema", named}}));
    }
    return request;
  }

 private:
  JsonValue read_tools(const RequestField& field, std::vector<std::string>& warnings) {
    JsonValue tools = array();
    for (const RequestField& tool : field.items()) {
      if (!tool["input_schema"] && tool["type"] && tool["type"].text() != "custom") {
        warnings.push_back(
            fmt::format("{}: left out, since this server runs no tools itself", tool.path()));
      } else if (tool["defer_loading"].flag() == true) {
        deferred_[tool["name"].text()] = function_tool(tool, "input_schema");
      } else {
        tools.items.push_back(function_tool(tool, "input_schema"));
      }
    }
    return tools;
  }

  static void read_choice(const RequestField& choice, JsonValue& request) {
    if (!choice) return;
    const std::string_view type = choice["type"].one_of({"auto", "any", "tool", "none"});
    request.set("tool_choice", type == "tool" ? named_tool_choice(choice["name"])
                                              : Out(type == "any" ? "required" : type));
    request.set("parallel_tool_calls", Out(choice["disable_parallel_tool_use"].flag() != true));
  }

  JsonValue part_of(const RequestField& block) {
    const std::string_view type =
        block["type"].one_of({"text", "image", "document", "tool_reference"});
    if (type == "image") return image_part();
    if (type == "text") return text_part(block["text"].text());
    if (type == "document") {
      block["source"]["type"].one_of({"text"});
      return text_part(block["source"]["data"].text());
    }
    const std::string& name = block["tool_name"].text();
    if (auto tool = deferred_.extract(name)) named_.items.push_back(std::move(tool.mapped()));
    return text_part(name + "\n");
  }

  // Claude Code's billing line changes from one request to the next, and would spoil the cache.
  JsonValue parts_of(const RequestField& content) {
    if (content.is(JsonValue::Kind::kString)) return array({text_part(content.text())});
    JsonValue parts = array();
    for (const RequestField& block : content.items()) {
      const bool is_billing =
          content.path() == "system" &&
          block["text"].text_or_empty().starts_with("x-anthropic-billing-header:");
      if (!is_billing) parts.items.push_back(part_of(block));
    }
    return parts;
  }

  void read_assistant(const RequestField& content) {
    if (content.is(JsonValue::Kind::kString)) return chat_.add_answer(text_part(content.text()));
    for (const RequestField& block : content.items()) {
      const std::string_view type =
          block["type"].one_of({"text", "thinking", "redacted_thinking", "tool_use"});
      if (type == "text") chat_.add_answer(text_part(block["text"].text()));
      if (type == "thinking") chat_.add_reasoning(block["thinking"].text());
      if (type == "tool_use")
        chat_.add_call(block["id"].text(), block["name"].text(), block["input"].object());
    }
  }

  void read_message(const RequestField& message) {
    const std::string_view role = message["role"].one_of({"user", "assistant", "system"});
    const RequestField content = message["content"];
    if (!content.is(JsonValue::Kind::kString))
      content.require(JsonValue::Kind::kArray, "a string or a list of blocks");
    if (role == "assistant") return read_assistant(content);
    if (content.is(JsonValue::Kind::kString)) return chat_.add(role, parts_of(content));

    JsonValue parts = array();
    for (const RequestField& block : content.items()) {
      if (block["type"].text() == "tool_result") {
        chat_.add_result(block["tool_use_id"].text(), parts_of(block["content"]));
      } else {
        parts.items.push_back(part_of(block));
      }
    }
    if (!named_.items.empty()) {
      chat_.add("system", Out());
      chat_.last().set("tools", std::exchange(named_, array()));
    }
    if (!parts.items.empty() || content.items().empty()) chat_.add(role, parts);
  }

  ChatBuilder chat_;
  std::map<std::string, JsonValue> deferred_;  // left out of the prompt until a result names them
  JsonValue named_ = array();
};

}  // namespace

JsonValue message_request_as_chat(const JsonValue& body, std::vector<std::string>& warnings) {
  return MessagesReader().read(RequestField(body), warnings);
}

}  // namespace longskim
