// The turns of DeepSeek V4, on which V4.1 builds. A run of user messages and tool results is one
// user turn.
#pragma once

#include "text/chat/formats/dsml.h"

namespace longskim {

class DeepSeekV4Turns : public dsml::Format {
 public:
  Prompt render(const Chat& chat) const final;

 protected:
  // `dialect` needs only its tags and `read_arguments`.
  explicit DeepSeekV4Turns(dsml::Dialect dialect);

  // What goes between the start token and the first message.
  virtual void write_preamble(const Chat& chat, bool starts_with_system, Prompt& prompt) const = 0;

  // The token before a system message that is not the first. If it has one, it opens a reply.
  virtual std::optional<std::string_view> later_system_marker() const = 0;

  // Whether a turn of tool results alone ends the reasoning before it, where no tools are declared.
  virtual bool results_are_a_request() const = 0;

 private:
  size_t last_request(const std::vector<const Message*>& messages) const;
};

}  // namespace longskim
