// Sorts a model's output into reasoning, answer and tool calls as it is generated. Control tokens
// are recognised by id, so one that the model spells out in ordinary tokens is only text. The
// joined deltas do not depend on how the text is cut into tokens.
#pragma once

#include <string>

#include "text/chat/chat.h"
#include "text/chat/parser/call_reader.h"
#include "text/chat/parser/marker_reader.h"
#include "text/chat/reply_delta.h"

namespace longskim {

// Serves one reply. Reasoning happens at most once and comes first. A token such as <think> that is
// out of place is passed on as text, since the model is then writing about it. A tag never is.
class OutputParser {
 public:
  enum class Channel {
    kUndecided,  // the model may open its reasoning, or answer at once
    kReasoning,
    kAnswer,
    kCalls,
  };

  // `start` is where the prompt for `chat` left off.
  OutputParser(const ReplySyntax& syntax, const Chat& chat, const Tokenizer& tokenizer,
               Channel start);

  // Takes each generated token in turn, except a stop token.
  ReplyDelta push(TokenId id);

  Channel channel() const { return channel_; }

  // Gives what was held back. Call it once, however the reply ended.
  ReplyDelta finish();

 private:
  ReplyDelta take(const std::vector<MarkerReader::Piece>& pieces);
  void take_text(std::string_view text, ReplyDelta& delta);
  void take_marker(const Marker& marker, ReplyDelta& delta);
  bool take_channel_marker(Cue cue, ReplyDelta& delta);
  void release(size_t bytes, ReplyDelta& delta);

  MarkerReader markers_;
  CallReader call_;
  const size_t newlines_before_calls_;
  const bool pads_reasoning_;

  Channel channel_;
  std::string held_;              // newlines, which are dropped if they turn out to be layout
  bool skips_newlines_ = false;   // only padding has followed the last marker
  bool reasoning_is_open_;        // still, if the model went on to a call without closing it
  bool promised_a_call_ = false;  // by markup that belongs around one, and none has followed
};

}  // namespace longskim
