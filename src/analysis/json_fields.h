// Reading JSON in which anything may be missing. A path is a JSON pointer, such as "/usage/total".
#pragma once

#include <nlohmann/json.hpp>

#include <optional>
#include <string>

#include "base/json.h"

namespace longskim {

// Null unless it is there.
inline Json field_at(const Json& value, const char* path) {
  const Json::json_pointer pointer(path);
  return value.contains(pointer) ? value[pointer] : Json();
}

inline std::string text_in(const Json& value, const char* path) {
  const Json field = field_at(value, path);
  return field.is_string() ? field.get<std::string>() : "";
}

// Of a chat message or a piece of one. Servers have two names for it.
inline std::string reasoning_of(const Json& message) {
  const std::string text = text_in(message, "/reasoning_content");
  return text.empty() ? text_in(message, "/reasoning") : text;
}

template <class T>
Json value_or_null(const std::optional<T>& value) {
  return value ? Json(*value) : Json();
}

}  // namespace longskim
