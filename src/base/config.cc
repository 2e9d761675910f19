#include "base/config.h"

#include <fmt/format.h>
#include <nlohmann/json.hpp>

#include <cfloat>
#include <cmath>

#include "base/error.h"
#include "base/file.h"
#include "base/units.h"

namespace longskim {
namespace {

bool is_integer_in(const Json& value, int64_t min, int64_t max) {
  return value.is_number_integer() && value.get<double>() >= min && value.get<double>() <= max;
}

}  // namespace

Config::Config(std::shared_ptr<const Json> object, std::string source, std::string prefix)
    : object_(std::move(object)), source_(std::move(source)), prefix_(std::move(prefix)) {}

Config Config::read(const std::filesystem::path& path) {
  return parse(read_file(path, kMaxJsonFileBytes), path.string());
}

Config Config::parse(std::string_view text, std::string source) {
  auto value = std::make_shared<const Json>(parse_json(text, source));
  if (!value->is_object()) {
    throw BadInput("{}: found {}, expected a JSON object", source, excerpt(*value));
  }
  return {std::move(value), std::move(source), ""};
}

const Json* Config::find(std::string_view key) const {
  const auto entry = object_->find(std::string(key));
  return entry == object_->end() || entry->is_null() ? nullptr : &*entry;
}

bool Config::has(std::string_view key) const { return find(key) != nullptr; }

void Config::refuse(std::string_view key, std::string_view expected) const {
  const Json* value = find(key);
  throw BadInput("{}: {}{} is {}, expected {}", source_, prefix_, key,
                 value ? excerpt(*value) : "missing", expected);
}

Config Config::section(std::string_view key) const {
  const Json* value = find(key);
  if (!value || !value->is_object()) refuse(key, "an object");
  return {{object_, value}, source_, fmt::format("{}{}.", prefix_, key)};
}

std::vector<Config> Config::sections(std::string_view key) const {
  std::vector<Config> items;
  const Json* list = find(key);
  if (!list) return items;
  for (const Json& item : *list) {
    if (!list->is_array() || !item.is_object()) refuse(key, "a list of objects");
    items.push_back(
        {{object_, &item}, source_, fmt::format("{}{}[{}].", prefix_, key, items.size())});
  }
  return items;
}

std::vector<std::string> Config::keys() const {
  std::vector<std::string> keys;
  for (const auto& item : object_->items()) keys.push_back(item.key());
  return keys;
}

void Config::allow_only(std::initializer_list<std::string_view> known) const {
  for (const std::string& key : keys()) {
    if (std::ranges::count(known, key) > 0) continue;
    throw BadInput("{}: found the key {}, expected one of {}", source_, excerpt(prefix_ + key),
                   fmt::join(known, ", "));
  }
}

int64_t Config::bytes(std::string_view key) const {
  constexpr int64_t kMost = int64_t{1} << 50;
  const Json* value = find(key);
  try {
    const int64_t bytes =
        value && value->is_string() ? parse_size(text(key)) : integer(key, 1, kMost);
    if (bytes > 0 && bytes <= kMost) return bytes;
  } catch (const BadInput&) {  // told below, with both forms
  }
  refuse(key, R"(a number of bytes, or a size such as "512G")");
}

int64_t Config::integer(std::string_view key, int64_t min, int64_t max,
                        std::optional<int64_t> fallback) const {
  const Json* value = find(key);
  if (!value && fallback) return *fallback;
  if (!value || !is_integer_in(*value, min, max)) {
    refuse(key, fmt::format("a whole number from {} to {}", min, max));
  }
  return value->get<int64_t>();
}

double Config::number(std::string_view key, std::optional<double> fallback) const {
  const Json* value = find(key);
  if (!value && fallback) return *fallback;
  if (!value || !value->is_number() || std::fabs(value->get<double>()) > FLT_MAX) {
    refuse(key, "a number that float32 can hold");
  }
  return value->get<double>();
}

double Config::positive(std::string_view key, std::optional<double> fallback) const {
  const double value = number(key, fallback);
  if (value <= 0) refuse(key, "a number above 0");
  return value;
}

bool Config::flag(std::string_view key, bool fallback) const {
  const Json* value = find(key);
  if (!value) return fallback;
  if (!value->is_boolean()) refuse(key, "true or false");
  return value->get<bool>();
}

std::string Config::text(std::string_view key, const std::optional<std::string>& fallback) const {
  const Json* value = find(key);
  if (!value && fallback) return *fallback;
  if (!value || !value->is_string()) refuse(key, "a string");
  return value->get<std::string>();
}

std::vector<int64_t> Config::integers(std::string_view key, int64_t min, int64_t max) const {
  std::vector<int64_t> values;
  const Json* list = find(key);
  if (!list) return values;
  for (const Json& value : *list) {  // the library iterates once over a lone value
    if (list->is_object() || !is_integer_in(value, min, max)) {
      refuse(key, fmt::format("whole numbers from {} to {}", min, max));
    }
    values.push_back(value.get<int64_t>());
  }
  return values;
}

std::vector<std::string> Config::texts(std::string_view key, int64_t count,
                                       std::initializer_list<std::string_view> allowed) const {
  const Json* list = find(key);
  if (!list) return {};
  const auto is_allowed = [&](const Json& value) {
    return value.is_string() && std::ranges::count(allowed, value.get<std::string>()) > 0;
  };
  if (!list->is_array() || std::ssize(*list) < count ||
      !std::all_of(list->begin(), list->end(), is_allowed)) {
    refuse(key, fmt::format("a list of {}, each {}", count, fmt::join(allowed, " or ")));
  }
  return {list->begin(), list->begin() + count};
}

std::vector<std::string> Config::texts(std::string_view key) const {
  const Json* list = find(key);
  if (!list) return {};
  if (!list->is_array() || !std::all_of(list->begin(), list->end(), std::mem_fn(&Json::is_string)))
    refuse(key, "a list of strings");
  return {list->begin(), list->end()};
}

bool Config::is_absent_or(std::string_view key, std::string_view json) const {
  const Json* value = find(key);
  return !value || *value == Json::parse(json);
}

void Config::require(std::string_view key, std::initializer_list<std::string_view> allowed) const {
  for (const std::string_view candidate : allowed) {
    if (is_absent_or(key, candidate)) return;
  }
  refuse(key, fmt::format("{} (no other value is supported)", fmt::join(allowed, " or ")));
}

Config Config::patched(std::string_view patch) const {
  auto copy = std::make_shared<Json>(*object_);
  copy->merge_patch(parse_json(patch, source_));
  return {std::move(copy), source_, prefix_};
}

std::string Config::dump() const { return object_->dump(2) + "\n"; }

}  // namespace longskim
