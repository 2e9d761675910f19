// --quantize int8.
#include "engine/quantize.h"

#include "base/stored_values.h"
#include "engine/cache/identity.h"
#include "engine/disk/streamed_weights.h"
#include "serving.h"

namespace longskim {
namespace {

EngineOptions int8_options() {
  return {.in_int8 = true, .threads = 2, .context = 256, .step = {40, 5, 4}};
}

std::vector<float> last_logits_in_chunks(Engine& engine, int64_t rows) {
  Random random(1);
  const Tokens tokens = continued({}, 40, random);
  Sequence sequence = engine.new_sequence();
  while (sequence.position() < 40) {
    run_and_commit(engine, {&sequence, std::span(tokens).subspan(sequence.position(), rows), 1});
  }
  return {engine.runner().logits(0).begin(), engine.runner().logits(0).end()};
}

TEST(Int8, EachValueIsWithinHalfAStepOfItsBlock) {
  constexpr int64_t kCols = 3 * kInt8Block + 5;
  Random random(1);
  std::vector<uint16_t> row(kCols);
  for (int64_t i = kInt8Block; i < kCols; ++i) {  // after a block of zeros
    row[i] = to_bf16(std::ldexp(random.centered(), -20 * static_cast<int>(i / kInt8Block)));
  }
  std::vector<uint8_t> codes(kCols), scales(16);
  quantize_row(reinterpret_cast<const uint8_t*>(row.data()), kCols, codes.data(), scales.data());
  const StoredMatrix matrix{Storage::kInt8, 1, kCols, codes.data(), Storage::kF32, scales.data(),
                            {1, kInt8Block}};
  for (int64_t first = 0; first < kCols; first += kInt8Block) {
    const int64_t end = std::min(first + kInt8Block, kCols);
    float largest = 0;
    for (int64_t i = first; i < end; ++i) largest = std::max(largest, std::abs(from_bf16(row[i])));
    for (int64_t i = first; i < end; ++i) {
      EXPECT_NEAR(value_at(matrix, 0, i), from_bf16(row[i]), largest / 253.9) << i;
    }
  }
}

TEST(Int8, AWeightThatIsNotFiniteStaysSo) {
  for (const float value : {NAN, INFINITY}) {
    const uint16_t row[] = {to_bf16(1), to_bf16(value)};
    uint8_t codes[2];
    float scale = 0;
    quantize_row(reinterpret_cast<const uint8_t*>(row), 2, codes,
                 reinterpret_cast<uint8_t*>(&scale));
    EXPECT_FALSE(std::isfinite(scale));
  }
}

class Int8OfEachFamily : public testing::TestWithParam<std::string> {
 protected:
  const TinyModel model_{GetParam()};
  Engine engine_{model_.path(), int8_options()};
};

TEST_P(Int8OfEachFamily, LeavesWhatChoosesAsStored) {
  using testing::ContainsRegex;
  int64_t converted = 0;
  for (size_t id = 0; const StoredMatrix& stored : engine_.weights().stored()) {
    const std::string& name = engine_.model().tensors().entries[id++].name;
    if (stored.storage != Storage::kInt8) continue;
    ++converted;
    EXPECT_THAT(name, testing::Not(ContainsRegex(R"(indexer|compressor|\.gate\.weight)")));
  }
  EXPECT_GT(converted, 0);
}

TEST_P(Int8OfEachFamily, GivesTheSameBitsInAnyChunksAndKeepsItsStateApart) {
  const std::vector<float> found = last_logits_in_chunks(engine_, 40);
  EXPECT_TRUE(last_logits_in_chunks(engine_, 1) == found);
  EngineOptions options = int8_options();
  options.in_int8 = false;
  Engine as_stored(model_.path(), options);
  EXPECT_FALSE(last_logits_in_chunks(as_stored, 40) == found);
  EXPECT_LT(engine_.budget().used(), as_stored.budget().used());
  EXPECT_NE(describe_state(engine_), describe_state(as_stored));
}

INSTANTIATE_TEST_SUITE_P(, Int8OfEachFamily,
                         testing::Values("kimi-k3.1-pro", "glm-5.2", "deepseek-v4-flash", "qwen3"),
                         named_by_preset);

TEST(Int8, StaysInMemoryWhileExpertsStream) {
  const TinyModel model("kimi-k3.1-pro");
  EngineOptions options = int8_options();
  Engine resident(model.path(), options);
  options.memory = resident.budget().used() + resident.model().state().sequence_bytes(256) - 1;
  Engine streaming(model.path(), options);
  ASSERT_NE(streaming.route().streamed, nullptr);
  EXPECT_TRUE(last_logits_in_chunks(streaming, 8) == last_logits_in_chunks(resident, 40));
}

TEST(Int8, ExpertsThatDoNotFitAreRefusedWithTheRemedy) {
  const TinyModel model("glm-5.2");
  EngineOptions options = int8_options();
  options.memory = Engine(model.path(), options).budget().used();
  EXPECT_THAT([&] { Engine(model.path(), options); }, is_refused_with("short", "--quantize"));
}

}  // namespace
}  // namespace longskim
