#include <fmt/format.h>

#include "cuda/on_gpu.h"
#include "kernels/selection.h"

namespace longskim {
namespace {

struct Shape {
  RowEncoding encoding;
  int64_t heads, width, rows_per_page;

  Selection selecting(int64_t keep, std::vector<Rows> chunks, int64_t stride = 1) const {
    const bool real = width == 128;
    return {.log = {{encoding, width}, 1, stride, rows_per_page, real ? 64 : 4},
            .heads = heads,
            .keep = keep,
            .chunks = std::move(chunks),
            .aligned = real};
  }

  std::string name() const {
    return fmt::format("encoding {}, {} heads of {}", static_cast<int>(encoding), heads, width);
  }
};

constexpr Shape kKimi{RowEncoding::kInt8, 32, 128, 256};
constexpr Shape kV4{RowEncoding::kFp4, 64, 128, 64};
constexpr Shape kNarrowF32{RowEncoding::kF32, 3, 5, 50};

// One for each kernel that the precision uses.
std::vector<Shape> every_shape(bool fast) {
  if (!fast) return {kNarrowF32, {RowEncoding::kF32, 17, 18, 64}};
  return {kKimi,
          kV4,
          {RowEncoding::kInt8, 64, 128, 32},
          {RowEncoding::kFp4, 32, 128, 96},
          {RowEncoding::kInt8, 67, 7, 50},
          {RowEncoding::kFp4, 5, 64, 50}};
}

// Sorts the keys by the first row's score.
void put_best_keys_last(Selection& selection) {
  std::vector<std::pair<double, int64_t>> order(selection.keys.size() / selection.width());
  for (int64_t key = 0; key < std::ssize(order); ++key) order[key] = {selection.score(0, key), key};
  std::ranges::sort(order);
  Floats sorted;
  for (const auto& entry : order) {
    const Floats key = rows_of(selection.keys, selection.width(), entry.second, 1);
    sorted.insert(sorted.end(), key.begin(), key.end());
  }
  selection.keys = sorted;
}

TEST_P(OnGpu, SelectKeepsToAPoolOfBlocks) { check_pools(gpu(), 700, random_); }

TEST_P(OnGpu, SelectEqualsAFullSortForSingleRowsOfSeveralSequences) {
  for (const Shape& shape : every_shape(fast())) {
    for (const std::vector<Rows>& chunks :
         {std::vector<Rows>{{2200, 1}}, {{39, 1, 1}, {40, 1}, {700, 1, 2}}, {{150, 1}}, {{5, 1}}}) {
      const Selection selection = with_tied_scores(random_, shape.selecting(40, chunks), 300);
      EXPECT_EQ(selection.run(gpu(), 1), selection.full_sort()) << shape.name();
    }
  }
}

TEST_P(OnGpu, SelectEqualsAFullSortForChunksThatSeeOnlyFinishedGroups) {
  for (const Shape& shape : every_shape(fast())) {
    for (const std::vector<Rows>& chunks : {std::vector<Rows>{{2533, 2}},
                                            {{1533, 6}},
                                            {{1533, 16}},
                                            {{0, 70}, {1021, 1, 1}, {505, 19, 2}}}) {
      const Selection selection = with_tied_scores(random_, shape.selecting(12, chunks, 4), 100);
      EXPECT_EQ(selection.run(gpu(), 1), selection.full_sort()) << shape.name();
    }
  }
}

TEST_P(OnGpu, SelectIsExactForAscendingScoresAndWhenAllAreTied) {
  for (const int64_t rows : {1, 3, 16}) {
    for (const int64_t distinct_keys : {1, 1500}) {
      Selection selection = with_tied_scores(
          random_, (fast() ? kKimi : kNarrowF32).selecting(70, {{1500, rows}}), distinct_keys);
      put_best_keys_last(selection);
      EXPECT_EQ(selection.run(gpu(), 1), selection.full_sort()) << rows << ", " << distinct_keys;
    }
  }
}

TEST_P(OnGpu, SelectTellsApartScoresThatOnlyFloat32Can) {
  Selection selection = with_close_scores();
  if (fast()) {
    selection.log.format.encoding = RowEncoding::kInt8;
    selection.keep = 4500;  // too many to sort in shared memory
  }
  EXPECT_EQ(selection.run(gpu(), 1), selection.full_sort());
}

// The chance that rounding swaps the last key kept with the first left out is about 1e-5 a row.
TEST_P(OnGpu, SelectRoundsQueriesAndKeysAsTheReferenceDoes) {
  for (const Shape& shape : every_shape(fast())) {
    for (const int64_t rows : {1, 5}) {
      Selection selection = shape.selecting(100, {{300 - rows, rows}});
      selection.keys = random_floats(random_, 300 * shape.width);
      selection.queries = random_floats(random_, rows * shape.heads * shape.width);
      selection.head_weights = random_floats(random_, rows * shape.heads);
      const Ids found = selection.run(gpu(), 1);
      EXPECT_EQ(found, selection.run(reference(), 1)) << shape.name();
      EXPECT_EQ(found, selection.run(gpu(), 1)) << shape.name();
    }
  }
}

TEST_P(OnGpu, SelectGivesValidRowsForNanQueries) {
  for (const Shape& shape : every_shape(fast())) {
    Selection selection = with_tied_scores(random_, shape.selecting(8, {{399, 1}}), 50);
    selection.queries[3] = selection.head_weights[1] = NAN;
    const Ids found = selection.run(gpu(), 1);
    EXPECT_TRUE(found.front() >= 0 && found.back() < 400) << shape.name();
    EXPECT_EQ(std::ranges::adjacent_find(found, std::greater_equal<>()), found.end());
  }
}

TEST_P(OnGpu, SelectEqualsTheCpuAtRealSizes) {
  if (!on_hardware() || !fast()) GTEST_SKIP() << "this needs hardware, and `fast`";
  for (const Selection& sizes :
       {kKimi.selecting(2048, {{90'000, 1}, {4000, 1}, {30'000, 2, 3}}),
        kKimi.selecting(2048, {{50'000, 300}, {1900, 300, 1}}),
        kV4.selecting(512, {{300'000, 1}}, 4), kV4.selecting(512, {{20'000, 2200}}, 4)}) {
    const Selection selection = with_tied_scores(random_, sizes, 9000);
    EXPECT_TRUE(selection.run(gpu(), 1) == selection.run({"auto", Precision::kFast}, 8))
        << selection.heads << " heads, " << selection.visible_keys().size() << " rows";
  }
}

}  // namespace
}  // namespace longskim
