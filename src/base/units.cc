#include "base/units.h"

#include <algorithm>
#include <array>
#include <cctype>
#include <charconv>
#include <cmath>

#include "base/error.h"

namespace longskim {

int64_t parse_size(std::string_view text) {
  const char* const end = text.data() + text.size();
  double value = -1;
  std::string suffix(std::from_chars(text.data(), end, value, std::chars_format::fixed).ptr, end);
  std::ranges::transform(suffix, suffix.begin(), [](unsigned char c) { return std::toupper(c); });

  const size_t power = suffix.empty() ? 0 : std::string_view("KMGT").find(suffix[0]) + 1;
  if (power > 0) suffix.erase(0, 1);
  const bool suffix_fits = suffix.empty() || (power > 0 && (suffix == "B" || suffix == "IB"));
  value = std::ldexp(value, static_cast<int>(10 * power));
  const bool in_range = value >= 0 && value < 0x1p62;
  if (!suffix_fits || !in_range || (power == 0 && value != std::floor(value))) {
    throw BadInput("found '{}', expected a size such as 4096, 128K, 1M or 16G", text);
  }
  return static_cast<int64_t>(value);
}

std::string format_count(int64_t count) {
  std::string text = std::to_string(count);
  const int64_t first_digit = count < 0 ? 1 : 0;
  for (int64_t at = std::ssize(text) - 3; at > first_digit; at -= 3) text.insert(at, 1, ',');
  return text;
}

std::string format_bytes(int64_t bytes) {
  if (bytes < 1024) return fmt::format("{} B", bytes);
  constexpr std::array kUnits = {"KiB", "MiB", "GiB", "TiB"};
  double value = bytes / 1024.0;
  size_t unit = 0;
  // The largest models are told apart in GiB, and not in tenths of a TiB.
  for (; value >= (unit == 2 ? 10'000 : 1024) && unit + 1 < kUnits.size(); ++unit) value /= 1024;
  return fmt::format("{:.1f} {}", value, kUnits[unit]);
}

std::string format_duration(double seconds) {
  const auto whole = static_cast<int64_t>(std::ceil(seconds));
  if (whole < 60) return fmt::format("{} s", whole);
  if (whole < 3600) return fmt::format("{} min {:02} s", whole / 60, whole % 60);
  if (whole < 100 * 3600) return fmt::format("{} h {:02} min", whole / 3600, whole / 60 % 60);
  return fmt::format("{:.1f} days", seconds / 86400);
}

}  // namespace longskim
