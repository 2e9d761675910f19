// Ops that work within a row, and those that run along the sequence.
#include <cmath>
#include <functional>

#include "delta_case.h"
#include "rig.h"

namespace longskim {
namespace {

constexpr int64_t kWidths[] = {1, 7, 16, 83, 4099};
constexpr int64_t kRows = 3;

// Runs some ops on a rig, and returns the tensor that holds their result.
using Program = std::function<Tensor(Rig&)>;

Floats result_of(const KernelSet& kernels, int threads, const Program& program) {
  Rig rig(kernels, threads);
  return rig.read(program(rig));
}

// Each value may be off by `absolute` plus `relative` times its size.
testing::AssertionResult matches_reference(const KernelSet& kernels, double absolute,
                                           double relative, const Program& program) {
  const Floats expected = result_of({"reference", kernels.precision}, 1, program);
  std::vector<double> bounds;
  for (const float value : expected) {
    if (!std::isfinite(value)) return testing::AssertionFailure() << "the reference gave " << value;
    bounds.push_back(absolute + relative * std::fabs(value));
  }
  return is_within(result_of(kernels, 2, program), expected, bounds);
}

TEST_P(Tuned, NormMatchesTheReference) {
  for (const int64_t width : kWidths) {
    const Floats x = random_floats(random_, kRows * 2 * width, 30);
    const Floats weight = random_floats(random_, width);
    const Floats bias = random_floats(random_, width);
    const double bound = 4 * kRounding * (1 + longest_row(weight, 1));
    EXPECT_TRUE(matches_reference(GetParam(), 0, kRounding, [&](Rig& rig) {
      const Tensor in_place = rig.tensor(x, 2 * width);
      rig.run(ops::Norm{.x = in_place, .out = in_place, .width = width, .eps = 9, .scale = 0.3F});
      return in_place;
    })) << width;
    EXPECT_TRUE(matches_reference(GetParam(), bound, 0, [&](Rig& rig) {
      const Tensor out = rig.blank(kRows, 2 * width);
      rig.run(ops::Norm{rig.tensor(x, 2 * width), out, width, 1e-5F, rig.vector(weight),
                        rig.vector(bias), 1, true});
      return out;
    })) << width;
  }
}

TEST_P(Tuned, AddIsExact) {
  for (const int64_t width : kWidths) {
    const Floats x = random_floats(random_, kRows * width);
    const Floats y = random_floats(random_, kRows * width);
    EXPECT_TRUE(matches_reference(GetParam(), 0, 0, [&](Rig& rig) {
      const Tensor out = rig.tensor(y, width);
      rig.run(ops::Add{rig.tensor(x, width), out});
      return out;
    })) << width;
  }
}

TEST_P(Tuned, GluMatchesTheReferenceFromTinyToSaturatedGates) {
  using Kind = Activation::Kind;
  const Activation activations[] = {
      {Kind::kSigmoid}, {Kind::kSilu}, {Kind::kSilu, 2, 3}, {Kind::kSitu, 4, 25}};
  for (const Activation& activation : activations) {
    for (const float spread : {1e-4F, 3.0F, 200.0F}) {
      constexpr int64_t kWidth = 83;
      const Floats gate = random_floats(random_, kRows * kWidth, spread);
      const Floats value = random_floats(random_, kRows * kWidth, spread);
      EXPECT_TRUE(matches_reference(
          GetParam(), 1e-30, kRounding,
          [&](Rig& rig) {
            const Tensor in_place = rig.tensor(gate, kWidth);
            rig.run(ops::Glu{in_place, rig.tensor(value, kWidth), in_place, activation});
            return in_place;
          }))
          << static_cast<int>(activation.kind) << ", spread " << spread;
    }
  }
}

TEST_P(Tuned, GluPassesNanOn) {
  using Kind = Activation::Kind;
  for (const Kind kind : {Kind::kSigmoid, Kind::kSilu, Kind::kSitu}) {
    const Floats found = result_of(GetParam(), 1, [&](Rig& rig) {
      const Tensor out = rig.tensor({0, 0, 1}, 3);
      rig.run(ops::Glu{rig.tensor({NAN, 1, 1}, 3), rig.tensor({1, NAN, 0}, 3), out, {kind, 2, 2}});
      return out;
    });
    EXPECT_TRUE(is_within(found, {NAN, NAN, 0}, 0)) << static_cast<int>(kind);
  }
}

TEST_P(Tuned, MixMatchesTheReference) {
  for (const int64_t width : kWidths) {
    for (const auto& [sources, outputs] : {std::pair{1, 1}, std::pair{5, 4}, std::pair{3, 7}}) {
      const Floats x = random_floats(random_, kRows * sources * width);
      const Floats weights = random_floats(random_, kRows * sources * outputs);
      const double bound = kRounding * longest_row(weights, sources) * longest_row(x, 1);
      const int64_t x_cols = sources * width, out_cols = outputs * width;
      EXPECT_TRUE(matches_reference(
          GetParam(), bound, 0,
          [&](Rig& rig) {
            const Tensor out = rig.blank(kRows, out_cols);
            rig.run(ops::Mix{rig.tensor(x, x_cols),
                             rig.tensor(weights, std::ssize(weights) / kRows), out, width});
            return out;
          }))
          << sources << " into " << outputs << " of " << width;
    }
  }
}

TEST_P(Tuned, DecayMatchesTheReferenceInBothForms) {
  constexpr int64_t kHeads = 3, kWidth = 37;
  const Floats x = random_floats(random_, kRows * kHeads * kWidth, 12);
  const Floats bias = random_floats(random_, kHeads * kWidth);
  for (const float lower_bound : {0.0F, -5.0F}) {
    EXPECT_TRUE(matches_reference(GetParam(), kRounding / 2, 0, [&](Rig& rig) {
      const Tensor in_place = rig.tensor(x, kHeads * kWidth);
      rig.run(
          ops::Decay{in_place, rig.vector(bias), rig.vector({-3, 0, 2.7F}), kHeads, lower_bound});
      return in_place;
    })) << lower_bound;
  }
}

TEST_P(Tuned, ShortConvolutionReadsTheRingButNothingBeforeTheStart) {
  constexpr int64_t kTaps = 4, kTokens = 11;
  for (const int64_t width : kWidths) {
    const Floats x = random_floats(random_, kTokens * width);
    const Floats taps = random_floats(random_, kTaps * width);
    const auto in_chunks_of = [&](int64_t size) {
      return [&, size](Rig& rig) {
        const Carry ring{{RowEncoding::kF32, width}, kTaps - 1, 64};
        const Address carries = rig.memory(ring.offset + ring.rows * 4 * width);
        const Tensor all = rig.tensor(x, width);
        const Tensor out = rig.blank(kTokens, width);
        for (int64_t first = 0; first < kTokens; first += size) {
          const int64_t rows = std::min(size, kTokens - first);
          const Batch batch = rig.batch(
              {{.rows = rows, .position = first, .carries = carries, .updates_carries = 1}});
          const History history{ring, all.row_range(first, rows)};
          rig.run(ops::ShortConvolution{batch, history, rig.vector(taps, kTaps),
                                        out.row_range(first, rows)});
          rig.run(ops::Remember{batch, history});
        }
        return out;
      };
    };
    const double bound = kRounding * kTaps * longest_row(taps, 1) * longest_row(x, 1);
    EXPECT_TRUE(matches_reference(GetParam(), bound, 0, in_chunks_of(kTokens))) << width;
    const Floats whole = result_of(GetParam(), 1, in_chunks_of(kTokens));
    for (const int64_t size : {1, 2, 5}) {
      EXPECT_TRUE(has_same_bits(result_of(GetParam(), 2, in_chunks_of(size)), whole)) << width;
    }
  }
}

TEST_P(Tuned, DeltaRuleMatchesTheReferenceAndIgnoresChunking) {
  const DeltaCase cases[] = {{random_, 1, 5, 1000}, {random_, 3, 36, 66}, {random_, 1, 128, 9}};
  for (const DeltaCase& delta : cases) {
    const DeltaCase::Result expected = delta.run(reference(), 1, 1000);
    const DeltaCase::Result whole = delta.run(GetParam(), 1, 1000);
    EXPECT_TRUE(is_within(whole.out, expected.out, delta.bound()));
    EXPECT_TRUE(is_within(whole.state, expected.state, delta.bound()));
    for (const int64_t chunk : {1, 63, 64, 65}) {
      const DeltaCase::Result chunked = delta.run(GetParam(), 2, chunk);
      EXPECT_TRUE(has_same_bits(chunked.out, whole.out)) << chunk;
      EXPECT_TRUE(has_same_bits(chunked.state, whole.state)) << chunk;
    }
  }
}

TEST_P(Tuned, DeltaRuleLeavesTheStateOfATentativeChunkAlone) {
  const DeltaCase delta(random_, 2, 20, 5);
  const DeltaCase::Result tentative = delta.run(GetParam(), 2, 5, false);
  EXPECT_TRUE(has_same_bits(tentative.state, delta.state));
  EXPECT_TRUE(has_same_bits(tentative.out, delta.run(GetParam(), 2, 5).out));
}

}  // namespace
}  // namespace longskim
