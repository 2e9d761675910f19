#include <algorithm>
#include <deque>

#include "cuda/on_gpu.h"
#include "kernels/matmul_cases.h"

namespace longskim {
namespace {

KernelSet exact() { return {"reference", Precision::kExact}; }

// The error allowed in a product of x and a row of length 1. If `rounds`, x may be rounded to bf16,
// which costs even tokens nothing, and so may weights whose scales are not powers of two.
double slack(const Floats& x, const Format& format, bool rounds) {
  Floats lost = x;
  for (float& value : lost) value -= from_bf16(to_bf16(value));
  const bool rounds_weights = format.scales != Storage::kE8m0;
  // Errors in F32 weights, of which TF32 keeps 11 bits, or in rounded ones are independent.
  const double weight_error = rounds_weights                   ? 0x1p-8
                              : format.values == Storage::kF32 ? 0x1p-10
                                                               : 0;
  const double share = std::min(1.0, 6 / std::sqrt(x.size()));
  return kRounding * length_of(x) +
         (rounds ? share * (length_of(lost) + weight_error * length_of(x)) : 0);
}

// The nearest row length that tensor cores take.
int64_t whole_steps(const Format& format, int64_t steps) {
  return steps * (has_four_bits(format.values) ? 256 : format.values == Storage::kFp8 ? 128 : 64);
}

// The rows that are compared with the reference: all, unless that would be slow.
std::vector<int64_t> rows_to_check(int64_t rows, int64_t work_per_row) {
  std::vector<int64_t> picked;
  const int64_t stride = std::max<int64_t>(1, rows * work_per_row / 1'000'000) | 1;
  for (int64_t row = 0; row < rows - 1; row += stride) picked.push_back(row);
  picked.push_back(rows - 1);
  return picked;
}

struct Dense {
  int64_t tokens, rows, cols;  // rows of the weight in each group
  int64_t groups = 1;
  bool transposed = false;
  bool keep_float32 = false;
  bool aligned = true;
};

void expect_reference_product(const KernelSet& kernels, const Format& format, const Dense& shape,
                              Random& random) {
  SCOPED_TRACE(fmt::format("{}: {} tokens, {} groups of {} by {}", format.name, shape.tokens,
                           shape.groups, shape.rows, shape.cols));
  // Groups have other rows between them, and transposed pieces have other values.
  const int64_t spare = shape.groups > 1 ? 16 : 0;
  const int64_t group_rows = shape.rows + spare;
  const int64_t first_row = shape.transposed ? 0 : spare;
  const int64_t x_piece = shape.transposed ? shape.rows + spare : shape.cols;
  const int64_t out_piece = shape.transposed ? shape.cols + spare : shape.rows;
  const RandomMatrix matrix(format, first_row + shape.groups * group_rows - spare, shape.cols,
                            random);
  const Floats x = random_tokens(random, shape.tokens, shape.groups * x_piece);

  const auto multiply = [&](Rig& rig, const Weight& weight, const Floats& tokens) {
    const Tensor in = rig.tensor(tokens, shape.groups * x_piece);
    const Tensor out = rig.blank(in.rows, shape.groups * out_piece);
    if (shape.transposed) {
      rig.run(ops::MatmulTransposed{weight, in, out, shape.groups, group_rows, shape.rows});
    } else {
      rig.run(
          ops::Matmul{weight, in, out, shape.groups, group_rows, first_row, shape.keep_float32});
    }
    return rig.read(out);
  };
  Rig rig(kernels);
  if (shape.aligned) rig.align_rows();
  const Weight weight = rig.matrix(matrix.stored());
  const Floats found = multiply(rig, weight, x);
  EXPECT_TRUE(has_same_bits(multiply(rig, weight, x), found));

  std::vector<double> lengths;
  for (int64_t i = 0; i < shape.groups * out_piece; ++i) {
    const int64_t row = first_row + i / out_piece * group_rows;
    lengths.push_back(shape.transposed ? matrix.length(row, std::min(i % out_piece, shape.cols - 1),
                                                       shape.rows, 1)
                                       : matrix.row_length(row + i % out_piece));
  }
  const bool rounds = kernels.precision == Precision::kFast && !shape.keep_float32;
  Rig plain(exact());
  const Weight plain_weight = plain.matrix(matrix.stored());
  for (const int64_t token : rows_to_check(shape.tokens, shape.groups * shape.rows * shape.cols)) {
    std::vector<double> bounds;
    for (int64_t group = 0; group < shape.groups; ++group) {
      Floats piece = rows_of(x, x_piece, token * shape.groups + group, 1);
      if (shape.transposed) piece.resize(shape.rows);
      const double allowed = slack(piece, format, rounds);
      for (int64_t i = 0; i < out_piece; ++i) bounds.push_back(allowed * lengths[bounds.size()]);
    }
    ASSERT_TRUE(is_within(
        rows_of(found, shape.groups * out_piece, token, 1),
        multiply(plain, plain_weight, rows_of(x, shape.groups * x_piece, token, 1)), bounds))
        << "token " << token;
  }
}

struct Routed {
  int64_t tokens, chosen, experts, rows, cols;
  bool input_for_each_choice = false;
  bool aligned = true;
};

// Every token chooses expert 0, and nobody the last. Expert 1 lives elsewhere.
void expect_reference_experts(const KernelSet& kernels, const Format& format, const Routed& shape,
                              Random& random) {
  SCOPED_TRACE(fmt::format("{}: {} tokens, {} of {} experts of {} by {}", format.name, shape.tokens,
                           shape.chosen, shape.experts, shape.rows, shape.cols));
  const int64_t count = shape.tokens * shape.chosen;
  Ids choices;
  while (std::ssize(choices) < count) {
    // The product of two draws gives experts very different shares.
    const int64_t drawn = random.below(shape.experts) * random.below(shape.experts) / shape.experts;
    const int64_t place = std::ssize(choices);
    choices.push_back(place % shape.chosen == 0 ? 0 : place == 1 ? 1 : std::max<int64_t>(drawn, 2));
  }
  std::deque<RandomMatrix> experts;
  while (std::ssize(experts) < shape.experts)
    experts.emplace_back(format, shape.rows, shape.cols, random);
  const Floats x =
      random_tokens(random, shape.input_for_each_choice ? count : shape.tokens, shape.cols);

  Rig rig(kernels);
  if (shape.aligned) rig.align_rows();
  WeightBank bank{rig.matrix(experts[0].stored()), 2};
  rig.matrix({format.values, shape.rows, shape.cols});
  while (bank.count < shape.experts) rig.matrix(experts[bank.count++].stored());
  const auto multiply = [&] {
    const Tensor out = rig.blank(count, shape.rows);
    rig.run(
        ops::ExpertMatmul{bank, rig.ids(choices, shape.chosen), rig.tensor(x, shape.cols), out});
    return rig.read(out);
  };
  const Floats found = multiply();
  EXPECT_TRUE(has_same_bits(multiply(), found));
  EXPECT_EQ(std::ranges::count_if(found, [](float value) { return std::isnan(value); }),
            shape.rows);

  Rig plain(exact());
  for (const int64_t choice : rows_to_check(count, 2 * shape.rows * shape.cols)) {
    if (choices[choice] == 1) continue;
    const RandomMatrix& expert = experts[choices[choice]];
    const Floats input =
        rows_of(x, shape.cols, shape.input_for_each_choice ? choice : choice / shape.chosen, 1);
    const Tensor out = plain.blank(1, shape.rows);
    plain.run(ops::Matmul{plain.matrix(expert.stored()), plain.tensor(input, shape.cols), out});
    const double allowed = slack(input, format, kernels.precision == Precision::kFast);
    std::vector<double> bounds(shape.rows);
    for (int64_t row = 0; row < shape.rows; ++row) bounds[row] = allowed * expert.row_length(row);
    ASSERT_TRUE(is_within(rows_of(found, shape.rows, choice, 1), plain.read(out), bounds))
        << "choice " << choice;
  }
}

// All but F32 and F16.
constexpr std::span kTensorCoreFormats = std::span(kFormats).subspan(2);
constexpr const Format& kF32 = kFormats[0];
constexpr const Format& kBf16 = kFormats[2];
constexpr const Format& kFp8 = kFormats[3];
constexpr const Format& kFp4 = kFormats[5];

TEST_P(OnGpu, MatmulTakesOddShapes) {
  for (const Format& format : kFormats) {
    for (const int64_t tokens : {1, 3, 35}) {
      for (const bool transposed : {false, true}) {
        for (const int64_t groups : {1, 3}) {
          const Dense shape{tokens, 37, format.fit(131), groups, transposed, false, false};
          expect_reference_product(gpu(), format, shape, random_);
        }
      }
    }
  }
}

TEST_P(OnGpu, MatmulKeepsFloat32WhenAsked) {
  for (const Format& format : kFormats) {
    for (const Dense& shape : {Dense{2, 3, format.fit(16500), 2}, Dense{33, 5, 512}}) {
      Dense kept = shape;
      kept.keep_float32 = true;
      expect_reference_product(gpu(), format, kept, random_);
    }
  }
  if (!fast()) return;
  for (const int64_t tokens : {1, 7}) {
    expect_reference_product(gpu(), kBf16, {tokens, 80, 1088, 1, false, true}, random_);
  }
}

TEST_P(OnGpu, MatmulOfFewTokensSharesAnyShapeAmongWarps) {
  for (const Format& format : kTensorCoreFormats) {
    expect_reference_product(gpu(), format, {3, 48, whole_steps(format, 1), 3}, random_);
    if (!fast()) continue;
    expect_reference_product(gpu(), format, {1, 272, whole_steps(format, 7)}, random_);
    expect_reference_product(gpu(), format, {9, 64, 2304}, random_);  // in two passes
  }
}

TEST_P(OnGpu, TransposedMatmulTakesSeveralSquaresOfWeights) {
  for (const Format& format : {kBf16, kFp8}) {
    for (const int64_t tokens : {1, 5, 40}) {
      expect_reference_product(gpu(), format, {tokens, 148, 200, 2, true}, random_);
    }
  }
}

TEST_P(OnGpu, ExpertMatmulTakesOddShapes) {
  for (const Format& format : kFormats) {
    expect_reference_experts(gpu(), format, {9, 2, 5, 35, format.fit(131), false, false}, random_);
    expect_reference_experts(gpu(), format, {2, 2, 4, 3, 544, true}, random_);
  }
}

TEST_P(OnGpu, ExpertMatmulGathersEachExpertsTokens) {
  if (!fast()) GTEST_SKIP() << "only `fast` gathers tokens";
  for (const Format& format : kTensorCoreFormats) {
    const int64_t cols = whole_steps(format, 3);
    expect_reference_experts(gpu(), format, {1, 3, 5, 48, cols}, random_);
    expect_reference_experts(gpu(), format, {19, 2, 6, 32, cols, true}, random_);
    expect_reference_experts(gpu(), format, {104, 3, 9, 48, cols}, random_);
    // Too few tokens for each expert to go to Hopper's warpgroups.
    expect_reference_experts(gpu(), format, {104, 3, 12, 48, cols}, random_);
  }
  expect_reference_experts(gpu(), kFp4, {130, 2, 4, 272, 256, true}, random_);
}

TEST_P(OnGpu, ExpertMatmulTakesBatchesOfEverySize) {
  if (!fast()) GTEST_SKIP() << "only `fast` gathers tokens";
  for (const Format& format : kTensorCoreFormats) {
    if (!has_four_bits(format.values)) continue;
    for (const int64_t tokens : {140, 190, 220}) {
      expect_reference_experts(gpu(), format, {tokens, 2, 5, 48, 768, tokens == 190}, random_);
    }
  }
}

TEST_P(OnGpu, MatmulHoldsAtRealSizes) {
  if (!on_hardware() || !fast()) GTEST_SKIP() << "this needs hardware, and `fast`";
  expect_reference_product(gpu(), kFp8, {8, 1024, 4096}, random_);
  expect_reference_product(gpu(), kFp8, {512, 512, 1024, 2}, random_);
  expect_reference_product(gpu(), kFp8, {33, 8208, 4096}, random_);  // in two slabs
  expect_reference_product(gpu(), kBf16, {1, 70000, 64}, random_);
  expect_reference_product(gpu(), kBf16, {512, 256, 4096, 1, false, true}, random_);
  expect_reference_product(gpu(), kF32, {512, 24, 16384, 1, false, true}, random_);
  expect_reference_experts(gpu(), kFp4, {1, 4, 6, 512, 4096}, random_);
  expect_reference_experts(gpu(), kFp4, {700, 6, 40, 512, 1024}, random_);
}

}  // namespace
}  // namespace longskim
