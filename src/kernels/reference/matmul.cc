#include "kernels/reference/reference.h"

namespace longskim::reference {
namespace {

using host::row_of;

// In `fast`, the input of a 4-bit or int8 matrix is rounded to int8, with a scale for each block.
void multiply(const StoredMatrix& weight, int64_t first_row, int64_t rows, const float* input,
              bool fast, float* out) {
  std::vector<float> x(input, input + weight.cols);
  if (fast && (has_four_bits(weight.storage) || weight.storage == Storage::kInt8)) {
    const int64_t block = weight.storage == Storage::kInt8 ? kInt8Block : kFp4Block;
    for (int64_t first = 0; first < weight.cols; first += block) {
      const int64_t count = std::min(block, weight.cols - first);
      const Quantizer quantizer(&x[first], count, 127);
      for (int64_t i = first; i < first + count; ++i) x[i] = quantizer.rounded(x[i]);
    }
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
