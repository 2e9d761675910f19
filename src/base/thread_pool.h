// Runs the items of one loop at a time on a fixed set of threads, the caller among them.
#pragma once

#include <atomic>
#include <cstdint>
#include <thread>
#include <vector>

namespace longskim {

class ThreadPool {
 public:
  enum class Seating { kAnywhere, kPinned };  // see take_seat

  explicit ThreadPool(int threads, Seating seating = Seating::kAnywhere);
  ~ThreadPool() { stop(); }

  int size() const { return static_cast<int>(workers_.size()) + 1; }

  // Calls body(item, thread) for each item below `count`, and returns when all are done. Which
  // thread takes which item is left to chance, so no result may depend on it. `body` must not
  // throw or start another loop. Allocates nothing.
  template <class Body>
  void for_each(int64_t count, const Body& body) {
    if (count <= 1 || workers_.empty()) {
      for (int64_t item = 0; item < count; ++item) body(item, 0);
      return;
    }
    run(count, &body, [](const void* erased, int64_t item, int thread) {
      (*static_cast<const Body*>(erased))(item, thread);
    });
  }

  // The threads sleep until the next loop, without first spinning in the hope of one.
  void rest() { resting_.store(true, std::memory_order_relaxed); }

 private:
  using Call = void (*)(const void* body, int64_t item, int thread);

  void run(int64_t count, const void* body, Call call);
  void take_items(int thread);
  void work(int thread);
  void stop();

  // The loop in progress. A thread reads these only while it holds an unfinished item, so the
  // caller waits for items, never for a thread that the system has put aside.
  alignas(64) std::atomic<int64_t> unclaimed_{0};
  int64_t count_ = 0;
  const void* body_ = nullptr;
  Call call_ = nullptr;
  std::atomic<bool> resting_{false};
  alignas(64) std::atomic<int64_t> unfinished_{0};

  alignas(64) std::atomic<int> sleepers_{0};
  std::atomic<uint32_t> alarm_{0};
  std::atomic<bool> stopping_{false};
  std::vector<std::thread> workers_;
};

}  // namespace longskim
