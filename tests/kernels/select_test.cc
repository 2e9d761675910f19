#include <algorithm>

#include "selection.h"

namespace longskim {
namespace {

constexpr RowEncoding kEncodings[] = {RowEncoding::kF32, RowEncoding::kInt8, RowEncoding::kFp4};

TEST_P(Tuned, SelectEqualsAFullSortAroundKAndAtEightTimesK) {
  constexpr int64_t kKeep = 24;
  for (const RowEncoding encoding : kEncodings) {
    for (const auto& [heads, ragged] : {std::pair{1, 18}, {5, 39}, {67, 32}, {32, 128}}) {
      const int64_t width = encoding == RowEncoding::kFp4 ? (ragged + 31) / 32 * 32 : ragged;
      const Selection selection = with_tied_scores(
          random_,
          {{{encoding, width}, 1, 1, 50, 64}, heads, kKeep, {{kKeep - 2, 3}, {8 * kKeep - 1, 1}}},
          40);
      const Ids expected = selection.full_sort();
      SCOPED_TRACE(fmt::format("encoding {}, {} heads of {}", int(encoding), heads, width));
      EXPECT_EQ(selection.run(GetParam(), 2), expected);
      EXPECT_EQ(selection.run(reference(), 1), expected);
    }
  }
}

// In each row, `raising` heads have positive weights, at places that differ from row to row.
Selection with_raising_heads(Random& random, RowEncoding encoding, int64_t heads, int64_t raising) {
  Selection selection =
      with_tied_scores(random, {{{encoding, 32}, 1, 1, 200}, heads, 30, {{900, 2}}}, 400);
  for (int64_t i = 0; float& weight : selection.head_weights) {
    weight = (i % heads * 7 + i / heads) % heads < raising ? 2 : -1 - random.below(2);
    ++i;
  }
  return selection;
}

// The counts lie on both sides of the edges of every instruction set's vectors.
TEST_P(Tuned, SelectDropsNoKeyThatALaterHeadWouldRaise) {
  for (const RowEncoding encoding : kEncodings) {
    for (const int64_t heads : {32, 67}) {
      for (const int64_t raising : {0, 1, 5, 8, 9, 16, 17, 31, 33, 67}) {
        const Selection selection = with_raising_heads(random_, encoding, heads, raising);
        EXPECT_EQ(selection.run(GetParam(), 1), selection.full_sort())
            << int(encoding) << ", " << raising << " of " << heads;
      }
    }
  }
}

TEST_P(Tuned, SelectRanksBlocksByTheirFinishedScores) {
  Selection selection = with_raising_heads(random_, RowEncoding::kFp4, 32, 12);
  selection.block = 8;
  selection.pool_blocks = 10;
  EXPECT_EQ(selection.run(GetParam(), 1), selection.run(reference(), 1));
}

TEST_P(Tuned, SelectFinishesEveryScoreThatItPublishes) {
  const Selection selection = with_raising_heads(random_, RowEncoding::kInt8, 32, 12);
  Floats found;
  Floats expected;
  selection.run(GetParam(), 1, &found);
  selection.run(reference(), 1, &expected);
  EXPECT_TRUE(is_within(found, expected, 0.0));
}

TEST_P(Tuned, SelectSeesOnlyFinishedGroupsInEveryChunkOfABatch) {
  for (const RowEncoding encoding : kEncodings) {
    const Selection selection = with_tied_scores(
        random_, {{{encoding, 32}, 1, 4, 64}, 3, 6, {{0, 70}, {1021, 1}, {500, 37}, {254, 4}}}, 25);
    const Ids expected = selection.full_sort();
    for (const int threads : {1, 2, 5}) {
      EXPECT_EQ(selection.run(GetParam(), threads), expected) << int(encoding) << ", " << threads;
    }
  }
}

TEST_P(Tuned, SelectBreaksTiesTheSameWayWhenThreadsShareOutTheKeys) {
  for (const RowEncoding encoding : kEncodings) {
    const Selection selection =
        with_tied_scores(random_, {{{encoding, 32}, 1, 1, 256}, 2, 300, {{2300, 4}}}, 5);
    const Ids expected = selection.full_sort();
    for (const int threads : {1, 4}) {
      EXPECT_EQ(selection.run(GetParam(), threads), expected) << int(encoding) << ", " << threads;
    }
  }
}

TEST_P(Tuned, SelectTellsApartScoresThatOnlyFloat32Can) {
  Selection selection = with_close_scores();
  const Ids expected = selection.full_sort();
  EXPECT_EQ(selection.run(GetParam(), 1), expected);
  selection.log.format.encoding = RowEncoding::kInt8;
  EXPECT_EQ(selection.run(GetParam(), 3), expected);
}

// Key n starts with n values of 6, and the rest are -6. Sums in 16 bits are at their largest here.
TEST_P(Tuned, SelectDoesNotOverflowOnTheLargestCodes) {
  constexpr int64_t kWidth = 128;
  constexpr int64_t kHeads = 16;
  for (const float query : {63.0F, -63.0F}) {
    Selection selection{.log = {{RowEncoding::kFp4, kWidth}, 1, 1, 256},
                        .heads = kHeads,
                        .keep = 20,
                        .chunks = {{kWidth, 1}},
                        .queries = Floats(kHeads * kWidth, query),
                        .head_weights = Floats(kHeads, 1)};
    for (int64_t key = 0; key <= kWidth; ++key) {
      selection.keys.insert(selection.keys.end(), key, 6);
      selection.keys.insert(selection.keys.end(), kWidth - key, -6);
    }
    EXPECT_EQ(selection.run(GetParam(), 1), selection.full_sort()) << query;
  }
}

// Each key is as large as can be, with the signs of one head, so that its sums in 16 bits are too.
// The query codes go from some that any eight can share such a sum, to some that hardly any can.
TEST_P(Tuned, SelectDoesNotOverflowOnInt8KeysThatMatchAHead) {
  constexpr int64_t kWidth = 128;
  constexpr int64_t kHeads = 24;
  for (const int64_t largest : {20, 36, 42, 48, 63}) {
    Selection selection{.log = {{RowEncoding::kInt8, kWidth}, 1, 1, 256},
                        .heads = kHeads,
                        .keep = 5,
                        .chunks = {{2 * kHeads - 1, 1}},
                        .queries = whole_numbers(random_, kHeads, kWidth, largest),
                        .head_weights = Floats(kHeads, 1)};
    for (int64_t head = 0; head < kHeads; ++head) {
      selection.queries[head * kWidth + random_.below(kWidth)] = 63;
    }
    for (const float size : {127.0F, -127.0F}) {
      for (const float code : selection.queries) selection.keys.push_back(code < 0 ? -size : size);
    }
    Floats scores;
    selection.run(GetParam(), 1, &scores);
    for (int64_t key = 0; key < 2 * kHeads; ++key) {
      EXPECT_EQ(scores[key], selection.score(0, key)) << largest << ", key " << key;
    }
  }
}

TEST_P(Tuned, SelectRoundsQueriesAndKeysAsTheReferenceDoes) {
  for (const RowEncoding encoding : kEncodings) {
    const Selection selection{{{encoding, 64}, 1, 1, 256},
                              9,
                              100,
                              {{297, 3}},
                              random_floats(random_, 300 * 64),
                              random_floats(random_, 3 * 9 * 64),
                              random_floats(random_, 3 * 9)};
    EXPECT_EQ(selection.run(GetParam(), 2), selection.run(reference(), 1)) << int(encoding);
  }
}

TEST_P(Tuned, SelectKeepsToAPoolOfBlocks) { check_pools(GetParam(), 5000, random_); }

TEST_P(Tuned, SelectGivesValidRowsForNanQueries) {
  for (const RowEncoding encoding : kEncodings) {
    Selection selection =
        with_tied_scores(random_, {{{encoding, 32}, 1, 1, 64}, 2, 8, {{399, 1}}}, 50);
    selection.queries[3] = selection.head_weights[1] = NAN;
    const Ids found = selection.run(GetParam(), 2);
    EXPECT_TRUE(found.front() >= 0 && found.back() < 400) << int(encoding);
    EXPECT_EQ(std::ranges::adjacent_find(found, std::greater_equal<>()), found.end());
  }
}

}  // namespace
}  // namespace longskim
