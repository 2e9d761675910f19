#include "server/dialects/responses_request.h"

#include "server/dialects/chat_builder.h"

namespace longskim {
namespace {

JsonValue input_parts(const RequestField& content) {
  if (content.is(JsonValue::Kind::kString)) return array({text_part(content.text())});
  JsonValue parts = array();
  for (const RequestField& part : content.items()) {
    const std::string_view type =
        part["type"].one_of({"input_text", "output_text", "text", "refusal", "input_image"});
    parts.items.push_back(type == "input_image"
                              ? image_part()
                              : text_part(part[type == "refusal" ? type : "text"].text()));
  }
  return parts;
}

void read_item(const RequestField& item, ChatBuilder& chat) {
  const std::string_view type =
      !item["type"]
          ? "message"
          : item["type"].one_of({"message", "reasoning", "function_call", "function_call_output",
                                 "custom_tool_call", "custom_tool_call_output"});
  if (type == "reasoning") {
    for (const RequestField& part : item["content"].items())
      chat.add_reasoning(part["text"].text());
  } else if (type.ends_with("output")) {
    chat.add_result(item["call_id"].text(), input_parts(item["output"]));
  } else if (type.ends_with("call")) {
    const JsonValue arguments = type == "function_call" ? Out(item["arguments"].text())
                                                        : object({{"input", item["input"].text()}});
    chat.add_call(item["call_id"].text(), item["name"].text(), arguments,
                  item["namespace"].text_or_empty());
  } else if (const auto role = item["role"].one_of({"system", "developer", "user", "assistant"});
             role != "assistant") {
    chat.add(role, input_parts(item["content"]));
  } else {
    for (const JsonValue& part : input_parts(item["content"]).items) chat.add_answer(part);
  }
}

void read_response_tool(const RequestField& tool, const JsonValue& name_space, JsonValue& tools,
                        ResponsesRequest& request) {
  const std::string& type = tool["type"].text();
  if (type == "namespace") {
    const JsonValue space = object(
        {{"name", tool["name"].text()}, {"description", tool["description"].text_or_empty()}});
    for (const RequestField& inner : tool["tools"].items())
      read_response_tool(inner, space, tools, request);
    return;
  }
  if (type != "function" && type != "custom") {
    request.warnings.push_back(
        fmt::format("{}: left out, since this server runs no tools itself", tool.path()));
    return;
  }
  JsonValue& declared = tools.items.emplace_back(function_tool(tool, "parameters"));
  if (type == "custom") {
    request.custom_tools.insert(tool["name"].text());
    JsonValue function = *declared.find("function");
    function.set("parameters",
                 object({{"type", "object"},
                         {"properties", object({{"input", object({{"type", "string"}})}})},
                         {"required", array({"input"})}}));
    declared.set("function", function);
  }
  if (name_space.is_object()) declared.set("namespace", name_space);
}

JsonValue response_format_of(const RequestField& format) {
  if (!format || format["type"].one_of({"text", "json_object", "json_schema"}) != "json_schema")
    return format.copy();
  JsonValue named =
      object({{"name", format["name"].text()}, {"schema", format["schema"].object()}});
  if (format["strict"].flag() == true) named.set("strict", Out(true));
  return object({{"type", "json_schema"}, {"json_schema", named}});
}

}  // namespace

ResponsesRequest read_responses_request(const RequestField& body) {
  for (const char* stateful : {"previous_response_id", "conversation", "background"}) {
    if (body[stateful].copy().is_truthy())
      body[stateful].refuse("none: nothing is stored, so send the whole history as input");
  }
  ChatBuilder chat;
  if (!body["instructions"].text_or_empty().empty())
    chat.add("system", body["instructions"].copy());
  if (const RequestField input = body["input"]; input.is(JsonValue::Kind::kString)) {
    chat.add("user", input.copy());
  } else {
    if (input.items().empty()) input.refuse("a string, or a list of at least one item");
    for (const RequestField& item : input.items()) read_item(item, chat);
  }

  ResponsesRequest request{std::move(chat).finish(body)};
  JsonValue tools = array();
  for (const RequestField& tool : body["tools"].items())
    read_response_tool(tool, {}, tools, request);
  request.chat.set("tools", tools);
  const RequestField choice = body["tool_choice"];
  request.chat.set("tool_choice", choice.is(JsonValue::Kind::kObject)
                                      ? named_tool_choice(choice["name"])
                                      : choice.copy());
  request.chat.set("max_tokens", Out(body["max_output_tokens"].integer(0, INT64_MAX)));
  request.chat.set("reasoning_effort", body["reasoning"]["effort"].copy());
  request.chat.set("response_format", response_format_of(body["text"]["format"]));
  return request;
}

}  // namespace longskim
