// What DeepSeek's formats share from V3.2 on: the turn markers, and tool calls in its markup
// language, DSML. The fixed texts are DeepSeek's.
#pragma once

#include <span>
#include <string_view>

#include "text/chat/format.h"

namespace longskim::dsml {

inline constexpr std::string_view kStart = "<｜begin▁of▁sentence｜>";
inline constexpr std::string_view kEnd = "<｜end▁of▁sentence｜>";
inline constexpr std::string_view kUser = "<｜User｜>";
inline constexpr std::string_view kAssistant = "<｜Assistant｜>";

// The text between parts of one message, and between the messages of one turn.
inline constexpr std::string_view kGap = "\n\n";

// A release's names for its tags, and its words around the list of tools.
struct Dialect {
  std::string_view calls;
  std::string_view invoke;
  std::string_view parameter;
  std::string tools_head;
  std::string_view tools_tail;
  JsonValue (*read_arguments)(std::string_view arguments, Prompt& prompt);
};

// The messages, with the request's tools and response format given to a first system message, which
// is added if need be.
class Transcript {
 public:
  Transcript(const Chat& chat, const Dialect& dialect);
  Transcript(const Transcript&) = delete;
  Transcript& operator=(const Transcript&) = delete;

  const std::vector<const Message*>& messages() const { return messages_; }

  void write_system(size_t index, Prompt& prompt) const;

  // All that follows the marker that opened the reply.
  void write_reply(const Message& reply, bool shows_reasoning, Prompt& prompt) const;

  // Ends the prompt. `opened` is whether the last message opened a reply.
  void finish(bool opened, Prompt& prompt) const;

 private:
  void write_call(const ToolCall& call, Prompt& prompt) const;

  const Chat& chat_;
  const Dialect& dialect_;
  const Message empty_system_{Role::kSystem};
  std::vector<const Message*> messages_;
};

// Ends the header of a reply: the model reasons first, or answers at once.
inline void open_reply(bool reasons, Prompt& prompt) {
  prompt.control(reasons ? "<think>" : "</think>");
}

// Everything but `render`.
class Format : public ChatFormat {
 public:
  explicit Format(Dialect dialect) : dialect_(std::move(dialect)) {}

  std::vector<TokenId> stop_tokens(const Tokenizer& tokenizer) const override;
  std::unique_ptr<OutputParser> parser(const Chat& chat, const Tokenizer& tokenizer) const override;

 protected:
  const Dialect dialect_;
};

}  // namespace longskim::dsml
