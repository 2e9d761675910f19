#include "base/thread_pool.h"

#include <chrono>
#include <system_error>

#include "base/error.h"
#include "base/thread_seats.h"

namespace longskim {
namespace {

// Longer than the gap between two ops or two tokens, so threads sleep only when the engine is idle.
constexpr auto kStayAwake = std::chrono::milliseconds(2);

// Spins for some microseconds, then offers the core to others. Returns whether `done` came true.
template <class Condition>
bool spin_until(const Condition& done) {
  for (int spin = 0; spin < 512; ++spin) {
    if (done()) return true;
#if defined(__x86_64__)
    __builtin_ia32_pause();
#elif defined(__aarch64__)
    asm volatile("isb");
#endif
  }
  std::this_thread::yield();
  return false;
}

}  // namespace

ThreadPool::ThreadPool(int threads, Seating seating) {
  try {
    for (int thread = 1; thread < threads; ++thread) {
      workers_.emplace_back([=, this] {
        if (seating == Seating::kPinned) take_seat(thread, threads);
        work(thread);
      });
    }
  } catch (const std::system_error& error) {
    stop();
    throw BadInput("cannot start {} threads: {}. Lower --threads.", threads, error.what());
  }
}

void ThreadPool::stop() {
  stopping_ = true;
  ++alarm_;
  alarm_.notify_all();
  for (std::thread& worker : workers_) worker.join();
}

void ThreadPool::run(int64_t count, const void* body, Call call) {
  count_ = count;
  body_ = body;
  call_ = call;
  resting_.store(false, std::memory_order_relaxed);
  unfinished_.store(count, std::memory_order_relaxed);
  unclaimed_ = count;
  if (sleepers_ > 0) {
    ++alarm_;
    alarm_.notify_all();
  }
  take_items(0);
  while (!spin_until([this] { return unfinished_ == 0; })) {
  }
}

void ThreadPool::take_items(int thread) {
  for (int64_t left = unclaimed_--; left > 0; left = unclaimed_--) {
    call_(body_, count_ - left, thread);
    --unfinished_;
  }
}

void ThreadPool::work(int thread) {
  const auto wanted = [this] { return unclaimed_ > 0 || stopping_; };
  while (!stopping_) {
    const auto bedtime = std::chrono::steady_clock::now() + kStayAwake;
    while (!spin_until(wanted)) {
      if (!resting_ && std::chrono::steady_clock::now() < bedtime) continue;
      const uint32_t seen = alarm_;
      ++sleepers_;
      if (!wanted()) alarm_.wait(seen);
      --sleepers_;
      break;
    }
    take_items(thread);
  }
}

}  // namespace longskim
