// Graph replay, the order of overlapped kernels, and stage times.
#include <dlfcn.h>

#include "cuda/on_gpu.h"

namespace longskim {
namespace {

constexpr int64_t kWidth = 96;

// Sums, copies and clears among a few tensors, so that every kind of hazard occurs many times. All
// are exact, and an op that ran out of turn would change the result.
Floats after_random_ops(const KernelSet& kernels, int repeats) {
  constexpr int64_t kTensors = 7;
  Random random(2);
  Rig rig(kernels);
  const Tensor all = rig.tensor(random_floats(random, kTensors * kWidth), kWidth);
  std::vector<Op> ops;
  while (ops.size() < 150) {
    const int64_t from = random.below(kTensors);
    const Tensor x = all.row_range(from, 1);
    const Tensor out = all.row_range((from + 1 + random.below(kTensors - 1)) % kTensors, 1);
    const int64_t first = random.below(kWidth - 8);
    const Op choices[] = {ops::Add{x, out}, ops::Add{x.columns(0, 8), out.columns(first, 8)},
                          ops::Copy{x.columns(first, 8), out.columns(0, 8)},
                          ops::Clear{out.columns(first, 2)}};
    ops.push_back(choices[random.below(std::ssize(choices))]);
  }
  for (int repeat = 0; repeat < repeats; ++repeat) {
    for (const Op& op : ops) rig.run(op);
    rig.backend().wait();
  }
  return rig.read(all);
}

TEST_P(OnGpu, OpsKeepTheirOrderWhenOverlappedAndReplayed) {
  for (const int repeats : {1, 4}) {
    EXPECT_TRUE(
        has_same_bits(after_random_ops(gpu(), repeats), after_random_ops(reference(), repeats)))
        << repeats;
  }
}

TEST_P(OnGpu, AReplayedStepSeesWeightsThatWereBoundSince) {
  Rig rig(gpu());
  const Weight gains = rig.vector({1, 1});
  const Tensor x = rig.tensor({3, 3}, 2), unit = rig.blank(1, 2), out = rig.blank(1, 2);
  const auto step = [&] {
    rig.run(ops::Norm{x, unit, 2, 0, gains});
    rig.run(ops::Copy{unit, out});
    return rig.read(out);
  };
  for (int i = 0; i < 4; ++i) EXPECT_TRUE(is_within(step(), {1, 1}, kRounding));
  const float others[] = {2, 5};
  rig.backend().place(gains.id, {Storage::kF32, 1, 2, reinterpret_cast<const uint8_t*>(others)},
                      WeightUse::kVector);
  EXPECT_TRUE(is_within(step(), {2, 5}, 5 * kRounding));
}

TEST_P(OnGpu, AStepRunsInOrderAfterOneWhoseLaunchFailed) {
  if (on_hardware()) GTEST_SKIP() << "only the emulator can be told to refuse a launch";
  const auto refuse_launch = reinterpret_cast<void (*)(int)>(
      dlsym(dlopen("liblongskim_cuda.so", RTLD_NOW | RTLD_NOLOAD), "refuse_launch"));
  Rig rig(gpu());
  const Tensor ones = rig.tensor({1, 1}, 1), sums = rig.blank(2, 1);
  // Two chains side by side, so that each wave after the first has a kernel that follows.
  const auto count_to = [&](int end) {
    rig.run(ops::Clear{sums});
    for (int i = 0; i < 2 * end; ++i)
      rig.run(ops::Add{ones.row_range(i % 2, 1), sums.row_range(i % 2, 1)});
    return rig.read(sums);
  };
  for (int attempt = 0; attempt < 2; ++attempt) {  // the second records a graph
    refuse_launch(9);
    EXPECT_THROW(count_to(8), Error);
    EXPECT_EQ(count_to(3), Floats(2, 3));
  }
}

TEST_P(OnGpu, TimeGoesToTheStagesThatRan) {
  Rig rig(gpu());
  const Tensor x = rig.tensor(random_floats(random_, 16 * 4096), 4096);
  rig.backend().take_stage_times();
  const Stopwatch watch;
  for (int step = 0; step < 3; ++step) {
    rig.run(ops::Hadamard{x, 128});
    rig.run(ops::ScoreExperts{x, ops::Scoring::kSigmoid});
    rig.backend().wait();
  }
  StageTimes times = rig.backend().take_stage_times();
  EXPECT_GT(times[Stage::kIndex], 0);
  EXPECT_GT(times[Stage::kExperts], 0);
  EXPECT_LE(times[Stage::kIndex] + times[Stage::kExperts], watch.seconds());
  EXPECT_EQ(times[Stage::kAttend], 0);
  EXPECT_EQ(rig.backend().take_stage_times()[Stage::kIndex], 0);
}

}  // namespace
}  // namespace longskim
