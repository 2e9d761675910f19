#include "server/assembler.h"

namespace longskim {

void Assembler::begin(Part part) {
  if (stream_ && !result_.parts.empty()) stream_->end_part(result_);
  auto& first = part.kind == Part::Kind::kReasoning ? result_.first_reasoning_seconds
                                                    : result_.first_answer_seconds;
  if (!first) first = watch_.seconds();
  result_.parts.push_back(std::move(part));
  if (stream_) stream_->begin_part(result_);
}

void Assembler::extend(Part::Kind kind, const std::string& text) {
  if (text.empty()) return;
  if (result_.parts.empty() || result_.parts.back().kind != kind) begin({kind});
  result_.parts.back().text += text;
  if (stream_) stream_->extend_part(result_, text);
}

void Assembler::echo(std::span<const TokenId> prompt, std::span<const TokenScore> scores) {
  std::string bytes;
  for (size_t i = 0; i < prompt.size(); ++i) {
    bytes += tokenizer_.bytes(prompt[i]);
    if (task_.request.scores_prompt)
      result_.scores.push_back({prompt[i], i == 0 ? std::nullopt : std::optional(scores[i - 1])});
  }
  extend(Part::Kind::kText, plain_.push(bytes));
}

bool Assembler::take_text(const std::string& text) {
  held_ += text;
  size_t stop_at = std::string::npos;
  size_t undecided = 0;
  for (const std::string& stop : task_.stop_strings) {
    if (const size_t at = held_.find(stop); at < stop_at) {
      stop_at = at;
      result_.stop = Stop::kStopString;
      result_.stop_string = stop;
    }
    for (size_t length = std::min(stop.size(), held_.size()); length > undecided; --length) {
      if (held_.ends_with(std::string_view(stop).substr(0, length))) undecided = length;
    }
  }
  const bool stops = stop_at != std::string::npos;
  extend(Part::Kind::kText, held_.substr(0, stops ? stop_at : held_.size() - undecided));
  held_.erase(0, stops ? held_.size() : held_.size() - undecided);
  return !stops;
}

bool Assembler::take(const ReplyDelta& delta) {
  extend(Part::Kind::kReasoning, delta.reasoning);
  if (!take_text(delta.content)) return false;
  for (const CallDelta& call : delta.calls) {
    if (call.index == calls_) {
      if (task_.one_call_only && calls_ == 1) return false;
      extend(Part::Kind::kText, std::exchange(held_, ""));
      begin({Part::Kind::kCall, "", call.id.empty() ? random_id("call_") : call.id, call.name,
             call.name_space});
      ++calls_;
    }
    extend(Part::Kind::kCall, call.arguments);
  }
  if (fault_.empty()) fault_ = delta.fault;
  return true;
}

bool Assembler::push(TokenId token, const TokenScore* score) {
  using Channel = OutputParser::Channel;
  ++result_.tokens;
  const Channel before = task_.parser ? task_.parser->channel() : Channel::kAnswer;
  const ReplyDelta delta = task_.parser
                               ? task_.parser->push(token)
                               : ReplyDelta{.content = plain_.push(tokenizer_.bytes(token))};
  const Channel after = task_.parser ? task_.parser->channel() : Channel::kAnswer;
  const bool is_reasoning = before == Channel::kReasoning || after == Channel::kReasoning;
  result_.reasoning_tokens += is_reasoning;
  if (score && !is_reasoning && after != Channel::kCalls) result_.scores.push_back({token, *score});
  return take(delta);
}

void Assembler::finish(std::optional<Finish> why) {
  if (why && take(task_.parser ? task_.parser->finish() : ReplyDelta{.content = plain_.finish()})) {
    extend(Part::Kind::kText, held_);
    if (why == Finish::kMaxTokens) result_.stop = Stop::kMaxTokens;
    if (why == Finish::kContextFull) result_.stop = Stop::kContextFull;
  }
  if (!fault_.empty()) result_.warnings.push_back(fault_);
  // A call that is not whole must not look as if it could be run.
  if (result_.stop == Stop::kEnd && !fault_.empty()) result_.stop = Stop::kMaxTokens;
  if (result_.stop == Stop::kEnd && calls_ > 0) result_.stop = Stop::kCalls;
  if (stream_ && !result_.parts.empty()) stream_->end_part(result_);
}

}  // namespace longskim
