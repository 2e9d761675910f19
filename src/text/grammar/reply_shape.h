// How a format lays out a reply, found by having it render one full of known words. So what is
// enforced is always what the format writes, and a format needs no second description.
#pragma once

#include "text/chat/format.h"
#include "text/grammar/grammar.h"

namespace longskim {

class ReplyShape {
 public:
  // For the reply to `chat`. The format and the tokenizer must outlive it.
  ReplyShape(const ChatFormat& format, const Tokenizer& tokenizer, const Chat& chat);

  // A reply is: before_reasoning, reasoning, before_answer, answer, after_answer, a stop token.
  // With no reasoning it starts at before_answer.
  struct Frame {
    bool has_reasoning;
    Symbols before_reasoning, before_answer, after_answer;
  };
  Frame frame() const;

  // A reply that only calls the tool, from the end of its reasoning. `arguments` is JSON.
  Symbols call(const std::string& tool, const std::string& arguments) const;

  // The tokens that a generated reply becomes when it is parsed and sent back. Where it was cut,
  // they stop short of the markers that it never wrote. None if a call was cut.
  std::vector<TokenId> as_returned(std::span<const TokenId> reply, OutputParser& parser,
                                   bool was_cut) const;

  // How many of the prompt's last tokens are gone once the reply returns without its reasoning.
  int64_t unstable_tail() const;

  std::vector<TokenId> encode(const Symbols& symbols) const;

 private:
  std::vector<TokenId> ids_after(std::vector<Message> more, const Chat& chat) const;
  Symbols written(Message reply) const;
  std::optional<std::string> sample_reasoning() const;

  const ChatFormat& format_;
  const Tokenizer& tokenizer_;
  Chat probe_;
  size_t earlier_calls_ = 0;
};

// What lies before, between and after some words, which must be there in this order.
std::vector<Symbols> split_at(Symbols text, std::initializer_list<std::string_view> words);

}  // namespace longskim
