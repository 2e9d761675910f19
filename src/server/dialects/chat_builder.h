// Builds the chat-completions request that another dialect's request stands for.
#pragma once

#include <algorithm>

#include "server/json_out.h"
#include "text/chat/request_field.h"

namespace longskim {

inline JsonValue text_part(const std::string& text) {
  return object({{"type", "text"}, {"text", text}});
}
inline JsonValue image_part() { return object({{"type", "image"}}); }

// `schema` is what the dialect calls the parameters.
inline JsonValue function_tool(const RequestField& tool, const char* schema) {
  JsonValue function = object({{"name", tool["name"].text()}});
  if (tool["description"]) function.set("description", Out(tool["description"].text()));
  if (tool[schema]) function.set("parameters", tool[schema].object());
  if (tool["strict"].flag() == true) function.set("strict", Out(true));
  return object({{"type", "function"}, {"function", function}});
}

inline JsonValue named_tool_choice(const RequestField& name) {
  return object({{"type", "function"}, {"function", object({{"name", name.text()}})}});
}

class ChatBuilder {
 public:
  void add(std::string_view role, const JsonValue& content) {
    messages_.items.push_back(object({{"role", role}, {"content", content}}));
  }
  void add_result(const std::string& call_id, const JsonValue& content) {
    add("tool", content);
    last().set("tool_call_id", Out(call_id));
  }

  // These three go to the last message if that is the assistant's, and otherwise start one.
  void add_reasoning(const std::string& text) {
    const JsonValue* earlier = turn().find("reasoning_content");
    if (!text.empty()) turn().set("reasoning_content", Out((earlier ? earlier->text : "") + text));
  }
  void add_answer(const JsonValue& part) { append("content", part); }
  void add_call(const std::string& id, const std::string& name, const JsonValue& arguments,
                const std::string& name_space = "") {
    JsonValue call =
        object({{"id", id}, {"function", object({{"name", name}, {"arguments", arguments}})}});
    if (!name_space.empty()) call.set("namespace", Out(name_space));
    append("tool_calls", call);
  }

  bool ends_with_assistant() {
    return !messages_.items.empty() && last().find("role")->text == "assistant";
  }
  JsonValue& last() { return messages_.items.back(); }

  // With the fields that are spelled alike in every dialect.
  JsonValue finish(const RequestField& body) && {
    JsonValue chat = object({});
    chat.set("messages", std::move(messages_));
    for (const char* same : {"temperature", "top_p", "top_k", "seed", "cache_salt",
                             "parallel_tool_calls", "thinking_token_budget"}) {
      chat.set(same, body[same].copy());
    }
    return chat;
  }

 private:
  JsonValue& turn() {
    if (!ends_with_assistant()) add("assistant", array());
    return last();
  }

  void append(std::string_view key, const JsonValue& item) {
    JsonValue& message = turn();
    if (!message.find(key)) message.set(key, array());
    std::ranges::find(message.items, key, &JsonValue::key)->items.push_back(item);
  }

  JsonValue messages_ = array();
};

}  // namespace longskim
