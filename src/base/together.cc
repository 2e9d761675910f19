#include "base/together.h"

#include <atomic>
#include <thread>
#include <vector>

namespace longskim {

void run_together(size_t count, size_t at_once,
                  const std::function<void(size_t, const std::stop_token&)>& work) {
  std::atomic<size_t> next = 0;
  std::stop_source stop;
  std::exception_ptr failure;
  const auto take_turns = [&] {
    try {
      for (size_t i = next++; i < count && !stop.stop_requested(); i = next++) {
        work(i, stop.get_token());
      }
    } catch (...) {
      if (stop.request_stop()) failure = std::current_exception();  // true for one caller only
    }
  };
  std::vector<std::jthread> helpers;
  for (size_t i = 1; i < std::min(count, at_once); ++i) helpers.emplace_back(take_turns);
  take_turns();
  helpers.clear();
  if (failure) std::rethrow_exception(failure);
}

}  // namespace longskim
