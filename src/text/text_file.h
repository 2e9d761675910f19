// Text files as people save them, turned into UTF-8 with LF line ends and no byte order mark.
#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <string_view>

namespace longskim {

struct DecodedText {
  std::string text;
  std::optional<std::string> warning;  // says how many invalid sequences became U+FFFD
};

// A byte order mark names the encoding, and without one it is UTF-8. Gives nothing for binary
// data, which is whatever holds a NUL character. `name` is for messages.
std::optional<DecodedText> decode_if_text(std::string_view bytes, std::string_view name);

// The same, but binary data throws BadInput.
DecodedText decode_text(std::string_view bytes, std::string_view name);

// For settings and the like, up to 64 MiB. A warning goes to the user.
std::string read_text_file(const std::filesystem::path& path);

}  // namespace longskim
