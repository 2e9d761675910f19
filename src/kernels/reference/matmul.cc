#include "kernels/cpu/kernel_table.h"
#include "kernels/reference/reference.h"

namespace longskim::reference {
namespace {

using host::row_of;

// To int8, with one scale for the columns of each block that `scale_of` gives the same number.
template <class ScaleOf>
void round_input(std::vector<float>& x, int64_t block, int64_t scales, const ScaleOf& scale_of) {
  for (int64_t first = 0; first < std::ssize(x); first += block) {
    const int64_t end = std::min(first + block, std::ssize(x));
    std::vector<std::vector<float>> groups(scales);
    for (int64_t i = first; i < end; ++i) groups[scale_of(i)].push_back(x[i]);
    std::vector<Quantizer> quantizers;
    quantizers.reserve(scales);
    for (const auto& group : groups) quantizers.emplace_back(group.data(), std::ssize(group), 127);
    for (int64_t i = first; i < end; ++i) x[i] = quantizers[scale_of(i)].rounded(x[i]);
  }
}

// In `fast`, the input of a 4-bit or int8 matrix is rounded.
void multiply(const StoredMatrix& weight, int64_t first_row, int64_t rows, const float* input,
              bool fast, float* out) {
  std::vector<float> x(input, input + weight.cols);
  if (fast && has_four_bits(weight.storage)) {
    round_input(x, kFp4Block, 1, [](int64_t /*col*/) { return 0; });
  } else if (fast && weight.storage == Storage::kInt8) {
    round_input(x, kInt8Block, cpu::kInt8InputScales,
                [](int64_t col) { return col / 4 % cpu::kInt8InputScales; });
  }
  for (int64_t row = 0; row < rows; ++row) {
    double sum = 0;
    for (int64_t i = 0; i < weight.cols; ++i) {
      sum += double{value_at(weight, first_row + row, i)} * x[i];
    }
    out[row] = sum;
  }
}

}  // namespace

void run(const ops::Matmul& op, const Context& context, int64_t row) {
  const int64_t outputs = op.out.cols / op.groups;
  const bool fast = context.precision == Precision::kFast && !op.keep_float32;
  for (int64_t group = 0; group < op.groups; ++group) {
    multiply(context.matrix(op.weight), op.first_row + group * op.group_rows, outputs,
             row_of(op.x, row) + group * op.weight.cols, fast,
             row_of(op.out, row) + group * outputs);
  }
}

void run(const ops::MatmulTransposed& op, const Context& context, int64_t row) {
  const StoredMatrix& weight = context.matrix(op.weight);
  for (int64_t group = 0; group < op.groups; ++group) {
    const float* x = row_of(op.x, row) + group * (op.x.cols / op.groups);
    float* out = row_of(op.out, row) + group * (op.out.cols / op.groups);
    for (int64_t col = 0; col < weight.cols; ++col) {
      double sum = 0;
      for (int64_t i = 0; i < op.depth; ++i) {
        sum += double{value_at(weight, group * op.group_rows + i, col)} * x[i];
      }
      out[col] = sum;
    }
  }
}

void run(const ops::ExpertMatmul& op, const Context& context, int64_t choice) {
  const int64_t token = choice / op.choices.cols;
  const int32_t expert = row_of<int32_t>(op.choices, token)[choice % op.choices.cols];
  if (!context.matrix(op.weights, expert).values) return;  // another back end has it
  multiply(context.matrix(op.weights, expert), 0, op.out.cols,
           row_of(op.x, op.x.rows == op.out.rows ? choice : token),
           context.precision == Precision::kFast, row_of(op.out, choice));
}

}  // namespace longskim::reference
