#ifdef __x86_64__
#include <pmmintrin.h>
#endif

#include <algorithm>
#include <deque>

#include "matmul_cases.h"

namespace longskim {
namespace {

// The error allowed in a product of x and a row of length 1.
double slack(const Floats& x, const Format& format, bool fast) {
  const bool may_round = fast && format.scales == Storage::kE8m0 &&
                         (format.values == Storage::kBf16 || format.values == Storage::kFp8);
  Floats lost = x;
  for (float& value : lost) value -= from_bf16(to_bf16(value));
  return kRounding * length_of(x) + (may_round ? length_of(lost) : 0);
}

Floats multiply(Rig& rig, ops::Matmul op, const Floats& x, int64_t outputs) {
  op.x = rig.tensor(x, op.groups * op.weight.cols);
  op.out = rig.blank(op.x.rows, op.groups * outputs);
  rig.run(op);
  return rig.read(op.out);
}

void expect_reference_product(const KernelSet& kernels, const Format& format,
                              const RandomMatrix& matrix, ops::Matmul op, int64_t outputs,
                              Random& random) {
  constexpr int64_t kChecked = 2;
  const int64_t cols = matrix.stored().cols;
  const Floats x = random_tokens(random, 8, op.groups * cols);
  const Floats checked = rows_of(x, op.groups * cols, 0, kChecked);
  const bool fast = kernels.precision == Precision::kFast && !op.keep_float32;
  std::vector<double> bounds(kChecked * op.groups * outputs);
  for (int64_t group = 0; group < op.groups; ++group) {
    const double slacks[kChecked] = {slack(rows_of(x, cols, group, 1), format, fast),
                                     slack(rows_of(x, cols, op.groups + group, 1), format, fast)};
    for (int64_t row = 0; row < outputs; ++row) {
      const double length = matrix.row_length(op.first_row + group * op.group_rows + row);
      for (int64_t token = 0; token < kChecked; ++token) {
        bounds[(token * op.groups + group) * outputs + row] = length * slacks[token];
      }
    }
  }

  Rig plain({"reference", kernels.precision});
  op.weight = plain.matrix(matrix.stored());
  const Floats expected = multiply(plain, op, checked, outputs);
  Rig rig(kernels, 3);
  op.weight = rig.matrix(matrix.stored());
  EXPECT_TRUE(is_within(multiply(rig, op, checked, outputs), expected, bounds));
  EXPECT_TRUE(is_within(rows_of(multiply(rig, op, x, outputs), op.groups * outputs, 0, kChecked),
                        expected, bounds));
}

TEST_P(Tuned, MatmulMatchesTheReferenceForEveryStorageAndShape) {
  constexpr std::pair<int64_t, int64_t> kShapes[] = {{1, 1},     {3, 7},   {131, 160}, {18, 129},
                                                     {5, 768},   {6, 769}, {7, 1631},  {9, 4096},
                                                     {35, 4352}, {2, 7168}};
  for (const Format& format : formats_of_the_cpu()) {
    for (const auto& [rows, cols] : kShapes) {
      for (const bool odd : {false, true}) {
        SCOPED_TRACE(fmt::format("{}, {} by {}, odd address: {}", format.name, rows, cols, odd));
        const RandomMatrix matrix(format, rows, format.fit(cols), random_, odd);
        expect_reference_product(GetParam(), format, matrix, {}, rows, random_);
      }
    }
  }
}

// AVX2 adds up a block in 16 bits, which random weights never come near to filling.
TEST_P(Tuned, Fp4SumsHoldTheLargestWeightsAndInputs) {
  constexpr int64_t kCols = 512;
  std::vector<uint8_t> codes(kCols, 0x77);  // a row of 6, then one of -6
  std::fill(codes.begin() + kCols / 2, codes.end(), 0xFF);
  const std::vector<uint8_t> scales_of_one(2 * kCols / kFp4Block, 127);
  Rig rig(GetParam());
  const ops::Matmul op{
      rig.matrix({Storage::kFp4, 2, kCols, codes.data(), Storage::kE8m0, scales_of_one.data()})};
  for (const float input : {127.F, -127.F}) {
    const float sum = 6 * input * kCols;
    EXPECT_EQ(multiply(rig, op, Floats(kCols, input), 2), (Floats{sum, -sum}));
    EXPECT_EQ(multiply(rig, op, Floats(2 * kCols, input), 2), (Floats{sum, -sum, sum, -sum}));
  }
}

TEST_P(Tuned, MatmulKeepsFloat32WhenAsked) {
  for (const Format& format : formats_of_the_cpu()) {
    SCOPED_TRACE(format.name);
    const RandomMatrix matrix(format, 6, 864, random_);
    expect_reference_product(GetParam(), format, matrix, {.keep_float32 = true}, 6, random_);
  }
}

TEST_P(Tuned, GroupedMatmulTakesEachGroupsOwnRows) {
  for (const Format& format : formats_of_the_cpu()) {
    SCOPED_TRACE(format.name);
    const RandomMatrix matrix(format, 150, format.fit(140), random_);
    expect_reference_product(GetParam(), format, matrix,
                             {.groups = 3, .group_rows = 50, .first_row = 23}, 27, random_);
  }
}

TEST_P(Tuned, MatmulGivesARowTheSameBitsAmongAnyNumberOfOthers) {
  constexpr int64_t kTokens = 180;  // more than one block of packed inputs, in every recipe
  for (const Format& format : formats_of_the_cpu()) {
    for (const auto& [rows, wanted_cols] :
         {std::pair{37, 77}, std::pair{5, 1536}, std::pair{6, 864}, std::pair{19, 4352}}) {
      const int64_t cols = format.fit(wanted_cols);
      const RandomMatrix matrix(format, rows, cols, random_);
      const Floats x = random_floats(random_, kTokens * cols);
      Rig one_thread(GetParam());
      const Floats all = multiply(one_thread, {one_thread.matrix(matrix.stored())}, x, rows);
      Rig rig(GetParam(), 3);
      const ops::Matmul op{rig.matrix(matrix.stored())};
      for (const int64_t count : {1, 2, 3, 4, 5, 6, 7, 8, 9, 13, 24, 25, 36, 37, 50, 64, 65}) {
        for (const int64_t first : {int64_t{0}, kTokens - count}) {
          EXPECT_TRUE(has_same_bits(multiply(rig, op, rows_of(x, cols, first, count), rows),
                                    rows_of(all, rows, first, count)))
              << format.name << ", " << cols << " columns, " << count << " tokens from " << first;
        }
      }
    }
  }
}

void expect_the_bits_of_single_tokens(const KernelSet& kernels, const Format& format, int64_t rows,
                                      int64_t cols, int64_t tokens, Random& random) {
  const RandomMatrix matrix(format, rows, cols, random);
  const Floats x = random_floats(random, tokens * cols);
  Rig rig(kernels);
  const ops::Matmul op{rig.matrix(matrix.stored())};
  const Floats all = multiply(rig, op, x, rows);
  for (const int64_t token : {int64_t{0}, tokens - 1}) {
    EXPECT_TRUE(has_same_bits(multiply(rig, op, rows_of(x, cols, token, 1), rows),
                              rows_of(all, rows, token, 1)));
  }
}

TEST_P(Tuned, MatmulKeepsItsBitsWhereAThreadsRowsAreUnpackedInSeveralBlocks) {
  expect_the_bits_of_single_tokens(GetParam(), {"BF16", Storage::kBf16}, 1401, 2048, 37, random_);
}

// Rows so long that three tokens fill the cache, which leaves the seventh on its own.
TEST_P(Tuned, MatmulKeepsItsBitsWhereTheLastBlockOfTokensIsLessThanATile) {
  expect_the_bits_of_single_tokens(GetParam(), {"FP4", Storage::kFp4}, 5, 128 << 10, 7, random_);
}

// A few tokens may take a kernel that scales the input and multiplies subnormal numbers.
TEST_P(Tuned, Fp8HasTheSameBitsForHugeInputsAndWhereSubnormalsAreFlushed) {
  constexpr int64_t kRows = 150, kFirstRow = 23, kOutputs = 120, kTokens = 16;
  struct Case {
    int16_t side;
    int64_t cols;  // in several pieces, and in whole steps of AVX-512's tables or not
  };
  for (const Case shape : {Case{kFp8Block, 2368}, Case{kFineFp8Block, 2368}, Case{kFp8Block, 1632},
                           Case{kFineFp8Block, 1632}}) {
    const int64_t cols = shape.cols;
    const RandomMatrix matrix({"FP8", Storage::kFp8, Storage::kE8m0, {shape.side, shape.side}},
                              kRows, cols, random_);
    for (const float outlier : {1.F, 1e3F, 1e20F}) {
      SCOPED_TRACE(
          fmt::format("{} columns in blocks of {}, an input of {}", cols, shape.side, outlier));
      Floats x = random_floats(random_, kTokens * cols);
      x[cols / 2] = outlier;
      Rig rig(GetParam());
      const ops::Matmul op{.weight = rig.matrix(matrix.stored()), .first_row = kFirstRow};
      const Floats among_many = rows_of(multiply(rig, op, x, kOutputs), kOutputs, 0, 1);
      const auto alone = [&] { return multiply(rig, op, rows_of(x, cols, 0, 1), kOutputs); };
      EXPECT_TRUE(has_same_bits(alone(), among_many));
#ifdef __x86_64__
      _MM_SET_DENORMALS_ZERO_MODE(_MM_DENORMALS_ZERO_ON);
      EXPECT_TRUE(has_same_bits(alone(), among_many));
      _MM_SET_DENORMALS_ZERO_MODE(_MM_DENORMALS_ZERO_OFF);
#endif
    }
  }
}

TEST_P(Tuned, Fp8HasTheSameBitsWhereAnInputTimesItsScaleIsNoBf16) {
  constexpr int64_t kRows = 4, kCols = 128, kTokens = 16;
  Rig rig(GetParam());
  struct Case {
    uint8_t code, scale;
    float input;
  };
  // The smallest weight beside an overflow, and the largest beside an underflow.
  for (const auto& [code, scale, input] :
       {Case{0x01, 127 + 70, 0x1p58F}, Case{0x01, 127 + 58, 0x1p70F},
        Case{0x7E, 127 - 70, 0x1p-58F}, Case{0x7E, 127 - 58, 0x1p-70F}}) {
    SCOPED_TRACE(fmt::format("an exponent of {}, an input of {}", scale, input));
    const std::vector<uint8_t> codes(kRows * kCols, code);
    const StoredMatrix matrix{Storage::kFp8, kRows, kCols, codes.data(), Storage::kE8m0, &scale};
    const ops::Matmul op{rig.matrix(matrix)};
    for (const int64_t tokens : {int64_t{1}, kTokens}) {
      EXPECT_EQ(multiply(rig, op, Floats(tokens * kCols, input), kRows),
                Floats(tokens * kRows, value_at(matrix, 0, 0) * input * kCols));
    }
  }
}

TEST_P(Tuned, TransposedMatmulMatchesTheReferenceAndLeavesTheRestOfEachPiece) {
  constexpr int64_t kGroups = 3, kGroupRows = 9, kDepth = 7, kPiece = 10, kTokens = 50;
  for (const Format& format : formats_of_the_cpu()) {
    for (const int64_t wanted_cols : {52, 801}) {
      SCOPED_TRACE(fmt::format("{}, {} columns", format.name, wanted_cols));
      const int64_t cols = format.fit(wanted_cols);
      const int64_t rows = (kGroups - 1) * kGroupRows + kDepth;
      const RandomMatrix matrix(format, rows, cols, random_);
      const Floats x = random_floats(random_, kTokens * kGroups * kPiece);
      const int64_t out_cols = kGroups * (cols + 5);
      const auto run = [&](const KernelSet& kernels, int threads, int64_t first) {
        Rig rig(kernels, threads);
        const Tensor out = rig.blank(kTokens - first, out_cols);
        rig.run(
            ops::MatmulTransposed{rig.matrix(matrix.stored()),
                                  rig.tensor(x, kGroups * kPiece).row_range(first, kTokens - first),
                                  out, kGroups, kGroupRows, kDepth});
        return rig.read(out.row_range(out.rows - 1, 1));
      };
      double longest_column = 0;
      for (int64_t col = 0; col < cols; ++col) {
        longest_column = std::max(longest_column, matrix.length(0, col, rows, 1));
      }
      const Floats alone = run(GetParam(), 1, kTokens - 1);
      EXPECT_TRUE(is_within(alone, run(reference(), 1, kTokens - 1),
                            kRounding * longest_column * longest_row(x, kPiece)));
      EXPECT_TRUE(has_same_bits(run(GetParam(), 2, 0), alone));
    }
  }
}

TEST_P(Tuned, EachChosenExpertGivesTheBitsOfItsOwnMatmul) {
  constexpr int64_t kRows = 35, kTokens = 9, kChosen = 2;
  // Expert 1 is everyone's, 4 is one token's, and 3 is nobody's.
  const Ids choices = {0, 1, 1, 2, 1, 4, 0, 1, 1, 2, 1, 2, 0, 1, 1, 2, 1, 0};
  for (const Format& format : formats_of_the_cpu()) {
    const int64_t cols = format.fit(128 + (format.values == Storage::kF16 ? 3 : 0));
    std::deque<RandomMatrix> experts;
    while (experts.size() < 5) experts.emplace_back(format, kRows, cols, random_);
    for (const int64_t inputs : {kTokens, kTokens * kChosen}) {
      SCOPED_TRACE(fmt::format("{}, {} input rows", format.name, inputs));
      const Floats x = random_tokens(random_, inputs, cols);
      const auto run = [&](Rig& rig) {
        WeightBank bank{rig.matrix(experts[0].stored()), 1};
        while (bank.count < std::ssize(experts)) rig.matrix(experts[bank.count++].stored());
        const Tensor out = rig.blank(kTokens * kChosen, kRows);
        rig.run(ops::ExpertMatmul{bank, rig.ids(choices, kChosen), rig.tensor(x, cols), out});
        return rig.read(out);
      };
      Rig plain(reference());
      Rig rig(GetParam(), 3);
      const Floats found = run(rig);
      std::vector<double> bounds;
      for (int64_t choice = 0; choice < kTokens * kChosen; ++choice) {
        const RandomMatrix& expert = experts[choices[choice]];
        const Floats input = rows_of(x, cols, inputs == kTokens ? choice / kChosen : choice, 1);
        EXPECT_TRUE(has_same_bits(rows_of(found, kRows, choice, 1),
                                  multiply(rig, {rig.matrix(expert.stored())}, input, kRows)));
        const double allowed = slack(input, format, GetParam().precision == Precision::kFast);
        for (int64_t row = 0; row < kRows; ++row)
          bounds.push_back(allowed * expert.row_length(row));
      }
      EXPECT_TRUE(is_within(found, run(plain), bounds));
    }
  }
}

}  // namespace
}  // namespace longskim
