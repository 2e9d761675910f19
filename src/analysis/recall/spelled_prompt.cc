#include "analysis/recall/spelled_prompt.h"

#include <algorithm>

namespace longskim::recall {

SpelledPrompt::SpelledPrompt(const Tokenizer& tokenizer, std::span<const TokenId> prompt)
    : tokenizer_(tokenizer) {
  for (const TokenId id : prompt) ends_.push_back((bytes_ += tokenizer.bytes(id)).size());
}

Passage SpelledPrompt::find(const std::string& text) const {
  std::string wanted;  // as the tokenizer normalises it
  for (const TokenId id : tokenizer_.encode(text).ids) wanted += tokenizer_.bytes(id);
  // Some formats trim a message.
  wanted.erase(wanted.find_last_not_of(" \t\n") + 1).erase(0, wanted.find_first_not_of(" \t\n"));
  const auto token_of = [&](size_t byte) {
    return std::ranges::upper_bound(ends_, byte) - ends_.begin();
  };
  Passage places;
  for (size_t at = 0; !wanted.empty() && (at = bytes_.find(wanted, at)) != std::string::npos;
       at += wanted.size()) {
    places.push_back({token_of(at), token_of(at + wanted.size() - 1) + 1});
  }
  return places;
}

}  // namespace longskim::recall
