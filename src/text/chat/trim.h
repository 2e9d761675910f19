// White space as Python's str.strip() knows it, since vendors trim their prompts with that.
#pragma once

#include <string_view>

namespace longskim {

inline constexpr std::string_view kWhiteSpace[] = {
    " ",      "\t",     "\n",     "\v",     "\f",     "\r",     "\x1c",   "\x1d",
    "\x1e",   "\x1f",   "\u0085", "\u00a0", "\u1680", "\u2000", "\u2001", "\u2002",
    "\u2003", "\u2004", "\u2005", "\u2006", "\u2007", "\u2008", "\u2009", "\u200a",
    "\u2028", "\u2029", "\u202f", "\u205f", "\u3000"};

inline std::string_view trimmed_start(std::string_view text) {
  for (size_t before = 0; before != text.size();) {
    before = text.size();
    for (const std::string_view space : kWhiteSpace) {
      if (text.starts_with(space)) text.remove_prefix(space.size());
    }
  }
  return text;
}

inline std::string_view trimmed(std::string_view text) {
  text = trimmed_start(text);
  for (size_t before = 0; before != text.size();) {
    before = text.size();
    for (const std::string_view space : kWhiteSpace) {
      if (text.ends_with(space)) text.remove_suffix(space.size());
    }
  }
  return text;
}

inline std::string_view without_leading_newlines(std::string_view text) {
  while (text.starts_with('\n')) text.remove_prefix(1);
  return text;
}

inline std::string_view without_outer_newlines(std::string_view text) {
  while (text.ends_with('\n')) text.remove_suffix(1);
  return without_leading_newlines(text);
}

}  // namespace longskim
