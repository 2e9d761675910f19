// Sizes and durations as people write and read them.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>

namespace longskim {

// "4096", "4K", "1.5G". K, M, G and T are powers of two, in either case, and "B" or "iB" may
// follow. Throws BadInput.
int64_t parse_size(std::string_view text);

std::string format_count(int64_t count);      // "1,048,576"
std::string format_bytes(int64_t bytes);      // "256.6 MiB"
std::string format_duration(double seconds);  // "42 s", "3 min 05 s", "2 h 10 min", "8.8 days"

}  // namespace longskim
