#include "cli/reply_printer.h"

#include <unistd.h>

#include <cerrno>
#include <cstdio>
#include <cstring>

#include "base/console.h"
#include "base/error.h"
#include "base/interrupt.h"

namespace longskim {
namespace {

void show(std::FILE* stream, std::string text, bool dim = false) {
  if (isatty(fileno(stream))) {
    text = safe_on_terminal(std::move(text));
    if (dim) text = "\033[2m" + text + "\033[0m";
  }
  std::fwrite(text.data(), 1, text.size(), stream);
  if (std::fflush(stream) != 0 && !interrupt_requested()) {
    throw Error("cannot write the reply: {}", std::strerror(errno));
  }
}

}  // namespace

void ReplyPrinter::print(const ReplyDelta& delta) {
  if (!delta.reasoning.empty()) {
    show(stderr, (thinking_ ? "" : "Thinking:\n") + delta.reasoning, /*dim=*/true);
    thinking_ = true;
    reasoning_ += delta.reasoning;
  }
  if (!delta.content.empty()) {
    end_thinking();
    show(stdout, delta.content);
    content_ += delta.content;
  }
  for (const CallDelta& call : delta.calls) {
    if (call.index == calls_.size()) calls_.push_back({call.id, call.name});
    calls_[call.index].arguments += call.arguments;
  }
  if (fault_.empty()) fault_ = delta.fault;
}

void ReplyPrinter::end_thinking() {
  if (thinking_) show(stderr, "\n\n");
  thinking_ = false;
}

Message ReplyPrinter::finish() {
  end_thinking();
  if (!content_.empty() && content_.back() != '\n') show(stdout, "\n");
  for (const ToolCall& call : calls_) {
    notice("the model called a tool, and this command offers none:");
    show(stderr, fmt::format("{} {}\n", call.name, call.arguments));
  }
  if (!fault_.empty()) notice(fault_);
  return {Role::kAssistant, content_, reasoning_};
}

}  // namespace longskim
