#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <deque>

#include "base/arithmetic.h"
#include "base/floats.h"
#include "base/stored_values.h"
#include "rig.h"

namespace longskim {
namespace {

// Bytes that end at a page which cannot be read, or just before it so as to start at an odd
// address.
class GuardedBytes {
 public:
  GuardedBytes(int64_t count, bool odd)
      : page_(sysconf(_SC_PAGE_SIZE)), size_(round_up(count + 1, page_) + page_) {
    void* start = mmap(nullptr, size_, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    LONGSKIM_CHECK(start != MAP_FAILED);
    start_ = static_cast<uint8_t*>(start);
    LONGSKIM_CHECK(mprotect(start_ + size_ - page_, page_, PROT_NONE) == 0);
    data_ = start_ + size_ - page_ - (odd ? count | 1 : count);
  }
  ~GuardedBytes() { munmap(start_, size_); }
  GuardedBytes(const GuardedBytes&) = delete;
  GuardedBytes& operator=(const GuardedBytes&) = delete;

  uint8_t* data() const { return data_; }

 private:
  int64_t page_, size_;
  uint8_t* start_;
  uint8_t* data_;
};

struct Format {
  const char* name;
  Storage values;
  Storage scales = Storage::kE8m0;

  // The nearest row length that the format allows.
  int64_t fit(int64_t cols) const {
    return values == Storage::kFp4 ? round_up(cols, kFp4Block) : cols;
  }
};

constexpr Format kFormats[] = {{"F32", Storage::kF32},
                               {"F16", Storage::kF16},
                               {"BF16", Storage::kBf16},
                               {"FP8", Storage::kFp8},
                               {"FP8 with F32 scales", Storage::kFp8, Storage::kF32},
                               {"FP4", Storage::kFp4}};

void write_random(Storage storage, int64_t count, Random& random, uint8_t* out) {
  for (int64_t i = 0; i < (storage == Storage::kFp4 ? count / 2 : count); ++i) {
    if (storage == Storage::kF32) {
      store_unaligned(out + 4 * i, random.centered());
    } else if (storage == Storage::kF16) {
      store_unaligned<uint16_t>(out + 2 * i, 0x3000 | (random.bits() & 0x8FFF));
    } else if (storage == Storage::kBf16) {
      store_unaligned(out + 2 * i, to_bf16(random.centered()));
    } else if (storage == Storage::kFp8) {
      out[i] = random.below(0x7F) + 0x80 * random.below(2);  // every finite code
    } else {
      out[i] = storage == Storage::kE8m0 ? 121 + random.below(4) : random.bits();
    }
  }
}

class RandomMatrix {
 public:
  RandomMatrix(const Format& format, int64_t rows, int64_t cols, Random& random, bool odd = false)
      : values_(storage_bytes(format.values, rows * cols), odd),
        scales_(storage_bytes(format.scales, scale_count(format.values, rows, cols)), odd),
        stored_{format.values, rows, cols, values_.data(), format.scales} {
    write_random(format.values, rows * cols, random, values_.data());
    if (const int64_t count = scale_count(format.values, rows, cols); count > 0) {
      write_random(format.scales, count, random, scales_.data());
      stored_.scales = scales_.data();
    }
  }

  const StoredMatrix& stored() const { return stored_; }

  double length(int64_t row, int64_t col, int64_t rows, int64_t cols) const {
    Floats values;
    for (int64_t i = 0; i < rows * cols; ++i) {
      values.push_back(value_at(stored_, row + i / cols, col + i % cols));
    }
    return length_of(values);
  }
  double row_length(int64_t row) const { return length(row, 0, 1, stored_.cols); }

 private:
  GuardedBytes values_, scales_;
  StoredMatrix stored_;
};

// Even tokens fit bf16, so that a set which rounds its input gets no slack for them.
Floats random_tokens(Random& random, int64_t tokens, int64_t cols) {
  Floats x = random_floats(random, tokens * cols);
  for (int64_t i = 0; i < tokens * cols; ++i) {
    if (i / cols % 2 == 0) x[i] = from_bf16(to_bf16(x[i]));
  }
  return x;
}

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
  constexpr std::pair<int64_t, int64_t> kShapes[] = {
      {1, 1}, {3, 7}, {131, 160}, {18, 129}, {5, 768}, {6, 769}, {7, 1631}, {9, 4096}, {2, 7168}};
  for (const Format& format : kFormats) {
    for (const auto& [rows, cols] : kShapes) {
      for (const bool odd : {false, true}) {
        SCOPED_TRACE(fmt::format("{}, {} by {}, odd address: {}", format.name, rows, cols, odd));
        const RandomMatrix matrix(format, rows, format.fit(cols), random_, odd);
        expect_reference_product(GetParam(), format, matrix, {}, rows, random_);
      }
    }
  }
}

TEST_P(Tuned, MatmulKeepsFloat32WhenAsked) {
  for (const Format& format : kFormats) {
    SCOPED_TRACE(format.name);
    const RandomMatrix matrix(format, 6, 864, random_);
    expect_reference_product(GetParam(), format, matrix, {.keep_float32 = true}, 6, random_);
  }
}

TEST_P(Tuned, GroupedMatmulTakesEachGroupsOwnRows) {
  for (const Format& format : kFormats) {
    SCOPED_TRACE(format.name);
    const RandomMatrix matrix(format, 150, format.fit(140), random_);
    expect_reference_product(GetParam(), format, matrix,
                             {.groups = 3, .group_rows = 50, .first_row = 23}, 27, random_);
  }
}

TEST_P(Tuned, MatmulGivesARowTheSameBitsAmongAnyNumberOfOthers) {
  constexpr int64_t kTokens = 180;  // more than one block of packed inputs, in every recipe
  for (const Format& format : kFormats) {
    for (const auto& [rows, wanted_cols] : {std::pair{37, 77}, std::pair{5, 1536}}) {
      const int64_t cols = format.fit(wanted_cols);
      const RandomMatrix matrix(format, rows, cols, random_);
      const Floats x = random_floats(random_, kTokens * cols);
      Rig one_thread(GetParam());
      const Floats all = multiply(one_thread, {one_thread.matrix(matrix.stored())}, x, rows);
      Rig rig(GetParam(), 3);
      const ops::Matmul op{rig.matrix(matrix.stored())};
      for (const int64_t count : {1, 2, 3, 4, 5, 6, 7, 13}) {
        for (const int64_t first : {int64_t{0}, kTokens - count}) {
          EXPECT_TRUE(has_same_bits(multiply(rig, op, rows_of(x, cols, first, count), rows),
                                    rows_of(all, rows, first, count)))
              << format.name << ", " << cols << " columns, " << count << " tokens from " << first;
        }
      }
    }
  }
}

TEST_P(Tuned, TransposedMatmulMatchesTheReferenceAndLeavesTheRestOfEachPiece) {
  constexpr int64_t kGroups = 3, kGroupRows = 9, kDepth = 7, kPiece = 10, kTokens = 50;
  for (const Format& format : kFormats) {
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
  for (const Format& format : kFormats) {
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
