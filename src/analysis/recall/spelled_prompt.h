// Finds passages of text among a prompt's tokens.
#pragma once

#include <span>

#include "analysis/recall/tracer.h"
#include "text/tokenizer.h"

namespace longskim::recall {

class SpelledPrompt {
 public:
  // The tokenizer must outlive it.
  SpelledPrompt(const Tokenizer& tokenizer, std::span<const TokenId> prompt);

  // The tokens that overlap each occurrence, in order.
  Passage find(const std::string& text) const;

 private:
  const Tokenizer& tokenizer_;
  std::string bytes_;
  std::vector<size_t> ends_;  // of each token, in those
};

}  // namespace longskim::recall
