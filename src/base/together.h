// Long jobs that wait for a disk or a network, run side by side.
#pragma once

#include <functional>
#include <mutex>
#include <optional>
#include <stop_token>

#include "base/console.h"

namespace longskim {

// Runs `work` for each index below `count`. The first failure stops the rest, and is rethrown.
void run_together(size_t count, size_t at_once,
                  const std::function<void(size_t, const std::stop_token&)>& work);

// A progress bar that several threads advance.
class SharedProgress {
 public:
  SharedProgress(bool shown, const char* label, ProgressBar::Unit unit, int64_t total, int64_t done)
      : done_(done) {
    if (shown) bar_.emplace(label, unit, total, done);
  }

  void advance(int64_t amount) {
    const std::lock_guard lock(mutex_);
    done_ += amount;
    if (bar_) bar_->update(done_);
  }

 private:
  std::mutex mutex_;
  std::optional<ProgressBar> bar_;
  int64_t done_;
};

}  // namespace longskim
