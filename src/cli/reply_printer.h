// Shows a reply as it grows: the answer on standard output, and thinking on standard error.
#pragma once

#include "text/chat/chat.h"
#include "text/chat/reply_delta.h"

namespace longskim {

class ReplyPrinter {
 public:
  void print(const ReplyDelta& delta);

  // Ends the last line, and reports any tool calls, which nothing here can run. Returns the
  // reasoning and the answer.
  Message finish();

 private:
  void end_thinking();

  std::string reasoning_;
  std::string content_;
  std::vector<ToolCall> calls_;
  std::string fault_;
  bool thinking_ = false;
};

}  // namespace longskim
