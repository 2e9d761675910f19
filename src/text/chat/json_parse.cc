// Builds a JsonValue from the JSON library's events. No other chat file needs its large header.
#include <nlohmann/json.hpp>

#include <map>

#include "base/error.h"
#include "base/json.h"
#include "text/chat/json_value.h"

namespace longskim {
namespace {

using Kind = JsonValue::Kind;

// Each event returns whether to go on, and `problem` says why not.
class Builder {
 public:
  bool null() { return add(Kind::kNull, "null"); }
  bool boolean(bool value) { return add(Kind::kBoolean, value ? "true" : "false"); }
  bool number_integer(int64_t value) { return add(Kind::kInteger, std::to_string(value)); }
  bool number_unsigned(uint64_t value) { return add(Kind::kInteger, std::to_string(value)); }
  bool string(std::string& text) { return add(Kind::kString, std::move(text)); }
  bool binary(Json::binary_t&) { return false; }  // only in the library's other formats
  bool start_array(size_t) { return open(Kind::kArray); }
  bool start_object(size_t) { return open(Kind::kObject); }
  bool end_array() { return close(); }
  bool end_object() { return close(); }

  // Whole numbers past 64 bits arrive here too. Python and fmt agree on floats, but for the ".0".
  bool number_float(double value, const std::string& written) {
    if (written.find_first_of(".eE") == std::string::npos) return add(Kind::kInteger, written);
    std::string text = fmt::format("{}", value);
    if (text.find_first_of(".e") == std::string::npos) text += ".0";
    return add(Kind::kFloat, std::move(text));
  }

  bool key(std::string& name) {
    Open& object = open_.back();
    const auto [place, is_new] = object.places.emplace(name, object.value->items.size());
    if (is_new) object.value->items.push_back({.key = std::move(name)});
    object.member = place->second;
    return within(object.places.size(), JsonValue::kMaxKeys, "keys in one object");
  }

  bool parse_error(size_t, const std::string&, const std::exception& error) {
    // The library's message starts with an id in brackets and may quote raw bytes of the input.
    const std::string message = error.what();
    problem = "expected valid JSON, found " + excerpt(Json(message.substr(message.find(']') + 2)));
    return false;
  }

  bool read(std::string_view json) {
    if (json.find('\0') == std::string_view::npos) return Json::sax_parse(json, this);
    problem = "expected valid JSON, found a NUL character";  // where the library would stop
    return false;
  }

  JsonValue root;
  std::string problem;

 private:
  struct Open {
    JsonValue* value;
    std::map<std::string, size_t> places;  // of an object's keys
    size_t member = 0;                     // the place whose value comes next
  };

  bool within(size_t count, size_t limit, std::string_view what) {
    if (count > limit) problem = fmt::format("found more than {} {}. Send fewer.", limit, what);
    return count <= limit;
  }

  bool add(Kind kind, std::string text) {
    latest_ = &root;
    if (!open_.empty()) {
      JsonValue& parent = *open_.back().value;
      latest_ =
          parent.is_array() ? &parent.items.emplace_back() : &parent.items[open_.back().member];
    }
    latest_->kind = kind;
    latest_->text = std::move(text);
    latest_->items.clear();
    return within(++values_, JsonValue::kMaxValues, "JSON values");
  }

  bool open(Kind kind) {
    if (!add(kind, "")) return false;
    open_.push_back({latest_});
    return within(open_.size(), kMaxJsonDepth, "levels of nesting");
  }

  bool close() {
    open_.pop_back();
    return true;
  }

  std::vector<Open> open_;
  JsonValue* latest_ = nullptr;
  size_t values_ = 0;
};

}  // namespace

JsonValue JsonValue::parse(std::string_view json, std::string_view source) {
  Builder builder;
  if (!builder.read(json)) throw BadInput("{}: {}", source, builder.problem);
  return std::move(builder.root);
}

std::optional<JsonValue> JsonValue::try_parse(std::string_view json) {
  Builder builder;
  if (!builder.read(json)) return std::nullopt;
  return std::move(builder.root);
}

}  // namespace longskim
