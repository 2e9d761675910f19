#include "text/chat/prompt.h"

#include <algorithm>

namespace longskim {

Prompt& Prompt::control(std::string_view spelling) {
  pieces_.push_back({.is_control = true, .text = std::string(spelling)});
  return *this;
}

Prompt& Prompt::text(std::string_view text) {
  if (pieces_.empty() || pieces_.back().is_control) pieces_.push_back({.is_control = false});
  pieces_.back().text += text;
  return *this;
}

Prompt& Prompt::piece(std::string_view text) {
  pieces_.push_back({.is_control = false, .text = std::string(text)});
  return *this;
}

Prompt& Prompt::markup(std::string_view text, std::span<const std::string_view> controls) {
  while (!text.empty()) {
    const auto spelled =
        std::ranges::find_if(controls, [&](auto c) { return text.starts_with(c); });
    if (spelled == controls.end()) {
      this->text(text.substr(0, 1));
      text.remove_prefix(1);
    } else {
      control(*spelled);
      text.remove_prefix(spelled->size());
    }
  }
  return *this;
}

void Prompt::warn(std::string warning) {
  if (std::ranges::count(warnings_, warning) == 0) warnings_.push_back(std::move(warning));
}

std::string Prompt::spelled() const {
  std::string all;
  for (const Piece& piece : pieces_) all += piece.text;
  return all;
}

EncodedPrompt Prompt::encode(const Tokenizer& tokenizer) const {
  Encoding encoding;
  for (const Piece& piece : pieces_) {
    if (piece.is_control) {
      encoding.ids.push_back(tokenizer.control(piece.text));
    } else {
      tokenizer.append_encoded(piece.text, encoding);
    }
  }
  EncodedPrompt encoded{.warnings = warnings_};
  if (const auto warning = encoding.warning()) encoded.warnings.push_back(*warning);
  encoded.ids = std::move(encoding.ids);
  return encoded;
}

}  // namespace longskim
