// Typed reading of a request. A field knows its path, so every error names it, the value found and
// the value expected. A field that is null counts as absent.
#pragma once

#include <cstdlib>
#include <initializer_list>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/error.h"
#include "text/chat/json_value.h"

namespace longskim {

class RequestField {
 public:
  using Kind = JsonValue::Kind;

  // `request` must outlive every field taken from it.
  explicit RequestField(const JsonValue& request) : value_(&request) {}

  explicit operator bool() const { return value_ && value_->kind != Kind::kNull; }
  bool is(Kind kind) const { return value_ && value_->kind == kind; }
  const std::string& path() const { return path_; }

  // A member of an absent field is absent.
  RequestField operator[](std::string_view key) const {
    return {*this ? object().find(key) : nullptr,
            fmt::format("{}{}{}", path_, path_.empty() ? "" : ".", key)};
  }

  RequestField or_else(const RequestField& other) const { return *this ? *this : other; }

  const JsonValue& object() const { return require(Kind::kObject, "an object"); }
  const std::string& text() const { return require(Kind::kString, "a string").text; }
  std::string text_or_empty() const { return *this ? text() : ""; }

  std::optional<bool> flag() const {
    if (!*this) return std::nullopt;
    return require(Kind::kBoolean, "true or false").is_truthy();
  }

  std::optional<double> number(double min, double max) const {
    if (!*this) return std::nullopt;
    const double value = std::strtod(value_->text.c_str(), nullptr);
    if ((is(Kind::kInteger) || is(Kind::kFloat)) && value >= min && value <= max) return value;
    refuse(fmt::format("a number from {} to {}", min, max));
  }

  std::optional<int64_t> integer(int64_t min, int64_t max) const {
    if (!*this) return std::nullopt;
    const int64_t value = std::strtoll(value_->text.c_str(), nullptr, 10);
    if (is(Kind::kInteger) && value >= min && value <= max) return value;
    refuse(fmt::format("a whole number from {} to {}", min, max));
  }

  // Null if it is absent.
  JsonValue copy() const { return value_ ? *value_ : JsonValue(); }

  // An absent list is empty.
  std::vector<RequestField> items() const {
    std::vector<RequestField> fields;
    if (!*this) return fields;
    for (const JsonValue& item : require(Kind::kArray, "a list").items) {
      fields.push_back({&item, fmt::format("{}[{}]", path_, fields.size())});
    }
    return fields;
  }

  std::string_view one_of(std::initializer_list<std::string_view> names) const {
    std::string listed;
    for (const std::string_view name : names) {
      if (is(Kind::kString) && value_->text == name) return name;
      listed.append(listed.empty() ? "" : ", ").append(json_quoted(name));
    }
    refuse(fmt::format("{}{}", names.size() > 1 ? "one of " : "", listed));
  }

  const JsonValue& require(Kind kind, std::string_view expected) const {
    if (!is(kind)) refuse(expected);
    return *value_;
  }

  [[noreturn]] void refuse(std::string_view expected) const {
    throw BadInput("{}: found {}, expected {}", path_.empty() ? "the request" : path_,
                   value_ ? json_excerpt(*value_) : "nothing", expected);
  }

 private:
  RequestField(const JsonValue* value, std::string path) : value_(value), path_(std::move(path)) {}

  const JsonValue* value_;
  std::string path_;
};

}  // namespace longskim
