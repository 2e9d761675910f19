// Whole tiny models on the GPU, against results from other implementations. Run from the root of
// the repository.
#include "base/floats.h"
#include "cuda/on_gpu.h"
#include "engine/golden.h"
#include "engine/tiny_model.h"

namespace longskim {
namespace {

EngineOptions on_gpu(Precision precision) {
  EngineOptions options{.precision = precision};
  options.device = DeviceChoice::kCuda;
  return options;
}

// Past the first group of 128 tokens, and past every top-k.
int64_t most_tokens() { return on_hardware() ? INT64_MAX : 132; }

std::string case_name(const testing::TestParamInfo<std::string>& info) {
  return as_test_name(info.param);
}

class GpuGolden : public testing::TestWithParam<std::string> {
 protected:
  const Golden golden_{".", GetParam()};
};

TEST_P(GpuGolden, ExactHasTheSameLogitsAndChoices) {
  const Outcome exact = run_golden(golden_, on_gpu(Precision::kExact), most_tokens());
  fmt::print("{}: largest error {:.2e}\n", GetParam(), exact.largest_error);
  EXPECT_FALSE(std::isnan(exact.rms_error));
  EXPECT_LE(exact.largest_error, 1e-3);
  EXPECT_EQ(exact.choices.first_difference, "");
}

TEST_P(GpuGolden, DraftLayersHaveTheSameLogits) {
  if (!golden_.has("draft_logits")) GTEST_SKIP() << "this model has no draft layers";
  EXPECT_LE(draft_error(golden_, on_gpu(Precision::kExact)), 1e-3);
}

TEST_P(GpuGolden, FastErrsAtMostTwiceAsMuchAsTheRoundedReference) {
  const Outcome fast = run_golden(golden_, on_gpu(Precision::kFast), most_tokens());
  const auto rounded = golden_.values<float>("fast_gpu");
  fmt::print("{}: RMS error {:.2f} of the rounded reference's\n", GetParam(),
             fast.rms_error / rounded[kRmsError]);
  EXPECT_LE(fast.rms_error, 2 * rounded[kRmsError]);
  EXPECT_LE(fast.largest_error, 2 * rounded[kLargestError]);
  EXPECT_LE(fast.choices.missed_keys, 2 * rounded[kMissedKeys]);
}

INSTANTIATE_TEST_SUITE_P(, GpuGolden, testing::ValuesIn(preset_names()), case_name);

class GpuFixture : public testing::TestWithParam<std::string> {};

TEST_P(GpuFixture, ExactHasTheSameLogits) {
  const auto folder = std::filesystem::path("../shared/data/fixtures") / GetParam();
  if (!std::filesystem::exists(folder)) GTEST_SKIP() << "there is no fixture in " << folder;
  const SafetensorsFile expected(folder / "expected.safetensors");
  const StoredTensor& stored_ids = expected.tensors().at("input_ids");
  const int64_t id_bytes = stored_ids.bytes() / stored_ids.elements();
  Tokens ids(std::min(stored_ids.elements(), most_tokens()));
  for (size_t i = 0; i < ids.size(); ++i) {
    ids[i] = load_unaligned<TokenId>(stored_ids.data + i * id_bytes);  // little-endian
  }

  EngineOptions options = on_gpu(Precision::kExact);
  options.context = std::ssize(ids);
  options.step = {.rows = std::ssize(ids), .logit_rows = std::ssize(ids)};
  Engine engine(folder, options);
  Sequence sequence = engine.new_sequence();
  const Chunk chunk{&sequence, ids, std::ssize(ids)};
  engine.runner().forward({&chunk, 1});
  engine.runner().commit();

  const uint8_t* wanted = expected.tensors().at("logits").data;
  float largest = 0;
  for (int64_t row = 0; row < chunk.logit_rows; ++row) {
    for (const float logit : engine.runner().logits(row)) {
      const float error = std::abs(logit - load_unaligned<float>(wanted));
      ASSERT_LE(error, 1e-3) << "at position " << row;
      largest = std::max(largest, error);
      wanted += sizeof logit;
    }
  }
  fmt::print("fixture {}: largest error {:.1e}\n", GetParam(), largest);
}

INSTANTIATE_TEST_SUITE_P(, GpuFixture,
                         testing::Values("llama", "qwen3", "deepseek-v4", "deepseek-v4-fp4",
                                         "kimi-linear", "kimi-k3", "kimi-k31", "deepseek-v3",
                                         "deepseek-v32", "deepseek-v32-fp8", "glm-5.2",
                                         "deepseek-v41", "deepseek-v41-fp4"),
                         case_name);

}  // namespace
}  // namespace longskim
