#include "base/budget.h"

#include "base/thread_pool.h"
#include "support/files.h"

namespace longskim {
namespace {

TEST(Budget, GivesItsLastByteAndNamesWhatDoesNotFit) {
  Budget budget(3072);
  const Budget::Claim first = budget.claim(2048, "weights");
  EXPECT_THAT([&] { budget.claim(1025, "logits"); },
              is_refused_with("logits", "only 1.0 KiB of 3.0 KiB", "--memory"));
  const Budget::Claim last = budget.claim(1024, "logits");
  EXPECT_EQ(budget.available(), 0);
}

TEST(Budget, GetsBytesBackOnceFromAClaimThatMoved) {
  Budget budget(100);
  {
    Budget::Claim kept = budget.claim(10, "one");
    kept = budget.claim(30, "another");
    const Budget::Claim moved = std::move(kept);
    EXPECT_EQ(budget.used(), 30);
  }
  EXPECT_EQ(budget.used(), 0);
  EXPECT_EQ(budget.peak(), 40);
  budget.reset_peak();
  EXPECT_EQ(budget.peak(), 0);
}

TEST(Budget, StaysExactWhenThreadsShareIt) {
  Budget budget(4);
  ThreadPool pool(4);
  pool.for_each(100'000, [&](int64_t /*item*/, int /*thread*/) { budget.claim(1, "a byte"); });
  EXPECT_EQ(budget.used(), 0);
}

TEST(Buffer, IsAlignedAndChargedWhileItLives) {
  Budget budget(1000);
  Buffer buffer(budget, 999, "scratch");
  EXPECT_EQ(reinterpret_cast<uintptr_t>(buffer.data()) % Buffer::kAlignment, 0);
  EXPECT_EQ(budget.used(), 999);
  buffer = {};
  EXPECT_EQ(buffer.bytes(), 0);
  EXPECT_EQ(budget.used(), 0);
}

}  // namespace
}  // namespace longskim
