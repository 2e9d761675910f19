// The first half of the output parser: cuts a stream of token ids into text and markers.
#pragma once

#include <map>
#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "text/chat/parser/reply_syntax.h"
#include "text/tokenizer.h"
#include "text/utf8_stream.h"

namespace longskim {

struct Marker {
  Cue cue;
  std::string spelling;           // of a lone token, to show where it is out of place
  std::string name;               // the tool or the key that a tag names
  std::optional<bool> is_string;  // if a value's tag says
};

class MarkerReader {
 public:
  using Piece = std::variant<std::string, Marker>;  // text is valid UTF-8, and never empty

  MarkerReader(const ReplySyntax& syntax, Tokenizer tokenizer);

  std::vector<Piece> push(TokenId id);
  std::vector<Piece> finish();

 private:
  void take(std::string_view text);
  void take_words();
  void release(size_t bytes);
  void start_tag(TokenId id);
  void end_tag(size_t bytes);
  void abandon_tag();
  std::optional<size_t> find_closing_bracket() const;
  std::optional<std::string> attribute(std::string_view tag, std::string_view name) const;

  Tokenizer tokenizer_;
  TagSyntax tags_;
  std::vector<ReplySyntax::Token> words_;
  std::map<TokenId, Cue> cues_;
  std::optional<TokenId> open_id_, close_id_, end_id_;

  Utf8Stream stream_;
  std::string pending_;  // the inside of a tag, or text that may turn out to lead one
  bool in_tag_ = false;
  bool tag_closes_ = false;
  std::vector<Piece> ready_;
};

}  // namespace longskim
