#include "cli/line_editor.h"

#include <histedit.h>

#include <atomic>
#include <clocale>
#include <csignal>
#include <cwchar>

#include "base/console.h"
#include "base/interrupt.h"

namespace longskim {
namespace {

std::atomic<bool> was_suspended = false;

const char* prompt(EditLine* /*editor*/) { return "> "; }

// libedit's own reader would sleep through a Ctrl-C that came between two keys.
int read_key(EditLine* editor, wchar_t* key) {
  while (!input_arrives_within(100)) {
    if (interrupt_requested()) return -1;
    if (was_suspended.exchange(false)) {  // and the shell has had the terminal
      el_set(editor, EL_PREP_TERM, 0);
      el_set(editor, EL_PREP_TERM, 1);
      std::fputc('\r', stderr);
      el_set(editor, EL_REFRESH);
    }
  }
  const wint_t read = std::fgetwc(stdin);
  *key = read == WEOF ? L'\0' : static_cast<wchar_t>(read);
  return read == WEOF ? 0 : 1;
}

}  // namespace

LineEditor::LineEditor() : history_(history_init()) {
  // libedit drops what the locale cannot decode, and prompts are UTF-8 whatever the locale.
  std::setlocale(LC_CTYPE, "C.UTF-8");
  editor_ = el_init("longskim", stdin, stderr, stderr);
  HistEvent event;
  ::history(history_, &event, H_SETSIZE, 1000);
  el_set(editor_, EL_HIST, ::history, history_);
  el_set(editor_, EL_EDITOR, "emacs");
  el_set(editor_, EL_BIND, "^I", "ed-insert", nullptr);  // or pasted tabs would be dropped
  el_set(editor_, EL_BIND, "\033[1;5D", "ed-prev-word", nullptr);
  el_set(editor_, EL_BIND, "\033[1;5C", "em-next-word", nullptr);
  el_set(editor_, EL_PROMPT, prompt);
  el_set(editor_, EL_GETCFN, read_key);
  std::signal(SIGCONT, [](int) { was_suspended = true; });
  std::setvbuf(stdin, nullptr, _IONBF, 0);  // so that no key waits where polling cannot see it
}

LineEditor::~LineEditor() {
  el_end(editor_);
  history_end(history_);
}

std::optional<std::string> LineEditor::read() {
  std::string message;
  bool was_interrupted = false;
  while (message.find_first_not_of(" \t\n") == std::string::npos || input_arrives_within(10)) {
    int length = 0;
    const char* line = el_gets(editor_, &length);
    const LineInfo* typed = el_line(editor_);
    // A first Ctrl-C may have been meant for a reply that has just ended.
    if (interrupt_requested() && (typed->lastchar != typed->buffer || !was_interrupted)) {
      clear_interrupt();
      was_interrupted = true;
      std::fputs("^C (again to leave)\n", stderr);
      message.clear();
      continue;
    }
    if (interrupt_requested() || (!line && message.empty())) return std::nullopt;
    if (!line) break;
    message += line;
  }
  message.erase(message.find_last_not_of('\n') + 1);
  message.erase(0, message.find_first_not_of('\n'));
  HistEvent event;
  ::history(history_, &event, H_ENTER, message.c_str());
  return message;
}

}  // namespace longskim
