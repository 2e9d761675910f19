#include "text/utf8_stream.h"

#include <unicode/utf8.h>

#include <utility>

namespace longskim {
namespace {

constexpr std::string_view kReplacement = "\uFFFD";

}  // namespace

std::string Utf8Stream::push(std::string_view bytes) {
  std::string input = std::exchange(unfinished_, {});
  input += bytes;
  std::string text;
  for (size_t next = 0; next < input.size();) {
    const size_t here = next;
    UChar32 character = 0;
    U8_NEXT(input, next, input.size(), character);  // on failure, passes the longest valid prefix
    if (character >= 0) {
      text.append(input, here, next - here);
    } else if (next == input.size() && U8_IS_LEAD(input[here])) {
      unfinished_ = input.substr(here);
    } else {
      text += kReplacement;
    }
  }
  return text;
}

std::string Utf8Stream::finish() {
  return std::string(std::exchange(unfinished_, {}).empty() ? "" : kReplacement);
}

std::string valid_text(std::string_view bytes) {
  Utf8Stream stream;
  const std::string text = stream.push(bytes);
  return text + stream.finish();
}

}  // namespace longskim
