// A prompt before tokenisation. Markers and text stay apart, so no message can forge a marker.
#pragma once

#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "text/tokenizer.h"

namespace longskim {

struct EncodedPrompt {
  std::vector<TokenId> ids;
  std::vector<std::string> warnings;  // the prompt's own and the tokenizer's
};

class Prompt {
 public:
  Prompt& control(std::string_view spelling);

  // Joins the text before it: vendors tokenise all that lies between two markers as one string.
  Prompt& text(std::string_view text);

  // Text that is tokenised apart from the text before it.
  Prompt& piece(std::string_view text);

  // A format's own fixed text, never a user's: each of `controls` that it spells is that token.
  Prompt& markup(std::string_view text, std::span<const std::string_view> controls);

  // Records a setting that the format could not honour. A repeat is dropped.
  void warn(std::string warning);

  const std::vector<std::string>& warnings() const { return warnings_; }
  std::string spelled() const;
  EncodedPrompt encode(const Tokenizer& tokenizer) const;

 private:
  struct Piece {
    bool is_control;
    std::string text;
  };

  std::vector<Piece> pieces_;
  std::vector<std::string> warnings_;
};

}  // namespace longskim
