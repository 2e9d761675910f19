// Writing JSON in place: object({{"index", 0}, {"delta", object({})}}).
#pragma once

#include <fmt/core.h>

#include <cmath>
#include <concepts>
#include <initializer_list>

#include "text/chat/json_value.h"

namespace longskim {

struct Out : JsonValue {
  Out(std::nullptr_t = nullptr) {}
  Out(JsonValue value) : JsonValue(std::move(value)) {}
  Out(std::string value) : JsonValue(string(std::move(value))) {}
  Out(std::string_view value) : Out(std::string(value)) {}
  Out(const char* value) : Out(std::string(value)) {}
  Out(bool value) : JsonValue{Kind::kBoolean, value ? "true" : "false"} {}
  Out(std::integral auto value) : JsonValue{Kind::kInteger, std::to_string(value)} {}
  Out(double value)
      : JsonValue{Kind::kFloat, fmt::format("{:.8g}", std::isfinite(value) ? value : -9999)} {}

  template <class T>
  Out(const std::optional<T>& value) : Out(value ? Out(*value) : Out()) {}
};

inline JsonValue object(std::initializer_list<std::pair<std::string_view, Out>> members) {
  JsonValue made{JsonValue::Kind::kObject};
  for (const auto& [key, value] : members) made.set(key, value);
  return made;
}

inline JsonValue array(std::initializer_list<Out> items = {}) {
  return {JsonValue::Kind::kArray, "", {items.begin(), items.end()}};
}

template <class Range>
JsonValue array_of(const Range& values) {
  JsonValue made = array();
  for (const auto& value : values) made.items.push_back(Out(value));
  return made;
}

}  // namespace longskim
