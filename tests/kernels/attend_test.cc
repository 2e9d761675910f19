#include <sys/mman.h>

#include <algorithm>
#include <cmath>

#include "attention_case.h"
#include "base/arithmetic.h"

namespace longskim {
namespace {

double bound_of(const Attention& attention, const KernelSet& kernels, const AttentionShape& shape) {
  if (kernels.precision == Precision::kFast && shape.format.encoding != RowEncoding::kF32) {
    if (kernels.name == "avx512-bf16") return attention.bf16_bound();
    if (kernels.name == "avx2" && shape.heads >= 16 && shape.format.width > 64) {
      return attention.int16_bound();
    }
  }
  return attention.bound();
}

// Compares some tokens with the reference, and with themselves in other batches and threads.
void expect_right_in_any_batch(const KernelSet& kernels, Random& random,
                               const AttentionShape& shape) {
  struct Run {
    int64_t first, count;
  };
  const Run runs[] = {{0, 6}, {110, 40}, {shape.tokens - 2, 2}};
  Attention attention(random, shape);
  const double bound = bound_of(attention, kernels, shape);
  Rig plain({"reference", kernels.precision}), one_thread(kernels), threads(kernels, 3);
  Attention expected = attention, shared_out = attention;
  expected.load(plain);
  attention.load(one_thread);
  shared_out.load(threads);
  for (const auto& [first, count] : runs) {
    SCOPED_TRACE(fmt::format("{} tokens from {}", count, first));
    const Floats whole = attention.attend(first, count);
    for (const int64_t row : {int64_t{0}, count - 1}) {
      const Floats found = rows_of(whole, attention.out_cols(), row, 1);
      EXPECT_TRUE(is_within(found, expected.attend(first + row, 1), bound));
      EXPECT_TRUE(has_same_bits(shared_out.attend(first + row, 1), found));
    }
    EXPECT_TRUE(std::ranges::all_of(whole, [](float value) { return std::isfinite(value); }));
    EXPECT_TRUE(has_same_bits(shared_out.attend(first, count, 1), whole));
    EXPECT_TRUE(has_same_bits(shared_out.attend(first, count, 7), whole));
  }
}

TEST_P(Tuned, AttentionWithGroupedHeadsAndSeparateValues) {
  for (const RowFormat format : {RowFormat{RowEncoding::kF32, 18}, {RowEncoding::kBf16, 64}}) {
    expect_right_in_any_batch(GetParam(), random_,
                              {.format = format, .heads = 6, .log_heads = 2, .own_values = true});
  }
}

TEST_P(Tuned, AttentionWhoseValuesAreTheStartOfItsKeys) {
  expect_right_in_any_batch(GetParam(), random_,
                            {.format = {RowEncoding::kBf16, 576}, .heads = 2, .value_width = 512});
  expect_right_in_any_batch(GetParam(), random_,
                            {.format = {RowEncoding::kBf16, 11}, .heads = 97, .value_width = 5});
}

TEST_P(Tuned, AttentionOverSelectedRows) {
  for (const int64_t keep : {5, 140}) {
    expect_right_in_any_batch(
        GetParam(), random_, {.format = {RowEncoding::kBf16, 62}, .value_width = 52, .keep = keep});
  }
}

TEST_P(Tuned, AttentionOverAWindowAlone) {
  for (const int64_t window : {1, 40, 136}) {
    expect_right_in_any_batch(
        GetParam(), random_,
        {.format = {RowEncoding::kBf16, 24}, .log_heads = 0, .window = window, .sinks = true});
  }
}

TEST_P(Tuned, AttentionOverCompressedRowsAWindowAndSinks) {
  for (const RowFormat format : {RowFormat{RowEncoding::kFp8, 88, 16},
                                 {RowEncoding::kFp8, 512, 64},
                                 {RowEncoding::kFp8, 21, 2},
                                 {RowEncoding::kFineFp4, 80},
                                 {RowEncoding::kFineFp4, 512},
                                 {RowEncoding::kF32, 88}}) {
    for (const int64_t keep : {0, 24}) {
      SCOPED_TRACE(fmt::format("width {}, keeping {}", format.width, keep));
      expect_right_in_any_batch(
          GetParam(), random_,
          {.format = format, .heads = 2, .stride = 4, .keep = keep, .window = 9, .sinks = true});
    }
  }
}

TEST_P(Tuned, AttentionOfManyHeadsOverRowsThatTheyShare) {
  const AttentionShape shapes[] = {
      {.format = {RowEncoding::kBf16, 576}, .heads = 16, .value_width = 512, .keep = 140},
      {.format = {RowEncoding::kBf16, 96}, .heads = 19, .value_width = 16},
      {.format = {RowEncoding::kBf16, 96}, .heads = 101, .keep = 7},
      {.format = {RowEncoding::kFp8, 192, 64},
       .heads = 17,
       .stride = 4,
       .window = 9,
       .sinks = true},
      {.format = {RowEncoding::kFineFp4, 128}, .heads = 16, .stride = 4, .keep = 24, .window = 9}};
  for (const AttentionShape& shape : shapes) {
    SCOPED_TRACE(fmt::format("width {}", shape.format.width));
    expect_right_in_any_batch(GetParam(), random_, shape);
  }
}

TEST_P(Tuned, AttentionOfManyHeadsOverRowsOfUnevenColumns) {
  const std::pair<const char*, float (*)(float, int64_t)> kinds[] = {
      {"rotated columns far above the values",
       [](float x, int64_t col) { return col < 64 ? x / 1000 : x; }},
      {"the largest dot products", [](float x, int64_t /*col*/) { return 1 + x / 16; }},
      {"the largest words, and a part of zeros",
       [](float x, int64_t col) { return col == 5 ? -2 - x : 0; }}};
  for (const auto& [name, entry] : kinds) {
    SCOPED_TRACE(name);
    expect_right_in_any_batch(
        GetParam(), random_,
        {.format = {RowEncoding::kBf16, 128}, .heads = 16, .value_width = 64, .entry = entry});
  }
}

TEST_P(Tuned, AttentionWithScoresThatWouldOverflowAPlainSoftmax) {
  expect_right_in_any_batch(GetParam(), random_,
                            {.format = {RowEncoding::kF32, 16}, .sinks = true, .spread = 80});
}

TEST_P(Tuned, LogsPastFourGibibytesGiveTheSameResults) {
  constexpr AttentionShape kShape{.format = {RowEncoding::kF32, 8}};
  constexpr int64_t kPages = ceil_div(kShape.tokens, kShape.rows_per_page);
  constexpr int64_t kPageBytes = 64 << 10;
  constexpr int64_t kBytes = (int64_t{4} << 30) + (kPages + 1) * kPageBytes;
  void* const mapping = mmap(nullptr, kBytes, PROT_READ | PROT_WRITE,
                             MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  if (mapping == MAP_FAILED) GTEST_SKIP() << "the system allows no sparse mapping of 4 GiB";
  std::vector<Address> pages;
  for (int64_t page = kPages - 1; page >= 0; --page) {
    pages.push_back(static_cast<Address>(reinterpret_cast<uintptr_t>(mapping)) + page * kPageBytes);
  }

  const RowFormat format = kShape.format;
  Attention attention(random_, kShape);
  const Floats query = random_floats(random_, format.width);
  const auto results_at = [&](int64_t offset) {
    Rig rig(GetParam(), 2);
    const Address table = rig.page_table(pages);
    attention.load(rig, offset, table);
    const Tensor selection = rig.blank(1, 20, Element::kI32);
    rig.run(ops::Select{rig.batch({{.rows = 1, .position = 299, .page_table = table}}),
                        rig.tensor(query, format.width), rig.tensor({1}, 1),
                        Log{format, 1, 1, kShape.rows_per_page, offset}, selection});
    return std::pair(attention.attend(290, 10), rig.read<int32_t>(selection));
  };
  // The far runs come first: an offset that wrapped around would leave its rows near the start.
  const auto past_two = results_at((int64_t{2} << 30) + 64);
  const auto past_four = results_at((int64_t{4} << 30) + 64);
  const std::span start(static_cast<const uint8_t*>(mapping), kPages * kPageBytes);
  EXPECT_EQ(std::ranges::count(start, 0), std::ssize(start));
  const auto near = results_at(0);
  EXPECT_EQ(past_two, near);
  EXPECT_EQ(past_four, near);
  munmap(mapping, kBytes);
}

}  // namespace
}  // namespace longskim
