// Builds a result from generated tokens, and tells a stream of each new piece.
#pragma once

#include "server/dialect.h"
#include "text/utf8_stream.h"

namespace longskim {

class Assembler {
 public:
  // The stream may be null. All must outlive it.
  Assembler(Task& task, const Tokenizer& tokenizer, Result& result, Dialect* stream)
      : task_(task), tokenizer_(tokenizer), result_(result), stream_(stream) {}

  // Starts the text with the prompt's own.
  void echo(std::span<const TokenId> prompt, std::span<const TokenScore> scores);

  // False once the reply is over, by a stop string or a call too many.
  bool push(TokenId token, const TokenScore* score);

  // `why` is absent if push() ended it.
  void finish(std::optional<Finish> why);

 private:
  bool take(const ReplyDelta& delta);
  bool take_text(const std::string& text);
  void begin(Part part);
  void extend(Part::Kind kind, const std::string& text);

  Task& task_;
  const Tokenizer& tokenizer_;
  Result& result_;
  Dialect* stream_;
  const Stopwatch watch_;
  Utf8Stream plain_;
  std::string held_;  // may be the start of a stop string
  std::string fault_;
  size_t calls_ = 0;
};

}  // namespace longskim
