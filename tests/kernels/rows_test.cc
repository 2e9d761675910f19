// Ops that work within a row, and those that run along the sequence.
#include <cmath>

#include "delta_case.h"
#include "row_checks.h"

namespace longskim {
namespace {

TEST_P(Tuned, NormMatchesTheReference) { check_norm(GetParam(), random_); }

TEST_P(Tuned, AddIsExact) { check_add(GetParam(), random_); }

TEST_P(Tuned, GluMatchesTheReferenceFromTinyToSaturatedGates) { check_glu(GetParam(), random_); }

TEST_P(Tuned, GluPassesNanOn) { check_glu_of_nan(GetParam()); }

TEST_P(Tuned, MixMatchesTheReference) { check_mix(GetParam(), random_); }

TEST_P(Tuned, DecayMatchesTheReferenceInBothForms) { check_decay(GetParam(), random_); }

TEST_P(Tuned, ShortConvolutionReadsTheRingButNothingBeforeTheStart) {
  check_short_convolution(GetParam(), random_);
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
