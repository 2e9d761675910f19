// The small ops that work within a row. None of them depends on the precision.
#include "cuda/on_gpu.h"
#include "kernels/row_checks.h"

namespace longskim {
namespace {

class SmallRows : public testing::Test {
 protected:
  Random random_{1};
};

TEST_F(SmallRows, NormMatchesTheReference) { check_norm(kGpu, random_); }
TEST_F(SmallRows, AddIsExact) { check_add(kGpu, random_); }
TEST_F(SmallRows, GluMatchesTheReference) { check_glu(kGpu, random_); }
TEST_F(SmallRows, GluPassesNanOn) { check_glu_of_nan(kGpu); }
TEST_F(SmallRows, MixMatchesTheReference) { check_mix(kGpu, random_); }
TEST_F(SmallRows, DecayMatchesTheReference) { check_decay(kGpu, random_); }

TEST_F(SmallRows, ShortConvolutionReadsTheRingButNothingBeforeTheStart) {
  check_short_convolution(kGpu, random_);
}

TEST_F(SmallRows, NormTakesManyHeadsOrOneLongRow) {
  const int64_t many = on_hardware() ? 600 : 5;
  for (const auto& [rows, heads, width] :
       {std::array<int64_t, 3>{1, 64, 512}, {1, 1, 28672}, {many, 24, 128}, {many, 1, 1536}}) {
    const Floats x = random_floats(random_, rows * heads * width);
    const Floats weight = random_floats(random_, width);
    const int64_t cols = heads * width;
    const float eps = 1e-6F;
    EXPECT_TRUE(matches_reference(
        kGpu, 0, kRounding,
        [&](Rig& rig) {
          const Tensor in_place = rig.tensor(x, cols);
          rig.run(ops::Norm{in_place, in_place, std::ssize(weight), eps, rig.vector(weight)});
          return in_place;
        }))
        << heads << " of " << width;
  }
}

TEST_F(SmallRows, SoftmaxMatchesTheReference) {
  for (const int64_t width : {1, 9, 70, 600}) {
    const Floats x = random_floats(random_, 5 * width, 60);
    EXPECT_TRUE(matches_reference(kGpu, 1e-30, 2 * kRounding, [&](Rig& rig) {
      const Tensor in_place = rig.tensor(x, width);
      rig.run(ops::Softmax{in_place});
      return in_place;
    })) << width;
  }
}

TEST_F(SmallRows, StreamGatesMatchTheReference) {
  for (const int64_t n : {1, 3, 4, 5, 64}) {
    const Floats z = random_floats(random_, kRows * n * (n + 2), 2);
    const Floats base = random_floats(random_, n * (n + 2));
    for (const int64_t rounds : {0, 1, 20}) {
      EXPECT_TRUE(matches_reference(
          kGpu, 2 * kRounding, 0,
          [&](Rig& rig) {
            const Tensor both = rig.blank(kRows, rounds > 0 ? n * (n + 2) : n);
            const Tensor projected = rig.tensor(z, n * (n + 2)).columns(0, both.cols);
            const Weight scales = rig.vector({0.5F, 2, 1.25F}), bases = rig.vector(base);
            rig.run(ops::ReadGates{projected, scales, bases, both.columns(0, n), 1e-3F});
            if (rounds > 0) {
              rig.run(ops::WriteGates{projected, scales, bases, both.columns(n, both.cols - n),
                                      rounds, 1e-3F});
            }
            return both;
          }))
          << n << " streams, " << rounds << " rounds";
    }
  }
}

TEST_F(SmallRows, AnglesStayAccurateAtAMillionPositions) {
  Floats frequencies(32);
  for (int i = 0; i < 32; ++i) frequencies[i] = std::pow(1e4F, static_cast<float>(-i) / 32);
  EXPECT_TRUE(matches_reference(kGpu, kRounding / 4, 0, [&](Rig& rig) {
    const Tensor out = rig.blank(45, 64);
    rig.run(ops::Angles{rig.batch({{.rows = 5}, {.rows = 40, .position = 1'048'530}}),
                        rig.vector(frequencies), out, -3});
    return out;
  }));
}

TEST_F(SmallRows, RotateTurnsEitherEndOfEachHead) {
  for (const auto& shape : {std::pair{18, 18}, std::pair{21, 6}, std::pair{512, 64}}) {
    const int64_t width = shape.first, turned = shape.second, cols = 9 * width;
    const Floats x = random_floats(random_, kRows * cols);
    const Floats angles = random_floats(random_, kRows * turned, 0.5F);
    for (int form = 0; form < 8; ++form) {
      EXPECT_TRUE(matches_reference(kGpu, kRounding / 2, 0,
                                    [&](Rig& rig) {
                                      const Tensor in_place = rig.tensor(x, cols);
                                      rig.run(ops::Rotate{
                                          in_place, rig.tensor(angles, turned), width,
                                          form & 1 ? ops::Pairing::kSplit : ops::Pairing::kAdjacent,
                                          (form & 2) != 0, (form & 4) != 0});
                                      return in_place;
                                    }))
          << width << ", form " << form;
    }
  }
}

TEST_F(SmallRows, HadamardIsExact) {
  for (const int64_t width : {1, 2, 4, 32, 128, 1024}) {
    const Floats x = random_floats(random_, kRows * 5 * width);
    EXPECT_TRUE(matches_reference(kGpu, 0, 0, [&](Rig& rig) {
      const Tensor in_place = rig.tensor(x, 5 * width);
      rig.run(ops::Hadamard{in_place, width});
      return in_place;
    })) << width;
  }
}

TEST_F(SmallRows, ExpertScoresMatchTheReference) {
  const Floats x = random_floats(random_, kRows * 896, 20);
  for (const ops::Scoring scoring : {ops::Scoring::kSigmoid, ops::Scoring::kSqrtSoftplus}) {
    EXPECT_TRUE(matches_reference(kGpu, 0, kRounding, [&](Rig& rig) {
      const Tensor in_place = rig.tensor(x, 896);
      rig.run(ops::ScoreExperts{in_place, scoring});
      return in_place;
    }));
  }
}

TEST_F(SmallRows, ExpertsAreChosenAsByTheReferenceEvenAmongTies) {
  struct Case {
    int64_t experts, k, groups = 1, open_groups = 1;
  };
  constexpr int64_t kTokens = 18;
  for (const Case& c : {Case{1, 1}, Case{12, 12}, Case{256, 6}, Case{896, 16}, Case{1500, 40},
                        Case{12, 3, 4, 2}, Case{256, 8, 8, 4}, Case{96, 5, 32, 2}}) {
    Floats scores = random_floats(random_, kTokens * c.experts);
    Floats bias = random_floats(random_, c.experts);
    for (float& value : std::span(scores).first(kTokens / 2 * c.experts)) value = std::round(value);
    for (float& value : bias) value = std::round(value) / 4;
    EXPECT_TRUE(has_reference_bytes(kGpu,
                                    [&](Rig& rig) {
                                      const Tensor choices = rig.blank(kTokens, c.k, Element::kI32);
                                      rig.run(ops::ChooseExperts{rig.tensor(scores, c.experts),
                                                                 rig.vector(bias), choices,
                                                                 c.groups, c.open_groups});
                                      return choices;
                                    }))
        << c.k << " of " << c.experts;
  }
}

TEST_F(SmallRows, SharesFollowTheSortedChoicesEvenRepeatedOnes) {
  constexpr int64_t kExperts = 50;
  Floats scores(kRows * kExperts);
  for (float& score : scores) score = static_cast<float>(random_.unit());
  for (const int64_t k : {1, 16, 45}) {
    Ids ids(kRows * k);
    for (int32_t& id : ids) id = static_cast<int32_t>(random_.below(kExperts));
    const auto shared = [&](bool normalize, Tensor ops::ShareExperts::*result) {
      return [&, normalize, result](Rig& rig) {
        const ops::ShareExperts op{rig.tensor(scores, kExperts), rig.ids(ids, k),
                                   rig.blank(kRows, k), 1.5F, normalize};
        rig.run(op);
        return op.*result;
      };
    };
    EXPECT_TRUE(has_reference_bytes(kGpu, shared(true, &ops::ShareExperts::choices))) << k;
    EXPECT_TRUE(has_reference_bytes(kGpu, shared(false, &ops::ShareExperts::shares))) << k;
    EXPECT_TRUE(matches_reference(kGpu, 0, kRounding, shared(true, &ops::ShareExperts::shares)));
  }
}

}  // namespace
}  // namespace longskim
