// A model does not always write a text in the tokens that the tokenizer would choose, or even write
// valid text. So when a reply comes back, it is given the ids that were generated, whose state is
// cached.
#pragma once

#include <deque>
#include <map>

#include "engine/cache/disk_store.h"
#include "text/tokenizer.h"

namespace longskim {

// A reply is filed under the text up to its prompt's last control token, however that was cut into
// tokens. Its record runs from there, and is int32: a count, so many ids as they were generated,
// and then the ids of the same as it will return. On disk that is KEY-HASH.ids.
class Spellings {
 public:
  Spellings(Tokenizer tokenizer, int64_t vocabulary, DiskStore& disk)
      : tokenizer_(std::move(tokenizer)), vocabulary_(vocabulary), disk_(disk) {}

  // `returned` is empty if it is not known.
  void remember(std::string_view salt, std::span<const TokenId> prompt,
                std::span<const TokenId> reply, std::span<const TokenId> returned);

  std::vector<TokenId> respell(std::string_view salt, std::span<const TokenId> prompt);

 private:
  static constexpr int64_t kMostTokensInMemory = 16 << 20;
  static constexpr size_t kMostRepliesInMemory = 1024;

  struct Overlap {
    size_t written = 0, sent = 0;  // tokens of each that spell the same
  };

  class Reader;

  Overlap overlap(std::span<const TokenId> written, std::span<const TokenId> sent) const;
  Overlap exchange(std::span<const TokenId> record, std::span<const TokenId> sent) const;
  void add(const std::string& name, std::vector<TokenId> ids);
  void fetch(const std::string& key);

  const Tokenizer tokenizer_;
  const int64_t vocabulary_;
  DiskStore& disk_;
  std::map<std::string, std::vector<TokenId>> replies_;  // by name
  std::deque<std::string> oldest_first_;
  int64_t tokens_ = 0;
};

}  // namespace longskim
