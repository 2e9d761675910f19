#include "text/chat/parser/call_reader.h"

#include <fmt/core.h>

#include <algorithm>
#include <utility>

#include "text/chat/trim.h"

namespace longskim {
namespace {

using Kind = JsonValue::Kind;

constexpr unsigned bit(Kind kind) { return 1U << static_cast<unsigned>(kind); }

unsigned named_types(const JsonValue& type) {
  constexpr std::pair<std::string_view, unsigned> kTypes[] = {
      {"null", bit(Kind::kNull)},       {"boolean", bit(Kind::kBoolean)},
      {"integer", bit(Kind::kInteger)}, {"number", bit(Kind::kInteger) | bit(Kind::kFloat)},
      {"string", bit(Kind::kString)},   {"array", bit(Kind::kArray)},
      {"object", bit(Kind::kObject)}};
  unsigned types = 0;
  for (const JsonValue& item : type.items) types |= named_types(item);
  for (const auto& [name, bits] : kTypes) types |= type.text == name ? bits : 0;
  return types;
}

// The kinds of value that a schema allows, one bit each, or 0 if it does not say. References are
// followed only into `definitions`, and only once, so that they cannot loop.
unsigned allowed_types(const JsonValue& schema, const JsonValue* definitions) {
  if (const JsonValue* type = schema.find("type")) return named_types(*type);
  unsigned types = 0;
  for (const JsonValue& rule : schema.items) {
    if (rule.key == "const") types |= bit(rule.kind);
    for (const JsonValue& item : rule.items) {
      if (rule.key == "enum") types |= bit(item.kind);
      if (rule.key == "anyOf" || rule.key == "oneOf") types |= allowed_types(item, definitions);
    }
    if (rule.key == "$ref" && definitions) {
      const JsonValue* target = definitions->find(rule.text.substr(rule.text.rfind('/') + 1));
      if (target) types |= allowed_types(*target, nullptr);
    }
  }
  return types;
}

unsigned argument_types(const Tool* tool, std::string_view key) {
  const JsonValue* parameters = tool ? tool->function().find("parameters") : nullptr;
  const JsonValue* properties = parameters ? parameters->find("properties") : nullptr;
  const JsonValue* schema = properties ? properties->find(key) : nullptr;
  return schema ? allowed_types(*schema, parameters->find("$defs")) : 0;
}

constexpr std::string_view kNoObject = "has arguments that are not a JSON object";

bool is_json_object(std::string_view text) {
  const std::optional<JsonValue> value = JsonValue::try_parse(text);
  return value && value->is_object();
}

std::string_view name_in_id(std::string_view id) {
  constexpr std::string_view kPrefix = "functions.";
  if (id.starts_with(kPrefix)) id.remove_prefix(kPrefix.size());
  const size_t last = id.find_last_not_of("0123456789");
  return last != std::string_view::npos && id[last] == ':' ? id.substr(0, last) : id;
}

}  // namespace

CallReader::CallReader(CallStyle style, const Chat& chat) : style_(style) {
  for (const Tool* tool : chat.all_tools()) tools_.push_back(*tool);
}

void CallReader::open(const Marker& marker, ReplyDelta& delta) {
  part_ = Part::kHead;
  held_ = marker.name;
  key_.reset();
  has_members_ = has_json_ = false;
  if (style_ == CallStyle::kTagged) end_part(delta);
}

void CallReader::take(std::string_view text, ReplyDelta& delta) {
  if (part_ == Part::kString) {
    write(json_escaped(text), delta);
  } else if (part_ == Part::kJson) {
    has_json_ = true;
    held_ += text;
    write(text, delta);
  } else if (part_ == Part::kGap) {
    if (!trimmed(text).empty()) fail("has text outside its arguments", delta);
  } else if (part_ != Part::kBroken) {
    held_ += text;
  }
}

void CallReader::take(const Marker& marker, ReplyDelta& delta) {
  if (marker.cue == Cue::kUnknown) return fail("has a malformed marker", delta);
  end_part(delta);
  if (part_ == Part::kBroken || marker.cue == Cue::kCloseKey || marker.cue == Cue::kCloseValue) {
    return;
  }
  if (has_json_ || (marker.cue == Cue::kOpenJson && has_members_)) {
    fail("has its arguments in two forms", delta);
  } else if (marker.cue == Cue::kOpenValue) {
    open_value(marker, delta);
  } else if (key_) {
    fail("has a key without a value", delta);
  } else {
    part_ = marker.cue == Cue::kOpenKey ? Part::kKey : Part::kJson;
  }
}

void CallReader::close(ReplyDelta& delta) {
  end_part(delta);
  if (key_) fail("has a key without a value", delta);
  if (part_ != Part::kBroken && !has_json_) write(has_members_ ? "}" : "{}", delta);
  part_ = Part::kNone;
}

void CallReader::cut_off(ReplyDelta& delta) {
  // An envelope shows by itself that it is whole.
  const bool is_json = style_ == CallStyle::kEnvelope || style_ == CallStyle::kEnvelopeList;
  if (is_json && JsonValue::try_parse(held_)) return close(delta);
  fail("was cut off", delta);
  part_ = Part::kNone;
}

void CallReader::announce(std::string_view name, std::string_view id, ReplyDelta& delta) {
  if (name.empty()) return fail("names no tool", delta);
  const auto declared = std::ranges::find(tools_, name, &Tool::name);
  tool_ = declared == tools_.end() ? nullptr : &*declared;
  const std::string space = tool_ ? tool_->name_space : "";
  if (!space.empty()) name.remove_prefix(space.size() + 2);
  delta.calls.push_back({calls_++, std::string(name), space, std::string(id)});
}

void CallReader::write(std::string_view arguments, ReplyDelta& delta) {
  if (delta.calls.empty()) delta.calls.push_back({calls_ - 1});
  delta.calls.back().arguments += arguments;
}

void CallReader::fail(std::string_view problem, ReplyDelta& delta) {
  if (std::exchange(part_, Part::kBroken) == Part::kBroken || !delta.fault.empty()) return;
  delta.fault = fmt::format("the model wrote a tool call that {}", problem);
}

void CallReader::open_value(const Marker& marker, ReplyDelta& delta) {
  if (style_ == CallStyle::kTagged) key_ = marker.name;
  if (!key_) return fail("has a value without a key", delta);
  types_.reset();
  if (!marker.is_string.has_value()) types_ = argument_types(tool_, *key_);
  const bool is_string = marker.is_string.value_or(types_ == bit(Kind::kString));
  write(
      fmt::format("{}{}: {}", has_members_ ? ", " : "{", json_quoted(*key_), is_string ? "\"" : ""),
      delta);
  has_members_ = true;
  key_.reset();
  part_ = is_string ? Part::kString : Part::kValue;
}

void CallReader::end_part(ReplyDelta& delta) {
  if (part_ == Part::kBroken) return;
  const Part ended = std::exchange(part_, Part::kGap);
  if (ended == Part::kHead) end_head(delta);
  if (ended == Part::kKey) key_ = held_;
  if (ended == Part::kString) write("\"", delta);
  if (ended == Part::kValue) write(held_value(), delta);
  if (ended == Part::kJson && has_json_ && !is_json_object(held_)) fail(kNoObject, delta);
  held_.clear();
}

void CallReader::end_head(ReplyDelta& delta) {
  if (style_ == CallStyle::kEnvelope) return read_envelope(held_, delta);
  if (style_ == CallStyle::kEnvelopeList) return read_envelope_list(delta);
  const std::string_view head = trimmed(held_);
  if (style_ == CallStyle::kIdFirst) return announce(name_in_id(head), head, delta);
  announce(head, "", delta);
}

void CallReader::read_envelope(std::string_view text, ReplyDelta& delta) {
  const auto members = written_members(text);
  if (!members) return fail("is not a JSON object", delta);
  std::string_view name;
  std::string_view arguments;
  for (const auto& [value, written] : *members) {
    if (value.key == "name" && value.is_string()) name = value.text;
    if (value.key == "arguments" && value.kind != Kind::kNull) {
      arguments = value.is_string() ? value.text : written;
    }
  }
  announce(name, "", delta);
  has_json_ = !arguments.empty();
  if (has_json_ && !is_json_object(arguments)) fail(kNoObject, delta);
  if (part_ != Part::kBroken) write(arguments, delta);
}

void CallReader::read_envelope_list(ReplyDelta& delta) {
  const std::optional<JsonValue> list = JsonValue::try_parse(held_);
  if (!list || !list->is_array()) return fail("is not a JSON list", delta);
  for (const JsonValue& envelope : list->items) {
    read_envelope(envelope.dump(), delta);
    if (part_ == Part::kBroken) return;
    if (!has_json_) write("{}", delta);
  }
  has_json_ = true;  // so that nothing is added, even to an empty list
}

// What is not JSON becomes a string, so that the arguments are valid whatever the model wrote.
std::string CallReader::held_value() const {
  const std::optional<JsonValue> value = JsonValue::try_parse(held_);
  bool is_json = value.has_value();
  if (value && types_) {
    // Strings are written bare, so quotes around one are part of it.
    const bool may_be_string = (*types_ & bit(Kind::kString)) != 0;
    is_json = !value->is_string() && (!may_be_string || (*types_ & bit(value->kind)) != 0);
  }
  return is_json ? held_ : json_quoted(held_);
}

}  // namespace longskim
