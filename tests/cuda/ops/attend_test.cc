#include "cuda/on_gpu.h"
#include "kernels/attention_case.h"

namespace longskim {
namespace {

constexpr RowFormat kKimiLatent{RowEncoding::kBf16, 576};
constexpr RowFormat kCompressedLatent{RowEncoding::kFp8, 512, 64};

struct Run {
  int64_t first, count;
  int64_t chunk = count;
};

enum class Products { kFloat32, kBf16 };

// The reference is slow, so it checks the ends of each run, and some of its middle.
void expect_right(Precision precision, Products products, const AttentionShape& shape,
                  std::initializer_list<Run> runs) {
  Random random(1);
  Attention attention(random, shape), expected = attention;
  const double bound = products == Products::kBf16 ? attention.bf16_bound() : attention.bound();
  Rig plain({"reference", precision}), gpu({"cuda", precision});
  if (products == Products::kBf16) gpu.align_rows();
  expected.load(plain);
  attention.load(gpu);
  for (const auto& [first, count, chunk] : runs) {
    SCOPED_TRACE(fmt::format("width {}: {} tokens from {}", shape.format.width, count, first));
    const Floats found = attention.attend(first, count, chunk);
    const int64_t step = shape.heads * shape.format.width > 4096 ? count / 2 + 1 : count / 64 + 1;
    for (int64_t row = 0; row < count - 1 + step; row += step) {
      const int64_t checked = std::min(row, count - 1);
      EXPECT_TRUE(is_within(rows_of(found, attention.out_cols(), checked, 1),
                            expected.attend(first + checked, 1), bound))
          << "row " << checked;
    }
    EXPECT_TRUE(std::ranges::all_of(found, [](float value) { return std::isfinite(value); }));
    if (on_hardware() || first == runs.begin()->first) {
      EXPECT_TRUE(has_same_bits(attention.attend(first, count, chunk), found));
    }
  }
}

TEST_P(OnGpu, AttentionOfAnyShapeAndStorage) {
  const AttentionShape shapes[] = {
      {.format = {RowEncoding::kF32, 18}, .heads = 6, .log_heads = 2, .own_values = true},
      {.format = {RowEncoding::kBf16, 11}, .heads = 13, .value_width = 5},
      {.format = {RowEncoding::kBf16, 142}, .heads = 2, .value_width = 131, .keep = 140},
      {.format = {RowEncoding::kBf16, 24}, .log_heads = 0, .window = 136, .sinks = true},
      {.format = {RowEncoding::kFp8, 88, 16}, .stride = 4, .keep = 24, .window = 9, .sinks = true},
      {.format = {RowEncoding::kFp8, 21, 2}, .stride = 4, .rows_per_page = 2},
      {.format = {RowEncoding::kInt8, 10}, .heads = 1},
      {.format = {RowEncoding::kFp4, 64}, .heads = 1, .stride = 3, .sinks = true},
      {.format = {RowEncoding::kF32, 16}, .sinks = true, .spread = 80},
      {.format = {RowEncoding::kBf16, 64}, .own_values = true}};  // real, but not aligned
  for (const AttentionShape& shape : shapes) {
    expect_right(GetParam(), Products::kFloat32, shape, {{299, 1}, {0, 5}, {122, 11, 4}});
  }
}

TEST(AttentionOnTensorCores, GroupedHeads) {
  expect_right(Precision::kFast, Products::kBf16,
               {.format = {RowEncoding::kBf16, 64}, .heads = 6, .log_heads = 2, .own_values = true},
               {{299, 1}, {0, 70}, {170, 100, 64}});
  expect_right(Precision::kFast, Products::kBf16,
               {.format = {RowEncoding::kBf16, 128}, .own_values = true, .spread = 6},
               {{297, 3, 1}, {240, 50}});
}

TEST(AttentionOnTensorCores, AllLatents) {
  expect_right(Precision::kFast, Products::kBf16,
               {.format = kKimiLatent, .heads = 96, .value_width = 512, .tokens = 140},
               {{139, 1}, {62, 3, 2}});
  expect_right(Precision::kFast, Products::kBf16,
               {.format = kKimiLatent, .heads = 8, .value_width = 512, .spread = 6}, {{250, 40}});
}

// Hopper has one kernel for few rows and one for many.
TEST(AttentionOnTensorCores, SelectedLatents) {
  expect_right(Precision::kFast, Products::kBf16,
               {.format = kKimiLatent, .heads = 40, .value_width = 512, .keep = 200, .spread = 4},
               {{299, 1}, {0, 2}, {290, 6}, {125, 13, 5}});
}

TEST(AttentionOnTensorCores, CompressedLatentsAWindowAndSinks) {
  AttentionShape shape{.format = kCompressedLatent,
                       .heads = 64,
                       .stride = 2,
                       .keep = 70,
                       .window = 40,
                       .sinks = true,
                       .spread = 3};
  expect_right(Precision::kFast, Products::kBf16, shape, {{299, 1}, {0, 2}, {200, 8, 5}});
  shape.keep = 0;
  shape.rows_per_page = 2;
  expect_right(Precision::kFast, Products::kBf16, shape, {{150, 1}, {0, 8}});
  shape.log_heads = 0;
  expect_right(Precision::kFast, Products::kBf16, shape, {{100, 2}});
}

TEST(AttentionOnTensorCores, LatentsOfFourBits) {
  expect_right(Precision::kFast, Products::kBf16,
               {.format = {RowEncoding::kFineFp4, 512}, .heads = 64, .keep = 70, .window = 40},
               {{299, 1}, {200, 8, 5}});
}

TEST(AttentionOnTensorCores, RealSizes) {
  if (!on_hardware()) GTEST_SKIP() << "too slow for the emulator";
  const AttentionShape shapes[] = {
      {.format = kKimiLatent, .heads = 96, .value_width = 512, .keep = 2048},
      {.format = kKimiLatent, .heads = 16, .value_width = 512},
      {.format = kCompressedLatent, .heads = 64, .stride = 4, .keep = 512, .window = 128},
      {.format = kCompressedLatent, .heads = 32, .window = 128, .sinks = true},
      {.format = {RowEncoding::kBf16, 128}, .heads = 40, .log_heads = 4, .own_values = true}};
  for (AttentionShape shape : shapes) {
    shape.spread = 4;
    shape.tokens = 4000;
    shape.first_query = 3860;
    shape.rows_per_page = 256;
    expect_right(Precision::kFast, Products::kBf16, shape, {{3999, 1}, {3860, 140, 100}});
  }
}

}  // namespace
}  // namespace longskim
