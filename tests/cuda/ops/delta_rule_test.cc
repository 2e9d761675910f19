#include <functional>

#include "cuda/on_gpu.h"
#include "kernels/delta_case.h"

namespace longskim {
namespace {

using Batches = std::vector<std::vector<ChunkInfo>>;

constexpr int64_t kRealWidth = 128;

// Rounding to bf16 errs by 2^-8 at most, and by about 0.4 of that in the root mean square. A result
// passes through at most eight roundings, whose squares add.
constexpr double kBf16Error = 0.4 * 0x1p-8 * 2.83;

ChunkInfo kept(int64_t rows) { return {.rows = rows, .updates_carries = 1}; }
ChunkInfo draft(int64_t rows) { return {.rows = rows, .updates_carries = 0}; }

// Compares root mean squares, and each value with ten deviations.
void expect_close(const Floats& found, const Floats& expected, double share, const char* name) {
  Floats errors(found.size());
  std::ranges::transform(found, expected, errors.begin(), std::minus());
  const double error = length_of(errors) / length_of(expected);
  EXPECT_LE(error, share) << name;
  const double deviation = length_of(expected) / std::sqrt(expected.size());
  EXPECT_TRUE(is_within(found, expected, 10 * share * deviation)) << name;
}

DeltaCase::Result result_of(const KernelSet& kernels, const DeltaCase& delta,
                            const Batches& batches, bool aligned = true) {
  Rig rig(kernels);
  if (aligned) rig.align_rows();
  return delta.run(rig, batches);
}

// `growth` allows for inputs whose errors pile up.
DeltaCase::Result expect_reference(const KernelSet& gpu, const DeltaCase& delta,
                                   const Batches& batches, double growth = 1) {
  const bool rounds = gpu.precision == Precision::kFast && delta.width == kRealWidth;
  const double share = growth * (rounds ? kBf16Error : kRounding);
  const DeltaCase::Result expected = result_of({"reference", gpu.precision}, delta, batches);
  DeltaCase::Result found = result_of(gpu, delta, batches);
  expect_close(found.out, expected.out, share, "out");
  expect_close(found.state, expected.state, share, "state");
  return found;
}

// One head, with keys of length 1.
DeltaCase real_head(Random& random, int64_t tokens) {
  DeltaCase delta(random, 1, kRealWidth, tokens);
  for (int64_t token = 0; token < tokens; ++token) {
    const auto key = std::span(delta.k).subspan(token * kRealWidth, kRealWidth);
    const double length = length_of(key);
    for (float& value : key) value /= length;
  }
  return delta;
}

TEST_P(OnGpu, DeltaRuleKeepsFloat32AtAnyWidthAndAlignment) {
  const Batches batches = {{kept(1), kept(0), draft(3)}, {kept(17), kept(2), kept(1)}};
  for (const int64_t width : {1, 5, 36, 128, 131}) {
    const DeltaCase delta(random_, 2, width, 24, 3);
    const DeltaCase::Result expected = result_of(reference(), delta, batches);
    const DeltaCase::Result found = result_of(gpu(), delta, batches, false);
    EXPECT_TRUE(is_within(found.out, expected.out, delta.bound())) << width;
    EXPECT_TRUE(is_within(found.state, expected.state, delta.bound())) << width;
  }
}

TEST_P(OnGpu, DeltaRuleEndsAnywhereInAStep) {
  const Batches batches = {{kept(16)}, {kept(17)}, {kept(31)}, {kept(1)}, {kept(72)}};
  expect_reference(gpu(), real_head(random_, 137), batches);
}

TEST_P(OnGpu, DeltaRuleServesAMixedBatchRepeatably) {
  const Batches batches = {{draft(20), kept(0), draft(2), kept(1), kept(35), kept(15), kept(16)}};
  const DeltaCase delta(random_, 2, kRealWidth, 89, 7);
  const DeltaCase::Result found = expect_reference(gpu(), delta, batches);
  const int64_t cols = 2 * kRealWidth * kRealWidth;
  EXPECT_TRUE(has_same_bits(rows_of(found.state, cols, 0, 3), rows_of(delta.state, cols, 0, 3)));

  const DeltaCase::Result again = result_of(gpu(), delta, batches);
  EXPECT_TRUE(has_same_bits(again.out, found.out));
  EXPECT_TRUE(has_same_bits(again.state, found.state));
}

// The number of heads decides how many blocks share one.
TEST_P(OnGpu, DeltaRuleServesAnyNumberOfHeads) {
  for (const int64_t heads : on_hardware() ? Ids{32, 48, 96} : Ids{3, 5}) {
    expect_reference(gpu(), {random_, heads, kRealWidth, 18}, {{kept(17)}, {kept(1)}});
  }
}

TEST_P(OnGpu, DeltaRuleSurvivesVanishingDecays) {
  DeltaCase delta = real_head(random_, 50);
  for (float& decay : delta.decay) {
    const float choices[] = {0, 1e-42F, 1e-30F, 1e-10F, 0.007F, 0.5F, 0.9F, 1, 1, 1, 1, 1};
    decay = choices[random_.below(std::size(choices))];
  }
  std::fill_n(&delta.decay[21 * kRealWidth], 3 * kRealWidth, 0);
  expect_reference(gpu(), delta, {{kept(50)}});
}

TEST_P(OnGpu, DeltaRuleForgetsEverythingAtADecayOfZero) {
  constexpr int64_t kTokens = 32, kForgotten = 11;
  DeltaCase delta = real_head(random_, kTokens);
  std::fill_n(&delta.decay[kForgotten * kRealWidth], kRealWidth, 0);
  const DeltaCase::Result plain = result_of(gpu(), delta, {{kept(kTokens)}});

  for (float& value : delta.state) value *= 1e6F;
  for (float& value : std::span(delta.v).first(kForgotten * kRealWidth)) value *= 1e6F;
  const DeltaCase::Result loud = result_of(gpu(), delta, {{kept(kTokens)}});
  const auto later = [](const Floats& out) {
    return rows_of(out, kRealWidth, kForgotten, kTokens - kForgotten);
  };
  EXPECT_TRUE(is_within(later(loud.out), later(plain.out), 0));
  EXPECT_TRUE(is_within(loud.state, plain.state, 0));
}

// Each token overwrites the last at full strength, and is read back at once.
TEST_P(OnGpu, DeltaRuleStaysAccurateWhenKeysRepeat) {
  constexpr int64_t kTokens = 48;
  for (const float spread : {0.0F, 0.1F}) {
    DeltaCase delta = real_head(random_, kTokens);
    for (size_t i = kRealWidth; i < delta.k.size(); ++i) {
      delta.k[i] = std::sqrt(1 - spread * spread) * delta.k[i % kRealWidth] + spread * delta.k[i];
    }
    delta.q = delta.k;
    std::ranges::fill(delta.strength, 10);
    for (float& decay : delta.decay) decay = 1 - spread * spread * random_.unit();
    // An output sums the corrections of half a step on average, which cancel; their errors do not.
    expect_reference(gpu(), delta, {{kept(kTokens)}}, std::sqrt(8));
  }
}

// Decays that bf16 could not tell from 1, and writes too weak to wash an error out.
TEST_P(OnGpu, DeltaRuleDoesNotDriftOverALongMemory) {
  const int64_t tokens = on_hardware() ? 8192 : 512;
  DeltaCase delta = real_head(random_, tokens);
  for (float& decay : delta.decay) decay = 1 - 4e-4 * random_.unit();
  for (float& strength : delta.strength) strength -= 4;
  // The reference's own roundings in float32 add up like a random walk.
  expect_reference(gpu(), delta, {{kept(tokens)}}, fast() ? 1 : 0.1 * std::sqrt(tokens));
}

}  // namespace
}  // namespace longskim
