#include "text/chat/json_value.h"

#include <fmt/core.h>

#include <algorithm>
#include <map>

#include "text/chat/trim.h"

namespace longskim {
namespace {

void write(const JsonValue& value, std::string_view space, std::string& out) {
  if (!value.is_array() && !value.is_object()) {
    out += value.is_string() ? json_quoted(value.text) : value.text;
    return;
  }
  out += value.is_array() ? '[' : '{';
  for (const JsonValue& item : value.items) {
    if (&item != &value.items.front()) out.append(",").append(space);
    if (value.is_object()) out.append(json_quoted(item.key)).append(":").append(space);
    write(item, space, out);
  }
  out += value.is_array() ? ']' : '}';
}

void sort_keys(JsonValue& value) {
  if (value.is_object()) std::ranges::sort(value.items, {}, &JsonValue::key);
  for (JsonValue& item : value.items) sort_keys(item);
}

// Cuts the text of a valid object into key, value, key, value and so on.
std::vector<std::string_view> split_object(std::string_view json) {
  std::vector<std::string_view> pieces;
  size_t start = json.find('{') + 1;
  int depth = 0;
  bool in_string = false;
  for (size_t i = start; depth >= 0; ++i) {
    const char c = json[i];
    if (c == '"') in_string = !in_string;
    if (in_string) {
      if (c == '\\') ++i;
      continue;
    }
    depth += (c == '[' || c == '{') - (c == ']' || c == '}');
    if (depth < 0 || (depth == 0 && (c == ':' || c == ','))) {
      pieces.push_back(trimmed(json.substr(start, i - start)));
      start = i + 1;
    }
  }
  return pieces;
}

}  // namespace

bool JsonValue::is_truthy() const {
  if (is_array() || is_object()) return !items.empty();
  if (is_string()) return !text.empty();
  return text != "null" && text != "false" && text.find_first_not_of("-0.") != std::string::npos;
}

const JsonValue* JsonValue::find(std::string_view name) const {
  if (!is_object()) return nullptr;
  const auto member = std::ranges::find(items, name, &JsonValue::key);
  return member == items.end() ? nullptr : &*member;
}

void JsonValue::set(std::string_view name, JsonValue value) {
  value.key = name;
  const auto member = std::ranges::find(items, name, &JsonValue::key);
  (member == items.end() ? items.emplace_back() : *member) = std::move(value);
}

void JsonValue::erase(std::string_view name) {
  std::erase_if(items, [&](const JsonValue& member) { return member.key == name; });
}

JsonValue JsonValue::sorted() const {
  JsonValue copy = *this;
  sort_keys(copy);
  return copy;
}

std::string JsonValue::dump() const {
  std::string out;
  write(*this, " ", out);
  return out;
}

std::string JsonValue::dump_compact() const {
  std::string out;
  write(*this, "", out);
  return out;
}

std::string json_escaped(std::string_view text) {
  constexpr std::string_view kNamed = "\"\\\b\f\n\r\t";
  constexpr std::string_view kNames = "\"\\bfnrt";
  std::string out;
  for (const char c : text) {
    if (const size_t named = kNamed.find(c); named != std::string_view::npos) {
      out += {'\\', kNames[named]};
    } else if (static_cast<unsigned char>(c) < ' ') {
      out += fmt::format("\\u{:04x}", static_cast<int>(c));
    } else {
      out += c;
    }
  }
  return out;
}

std::string json_quoted(std::string_view text) { return fmt::format("\"{}\"", json_escaped(text)); }

std::string json_excerpt(const JsonValue& value) {
  std::string text = value.dump();
  size_t end = 100;
  if (text.size() <= end) return text;
  while ((text[end] & 0xC0) == 0x80) --end;  // back to the start of a character
  return text.replace(end, std::string::npos, "...");
}

std::optional<std::vector<WrittenMember>> written_members(std::string_view json) {
  std::optional<JsonValue> object = JsonValue::try_parse(json);
  if (!object || !object->is_object()) return std::nullopt;
  const std::vector<std::string_view> pieces = split_object(json);
  std::map<std::string, std::string_view> spellings;
  for (size_t i = 1; i < pieces.size(); i += 2) {
    spellings[JsonValue::parse(pieces[i - 1], "a key").text] = pieces[i];
  }
  std::vector<WrittenMember> members;
  for (JsonValue& member : object->items) {
    const std::string_view written = spellings.at(member.key);
    members.push_back({std::move(member), written});
  }
  return members;
}

}  // namespace longskim
