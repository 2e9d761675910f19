// Turns bytes that arrive token by token into valid UTF-8. A token may end inside a character.
#pragma once

#include <string>
#include <string_view>

namespace longskim {

class Utf8Stream {
 public:
  // The characters that `bytes` completes. Each sequence that can never be valid becomes U+FFFD.
  std::string push(std::string_view bytes);

  // U+FFFD if the stream stopped inside a character, or else nothing. The stream is then empty.
  std::string finish();

 private:
  std::string unfinished_;  // at most three bytes
};

// The same for bytes that are all there.
std::string valid_text(std::string_view bytes);

}  // namespace longskim
