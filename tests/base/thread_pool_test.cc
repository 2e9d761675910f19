#include "base/thread_pool.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <chrono>

namespace longskim {
namespace {

using namespace std::chrono_literals;

// Only possible if each of the pool's threads holds an item at the same moment.
bool all_threads_meet(ThreadPool& pool) {
  const auto deadline = std::chrono::steady_clock::now() + 20s;
  std::atomic<int> arrived = 0;
  std::vector<int> items_of_thread(pool.size());
  pool.for_each(pool.size(), [&](int64_t /*item*/, int thread) {
    ++items_of_thread[thread];
    ++arrived;
    while (arrived < pool.size() && std::chrono::steady_clock::now() < deadline) {
      std::this_thread::yield();
    }
  });
  return std::ranges::count(items_of_thread, 1) == pool.size();
}

TEST(ThreadPool, RunsEachItemOnceWhilePoolsFightOverTheCores) {
  const auto run_loops = [](int threads) {
    ThreadPool pool(threads);
    for (int loop = 0; loop < 3000; ++loop) {
      std::vector<int> runs(loop % 23);
      pool.for_each(std::ssize(runs), [&](int64_t item, int /*thread*/) {
        if (loop % 100 == 0) std::this_thread::yield();
        ++runs[item];
      });
      ASSERT_EQ(runs, std::vector<int>(runs.size(), 1)) << threads << " threads, loop " << loop;
    }
  };
  std::vector<std::jthread> callers;
  for (const int threads : {1, 2, 9}) callers.emplace_back(run_loops, threads);
}

TEST(ThreadPool, WakesEveryThreadWhetherAsleepOrFallingAsleep) {
  ThreadPool pool(4);
  for (const auto pause : {0us, 1800us, 1900us, 2000us, 2100us, 2200us, 30000us}) {
    std::this_thread::sleep_for(pause);
    ASSERT_TRUE(all_threads_meet(pool)) << pause.count();
  }
  std::this_thread::sleep_for(10ms);  // so that the destructor has sleepers to wake too
}

TEST(ThreadPool, WakesEveryThreadAfterARest) {
  ThreadPool pool(4);
  for (auto pause = 0us; pause < 200us; pause += 5us) {
    pool.rest();
    std::this_thread::sleep_for(pause);
    ASSERT_TRUE(all_threads_meet(pool)) << pause.count();
  }
}

}  // namespace
}  // namespace longskim
