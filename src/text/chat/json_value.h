// JSON as Python's json module reads and writes it, since vendors build their prompts with that:
// keys keep their order, whole numbers have any length, and floats are spelled 1.0 and 1e-07.
#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace longskim {

struct JsonValue {
  enum class Kind { kNull, kBoolean, kInteger, kFloat, kString, kArray, kObject };

  static constexpr size_t kMaxKeys = 10'000;     // in one object
  static constexpr size_t kMaxValues = 1 << 21;  // in one text

  // Throws BadInput, naming `source`, for text that is not JSON or passes a limit. A key that
  // repeats keeps its first place and its last value.
  static JsonValue parse(std::string_view json, std::string_view source);
  static std::optional<JsonValue> try_parse(std::string_view json);

  static JsonValue string(std::string text) { return {Kind::kString, std::move(text)}; }

  bool is_string() const { return kind == Kind::kString; }
  bool is_array() const { return kind == Kind::kArray; }
  bool is_object() const { return kind == Kind::kObject; }

  // As Python tests it: null, false, zero and anything empty are false.
  bool is_truthy() const;

  // Null if this is not an object, or has no such member.
  const JsonValue* find(std::string_view name) const;

  // Adds a member to an object, or replaces one in its place.
  void set(std::string_view name, JsonValue value);
  void erase(std::string_view name);

  // With keys in code point order at every depth.
  JsonValue sorted() const;

  std::string dump() const;  // with ", " and ": "
  std::string dump_compact() const;

  Kind kind = Kind::kNull;
  std::string text = "null";     // a string's characters, or another scalar as it is dumped
  std::vector<JsonValue> items;  // an array's elements, or an object's members
  std::string key;               // a member's
};

// What goes between the quotes of a JSON string.
std::string json_escaped(std::string_view text);
std::string json_quoted(std::string_view text);

// A value as it is quoted in a message: one line, cut short if it is long.
std::string json_excerpt(const JsonValue& value);

struct WrittenMember {
  JsonValue value;           // with its key
  std::string_view written;  // the value's own bytes
};

// The members of an object with their spelling. Nothing if `json` is not an object.
std::optional<std::vector<WrittenMember>> written_members(std::string_view json);

}  // namespace longskim
