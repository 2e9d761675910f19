#include "base/console.h"

#include <fmt/core.h>
#include <poll.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <cstdio>

#include "base/units.h"

namespace longskim {
namespace {

constexpr const char* kEraseLine = "\r\033[K";
constexpr int kBarWidth = 16;

std::atomic<bool> bar_on_screen{false};
std::atomic<bool> quiet{false};

}  // namespace

std::string safe_on_terminal(std::string text) {
  const auto is_control = [](unsigned char c) {
    return (c < ' ' || c == 0x7F) && c != '\n' && c != '\t';
  };
  std::ranges::replace_if(text, is_control, '?');
  return text;
}

void notice(std::string_view message) {
  if (quiet) return;
  fmt::print(stderr, "{}longskim: {}\n", bar_on_screen.exchange(false) ? kEraseLine : "",
             safe_on_terminal(std::string(message)));
}

void keep_quiet() { quiet = true; }

bool input_arrives_within(int milliseconds) {
  pollfd input{STDIN_FILENO, POLLIN};
  return poll(&input, 1, milliseconds) > 0;
}

ProgressBar::ProgressBar(std::string label, Unit unit, int64_t total, int64_t done)
    : label_(std::move(label)),
      unit_(unit),
      total_(total),
      done_at_start_(done),
      on_terminal_(isatty(STDERR_FILENO) != 0) {}

ProgressBar::~ProgressBar() {
  if (bar_on_screen.exchange(false)) std::fputs(kEraseLine, stderr);
}

std::string ProgressBar::amount(double value) const {
  return unit_ == Unit::kBytes ? format_bytes(static_cast<int64_t>(value))
                               : fmt::format("{:.{}f} {}", value, value < 1 ? 2 : 0,
                                             unit_ == Unit::kTokens ? "tokens" : "requests");
}

void ProgressBar::update(int64_t done) {
  const Clock::time_point now = Clock::now();
  if (quiet || now < next_draw_ || done <= done_at_start_ || done >= total_) return;
  next_draw_ = now + std::chrono::milliseconds(on_terminal_ ? 200 : 10'000);
  bar_on_screen = on_terminal_;

  const double rate = (done - done_at_start_) / std::chrono::duration<double>(now - start_).count();
  const double share = static_cast<double>(done) / total_;
  const std::string bar(static_cast<size_t>(share * kBarWidth), '#');
  // Wrapping is off while the line is drawn, since a wrapped line cannot be erased.
  fmt::print(stderr, "{}{} [{:.<{}}] {:.0f}% of {}, {}/s, {} left{}",
             on_terminal_ ? "\r\033[K\033[?7l" : "", label_, bar, kBarWidth, share * 100,
             amount(total_), amount(rate), format_duration((total_ - done) / rate),
             on_terminal_ ? "\033[?7h" : "\n");
}

}  // namespace longskim
