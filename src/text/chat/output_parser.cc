#include "text/chat/output_parser.h"

#include <algorithm>

#include "text/chat/trim.h"

namespace longskim {

OutputParser::OutputParser(const ReplySyntax& syntax, const Chat& chat, const Tokenizer& tokenizer,
                           Channel start)
    : markers_(syntax, tokenizer),
      call_(syntax.call_style, chat),
      newlines_before_calls_(syntax.newlines_before_calls),
      pads_reasoning_(syntax.pads_reasoning),
      channel_(start),
      reasoning_is_open_(start == Channel::kReasoning) {}

ReplyDelta OutputParser::push(TokenId id) { return take(markers_.push(id)); }

ReplyDelta OutputParser::finish() {
  ReplyDelta delta = take(markers_.finish());
  release(held_.size(), delta);
  if (call_.is_open()) call_.cut_off(delta);
  if (promised_a_call_ && delta.fault.empty()) {
    delta.fault = "the model wrote markup that is unfinished or malformed";
  }
  return delta;
}

ReplyDelta OutputParser::take(const std::vector<MarkerReader::Piece>& pieces) {
  ReplyDelta delta;
  for (const MarkerReader::Piece& piece : pieces) {
    if (const Marker* marker = std::get_if<Marker>(&piece)) {
      take_marker(*marker, delta);
    } else {
      take_text(std::get<std::string>(piece), delta);
    }
  }
  return delta;
}

void OutputParser::take_text(std::string_view text, ReplyDelta& delta) {
  if (call_.is_open()) return call_.take(text, delta);
  if (channel_ == Channel::kCalls) text = trimmed_start(text);
  if (skips_newlines_) text = without_leading_newlines(text);
  if (text.empty()) return;
  skips_newlines_ = false;
  held_ += text;

  const size_t before_newlines = held_.find_last_not_of('\n') + 1;
  if (channel_ != Channel::kReasoning && before_newlines > 0) channel_ = Channel::kAnswer;
  const bool may_be_padding = pads_reasoning_ && channel_ != Channel::kAnswer;
  const size_t layout = may_be_padding ? held_.size() : newlines_before_calls_;
  release(std::max(before_newlines, held_.size() - std::min(layout, held_.size())), delta);
}

void OutputParser::take_marker(const Marker& marker, ReplyDelta& delta) {
  switch (marker.cue) {
    case Cue::kOpenReasoning:
    case Cue::kCloseReasoning:
    case Cue::kOpenAnswer:
    case Cue::kCloseAnswer:
      if (!call_.is_open() && take_channel_marker(marker.cue, delta)) return;
      break;
    case Cue::kOpenCalls:
    case Cue::kOpenCall:
      if (call_.is_open()) call_.close(delta);
      held_.clear();
      channel_ = Channel::kCalls;
      promised_a_call_ = marker.cue == Cue::kOpenCalls;
      if (marker.cue == Cue::kOpenCall) call_.open(marker, delta);
      return;
    case Cue::kCloseCalls:
    case Cue::kCloseCall:
      if (call_.is_open()) return call_.close(delta);
      if (channel_ == Channel::kCalls) return;
      break;
    default:
      if (call_.is_open()) return call_.take(marker, delta);
      if (marker.spelling.empty() || channel_ == Channel::kCalls) {
        promised_a_call_ = true;
        return;
      }
  }
  if (!marker.spelling.empty()) take_text(marker.spelling, delta);
}

// Returns whether the marker was in its place.
bool OutputParser::take_channel_marker(Cue cue, ReplyDelta& delta) {
  const bool opens = cue == Cue::kOpenReasoning;
  const bool closes = cue == Cue::kCloseReasoning || cue == Cue::kOpenAnswer;
  if (channel_ != Channel::kUndecided && !(closes && reasoning_is_open_)) return false;
  if (pads_reasoning_) held_.clear();
  release(held_.size(), delta);
  channel_ = opens ? Channel::kReasoning : Channel::kAnswer;
  reasoning_is_open_ = opens;
  skips_newlines_ = pads_reasoning_;
  return true;
}

void OutputParser::release(size_t bytes, ReplyDelta& delta) {
  (channel_ == Channel::kReasoning ? delta.reasoning : delta.content).append(held_, 0, bytes);
  held_.erase(0, bytes);
}

}  // namespace longskim
