#include "golden.h"

#include "tiny_model.h"

namespace longskim {
namespace {

using PresetAndKernels = std::tuple<std::string, std::string>;

class GoldenTest : public testing::TestWithParam<PresetAndKernels> {
 protected:
  Outcome run(Precision precision) const {
    return run_golden(golden_, {.precision = precision, .kernels = kernels_, .threads = 1});
  }

  const std::string preset_ = std::get<0>(GetParam());
  const std::string kernels_ = std::get<1>(GetParam());
  const Golden golden_{repository_root(), preset_};
};

TEST_P(GoldenTest, ExactHasTheSameLogitsAndChoices) {
  const Outcome exact = run(Precision::kExact);
  fmt::print("largest error {:.2e}\n", exact.largest_error);
  EXPECT_FALSE(std::isnan(exact.rms_error));
  EXPECT_LE(exact.largest_error, 1e-3);
  EXPECT_EQ(exact.choices.first_difference, "");
}

TEST_P(GoldenTest, FastErrsAtMostTwiceAsMuchAsTheRoundedReference) {
  const Outcome fast = run(Precision::kFast);
  const auto rounded = golden_.values<float>(kernels_ == "avx512-bf16" ? "fast_bf16" : "fast");
  fmt::print("over the rounded reference's: RMS error {:.3f}, largest {:.3f}, missed keys {}/{}\n",
             fast.rms_error / rounded[kRmsError], fast.largest_error / rounded[kLargestError],
             fast.choices.missed_keys, rounded[kMissedKeys]);
  EXPECT_LE(fast.rms_error, 2 * rounded[kRmsError]);
  EXPECT_LE(fast.largest_error, 2 * rounded[kLargestError]);
  // Forcing hides the indexers from the logits, so their narrow keys are judged by what they chose.
  EXPECT_LE(fast.choices.missed_keys, 2 * rounded[kMissedKeys]);
  fmt::print("RMS error {:.4f}\n", fast.rms_error);
  if (fast.choices.keys == 0) return;
  const auto overlap = [&](double missed) { return 100 - 100 * missed / fast.choices.keys; };
  const double vendors = overlap(golden_.values<float>("vendor_indexer")[kMissedKeys]);
  fmt::print("overlap {:.1f}%, and {:.1f}% as the vendor rounds\n",
             overlap(fast.choices.missed_keys), vendors);
  EXPECT_GE(overlap(fast.choices.missed_keys), vendors - 1);
}

TEST_P(GoldenTest, DraftLayersHaveTheSameLogits) {
  if (!golden_.has("draft_logits")) GTEST_SKIP() << "this model has no draft layers";
  EXPECT_LE(
      draft_error(golden_, {.precision = Precision::kExact, .kernels = kernels_, .threads = 1}),
      1e-3);
}

std::string case_name(const testing::TestParamInfo<PresetAndKernels>& info) {
  return as_test_name(std::get<0>(info.param) + "_" + std::get<1>(info.param));
}

// The reference kernels are slow, so they get one preset of each family: that with most mechanisms.
std::vector<PresetAndKernels> cases() {
  const std::set<std::string> for_reference = {"qwen3", "deepseek-v4-flash", "kimi-k3.1-pro"};
  std::vector<PresetAndKernels> cases;
  for (const std::string& preset : preset_names()) {
    for (const std::string& kernels : available_kernels()) {
      if (kernels == "reference" && !for_reference.contains(preset)) continue;
      cases.emplace_back(preset, kernels);
    }
  }
  return cases;
}

INSTANTIATE_TEST_SUITE_P(Presets, GoldenTest, testing::ValuesIn(cases()), case_name);

}  // namespace
}  // namespace longskim
