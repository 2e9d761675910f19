// What the user is told on standard error while results go to standard output.
#pragma once

#include <chrono>
#include <cstdint>
#include <string>
#include <string_view>

namespace longskim {

// With '?' for each control character but newline and tab. A checkpoint, a request or a model's
// reply may hold escape sequences.
std::string safe_on_terminal(std::string text);

// Prefixed with the program's name, and made safe.
void notice(std::string_view message);

// From here on, notices and progress bars show nothing. For a process that another speaks for.
void keep_quiet();

// Whether standard input has bytes, or has ended. A signal cuts the wait short.
bool input_arrives_within(int milliseconds);

// Shows share done, rate and time left. Work that ends within a second shows nothing. A terminal
// gets one line, redrawn and finally erased; a pipe or file gets a new line every ten seconds.
class ProgressBar {
 public:
  enum class Unit { kBytes, kTokens, kRequests };

  // `done` is what was finished before, which does not count towards the rate.
  ProgressBar(std::string label, Unit unit, int64_t total, int64_t done = 0);
  ~ProgressBar();
  ProgressBar(const ProgressBar&) = delete;
  ProgressBar& operator=(const ProgressBar&) = delete;

  void update(int64_t done);

 private:
  using Clock = std::chrono::steady_clock;

  std::string amount(double value) const;

  std::string label_;
  Unit unit_;
  int64_t total_;
  int64_t done_at_start_;
  bool on_terminal_;
  Clock::time_point start_ = Clock::now();
  Clock::time_point next_draw_ = start_ + std::chrono::seconds(1);
};

}  // namespace longskim
