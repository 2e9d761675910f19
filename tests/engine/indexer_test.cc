#include "layers/indexer.h"

#include <gtest/gtest.h>

#include <numeric>

#include "base/random.h"
#include "engine/local_experts.h"

namespace longskim {
namespace {

// Each token's query is its own key. The keys are equally long, so no other can match as well.
TEST(Indexer, RanksAMatchingKeyFirstAfterTheHadamardTransform) {
  constexpr int64_t kTokens = 64, kWidth = 32, kBytes = 1 << 20;
  Random random(1);
  std::vector<float> keys(kTokens * kWidth), identity(kWidth * kWidth);
  const std::vector<float> ones(kTokens * kWidth, 1);
  for (float& value : keys) value = random.below(2) == 0 ? -1 : 1;
  for (int64_t i = 0; i < kWidth; ++i) identity[i * kWidth + i] = 1;

  Budget budget{int64_t{1} << 30};
  const auto backend = make_backend("auto", Precision::kFast, 1, budget);
  backend->reserve_workspace(16 * kBytes);
  const auto memory = backend->allocate(kBytes, "a test");
  Arena arena(memory->address(), kBytes);
  const auto uploaded = [&](Element element, int64_t rows, int64_t cols, const auto& values) {
    const Tensor tensor = arena.take(element, rows, cols);
    backend->upload(tensor.address, std::as_bytes(std::span(values)));
    return tensor;
  };
  const auto placed = [&](int32_t id, int64_t rows, const std::vector<float>& values) {
    backend->place(id,
                   {Storage::kF32, rows, kWidth, reinterpret_cast<const uint8_t*>(values.data())},
                   WeightUse::kMatrix);
    return Weight{id, rows, kWidth};
  };
  const Indexer indexer{.query = placed(0, kWidth, identity),
                        .head_weights = placed(1, 1, ones),
                        .keys = {{RowEncoding::kFp4, kWidth}, 1, 1, kTokens},
                        .top_k = 1,
                        .spreads = true};

  const Address pages[] = {
      arena.take(Element::kByte, kTokens, encoded_bytes(indexer.keys.format)).address};
  const ChunkInfo chunks[] = {
      {.rows = kTokens, .page_table = uploaded(Element::kByte, 1, sizeof pages, pages).address}};
  const Batch batch{uploaded(Element::kByte, 1, sizeof chunks, chunks),
                    uploaded(Element::kI32, kTokens, 1, std::vector<int32_t>(kTokens))};
  Tentative tentative;
  LocalExperts experts;
  Step step(*backend, arena, batch, tentative, experts, nullptr);
  const Tensor selection = step.tensor(kTokens, indexer.top_k, Element::kI32);
  indexer.file(step, uploaded(Element::kF32, kTokens, kWidth, keys));
  step.run(indexer.search(step, uploaded(Element::kF32, kTokens, kWidth, ones),
                          uploaded(Element::kF32, kTokens, kWidth, keys), nullptr, selection));

  std::vector<int32_t> found(kTokens), expected(kTokens);
  backend->download(selection.address, std::as_writable_bytes(std::span(found)));
  std::iota(expected.begin(), expected.end(), 0);
  EXPECT_EQ(found, expected);
}

}  // namespace
}  // namespace longskim
