// A model does not always write a text in the tokens that the tokenizer would choose. So when a
// reply comes back as text, it is given the ids that were generated, whose state is cached.
#pragma once

#include <deque>
#include <map>

#include "engine/cache/disk_store.h"
#include "text/tokenizer.h"

namespace longskim {

// A reply is filed under the text up to its prompt's last control token, however that was cut into
// tokens. On disk it is KEY-HASH.ids, and holds the ids from there on as int32.
class Spellings {
 public:
  Spellings(Tokenizer tokenizer, DiskStore& disk) : tokenizer_(std::move(tokenizer)), disk_(disk) {}

  // `tokens` is a prompt and its reply.
  void remember(std::string_view salt, std::span<const TokenId> tokens, int64_t prompt_tokens);

  // The same text, with the same control tokens.
  std::vector<TokenId> respell(std::string_view salt, std::span<const TokenId> prompt);

 private:
  static constexpr int64_t kMostTokensInMemory = 16 << 20;

  struct Overlap {
    size_t written = 0, sent = 0;  // tokens of each that spell the same
  };

  class Reader;

  Overlap overlap(std::span<const TokenId> written, std::span<const TokenId> sent) const;
  void add(const std::string& name, std::vector<TokenId> ids);
  void fetch(const std::string& key);

  const Tokenizer tokenizer_;
  DiskStore& disk_;
  std::map<std::string, std::vector<TokenId>> replies_;  // by name
  std::deque<std::string> oldest_first_;
  int64_t tokens_ = 0;
};

}  // namespace longskim
