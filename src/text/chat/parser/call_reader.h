// Turns the inside of a model's tool calls into names and JSON arguments, as they form.
#pragma once

#include <string>
#include <vector>

#include "text/chat/chat.h"
#include "text/chat/parser/marker_reader.h"
#include "text/chat/reply_delta.h"

namespace longskim {

class CallReader {
 public:
  CallReader(CallStyle style, const Chat& chat);

  bool is_open() const { return part_ != Part::kNone; }

  void open(const Marker& marker, ReplyDelta& delta);
  void take(std::string_view text, ReplyDelta& delta);

  // A marker of an argument. One that implies a missing marker before it stands for both.
  void take(const Marker& marker, ReplyDelta& delta);

  void close(ReplyDelta& delta);

  // The reply ended with the call open. Its arguments stay unfinished: more may have been meant.
  void cut_off(ReplyDelta& delta);

 private:
  enum class Part {
    kNone,
    kHead,  // the name, id or envelope
    kGap,
    kKey,
    kString,  // a value that is streamed
    kValue,   // one that is held until its type is known
    kJson,
    kBroken,  // nothing more of this call is passed on
  };

  void announce(std::string_view name, std::string_view id, ReplyDelta& delta);
  void write(std::string_view arguments, ReplyDelta& delta);
  void fail(std::string_view problem, ReplyDelta& delta);
  void open_value(const Marker& marker, ReplyDelta& delta);
  void end_part(ReplyDelta& delta);
  void end_head(ReplyDelta& delta);
  void read_envelope(std::string_view text, ReplyDelta& delta);
  void read_envelope_list(ReplyDelta& delta);
  std::string held_value() const;

  CallStyle style_;
  std::vector<Tool> tools_;
  size_t calls_ = 0;

  Part part_ = Part::kNone;
  const Tool* tool_ = nullptr;  // if it was declared
  std::string held_;
  std::optional<std::string> key_;  // read, and waiting for its value
  std::optional<unsigned> types_;   // that the schema allows the value; absent if its tag says JSON
  bool has_members_ = false;
  bool has_json_ = false;
};

}  // namespace longskim
