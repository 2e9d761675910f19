// Text to token ids and back, by byte-level byte-pair encoding.
#pragma once

#include <bitset>
#include <cstdint>
#include <filesystem>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/token.h"

namespace longskim {

struct Encoding {
  std::vector<TokenId> ids;
  std::bitset<256> dropped_bytes;  // values in the text that the vocabulary has no token for

  // What to tell the user if any byte was dropped.
  std::optional<std::string> warning() const;
};

// Immutable, so threads may share one. Copies share their tables.
class Tokenizer {
 public:
  // Reads tokenizer.json, or else tiktoken.model with tokenizer_config.json.
  static Tokenizer load(const std::filesystem::path& folder);

  // Never yields a control token, whatever `text` spells. Bytes that are not UTF-8 are encoded as
  // they are. Polls for Ctrl-C.
  Encoding encode(std::string_view text) const;
  void append_encoded(std::string_view text, Encoding& encoding) const;

  // A control token is any that the files add to the learned vocabulary, "special" or not.
  // `control` throws BadInput for a spelling that is not one.
  std::optional<TokenId> find_control(std::string_view spelling) const;
  TokenId control(std::string_view spelling) const;

  // False for a control token, and for an id with no text.
  bool is_text(TokenId id) const { return !bytes(id).empty() && find_control(bytes(id)) != id; }

  // A control token gives its spelling. An id with no text gives nothing: models often have more
  // logits than tokens. Valid while any copy of the tokenizer lives. See also Utf8Stream.
  std::string_view bytes(TokenId id) const;

  // One more than the highest id.
  int64_t size() const;

 private:
  struct Tables;

  explicit Tokenizer(std::shared_ptr<const Tables> tables) : tables_(std::move(tables)) {}

  std::shared_ptr<const Tables> tables_;
};

}  // namespace longskim
