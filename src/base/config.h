// Typed reading of a JSON object of settings. Every error names the file, the key, the value found
// and the value expected. A key that is null counts as absent.
#pragma once

#include <cstdint>
#include <filesystem>
#include <initializer_list>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/json.h"

namespace longskim {

class Config {
 public:
  // No dimension of a model comes near this, and products of two or three of them cannot overflow.
  static constexpr int64_t kMaxSize = 1 << 20;

  static Config read(const std::filesystem::path& path);
  static Config parse(std::string_view text, std::string source);

  bool has(std::string_view key) const;
  Config section(std::string_view key) const;
  std::vector<Config> sections(std::string_view key) const;  // a list of them; empty if absent
  std::vector<std::string> keys() const;

  // For files that people type, where a misspelt key must not pass for an absent one.
  void allow_only(std::initializer_list<std::string_view> known) const;

  // With no `fallback` the key must be present.
  int64_t integer(std::string_view key, int64_t min, int64_t max,
                  std::optional<int64_t> fallback = {}) const;
  int64_t size(std::string_view key, std::optional<int64_t> fallback = {}) const {
    return integer(key, 1, kMaxSize, fallback);
  }
  int64_t bytes(std::string_view key) const;  // above 0: a number, or text such as "512G"
  double number(std::string_view key, std::optional<double> fallback = {}) const;
  double positive(std::string_view key, std::optional<double> fallback = {}) const;
  bool flag(std::string_view key, bool fallback = false) const;
  std::string text(std::string_view key, const std::optional<std::string>& fallback = {}) const;

  // A list of integers. A lone integer is a list of one, and an absent key an empty list.
  std::vector<int64_t> integers(std::string_view key, int64_t min, int64_t max) const;

  std::vector<std::string> texts(std::string_view key) const;  // empty if absent

  // A list of at least `count` strings, each one of `allowed`, cut to that length. Empty if absent.
  std::vector<std::string> texts(std::string_view key, int64_t count,
                                 std::initializer_list<std::string_view> allowed) const;

  // `json` is a value written as JSON.
  bool is_absent_or(std::string_view key, std::string_view json) const;

  // For keys whose other values would change the result in a way that is not implemented: the key
  // must be absent or equal one of `allowed`.
  void require(std::string_view key, std::initializer_list<std::string_view> allowed) const;

  [[noreturn]] void refuse(std::string_view key, std::string_view expected) const;

  // This object with a JSON merge patch (RFC 7386) applied.
  Config patched(std::string_view patch) const;
  std::string dump() const;
  const std::string& source() const { return source_; }

 private:
  Config(std::shared_ptr<const Json> object, std::string source, std::string prefix);

  const Json* find(std::string_view key) const;

  std::shared_ptr<const Json> object_;
  std::string source_;
  std::string prefix_;  // the keys that lead to this section, as "text_config."
};

}  // namespace longskim
