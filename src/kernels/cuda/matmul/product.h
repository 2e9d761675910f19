// The three ops that multiply by weights, in one form, and the ways of running it.
#pragma once

#include "kernels/cuda/context.h"

namespace longskim::cuda {

// Piece g of a row of out is piece g of a row of x, times `rows` rows of a matrix.
struct Product {
  StoredMatrix weight;  // of a bank, only the shape and storage count
  Tensor x, out;
  int rows = 0;
  int first_row = 0;
  int groups = 1;
  int group_rows = 0;
  int x_piece = 0;  // values from one piece to the next
  int out_piece = 0;
  bool transposed = false;
  bool float32 = false;  // whether nothing may be rounded to bf16

  // If there are experts, each row of out has its own matrix. An expert that is on this GPU has
  // its values and scales aligned to 16 bytes.
  const StoredMatrix* experts = nullptr;
  int expert_count = 0;
  Tensor choices{};
  int choices_per_input = 1;

  constexpr int depth() const { return transposed ? rows : static_cast<int>(weight.cols); }
  constexpr int outputs() const { return transposed ? static_cast<int>(weight.cols) : rows; }
  constexpr int64_t first_row_of(int group) const {
    return first_row + int64_t{group} * group_rows;
  }

  constexpr bool has_fine_scales() const { return weight.block.cols == kFineFp8Block; }

  LONGSKIM_ANYWHERE bool has_aligned_weights() const {
    const auto values = reinterpret_cast<uintptr_t>(weight.values);
    return experts || (values | reinterpret_cast<uintptr_t>(weight.scales)) % 16 == 0;
  }
  LONGSKIM_ANYWHERE int choice(int out_row) const {
    const auto chosen = static_cast<int>(choices.cols);
    return access::row_of<int32_t>(choices, out_row / chosen)[out_row % chosen];
  }
  LONGSKIM_ANYWHERE StoredMatrix matrix(int out_row) const {
    return experts ? experts[choice(out_row)] : weight;
  }
  LONGSKIM_ANYWHERE const float* input(int out_row, int group) const {
    return access::row_of(x, out_row / choices_per_input) + int64_t{group} * x_piece;
  }
  LONGSKIM_ANYWHERE float* output(int out_row, int group) const {
    return access::row_of(out, out_row) + int64_t{group} * out_piece;
  }
};

// The most rows that count as few: of x, or of out if there are experts.
inline constexpr int kFewTokens = 32;
inline constexpr int kFewChoices = 256;
inline constexpr int kMostSortedExperts = 4096;

// Any product, in float32.
void multiply_plainly(const Product& product, Context& context);

// Many rows and no experts, by cuBLASLt.
void multiply_by_library(const Product& product, Context& context);
int64_t library_workspace_bytes(const Product& product);

// The others load whole vectors: x and the weights are aligned to 16 bytes.

// In float32. The weight's rows are a multiple of 4 long.
void multiply_by_dots(const Product& product, Context& context);
void multiply_by_columns(const Product& product, Context& context);  // transposed, BF16 or FP8

// On tensor cores, with BF16, FP8 or 4-bit weights whose rows are a multiple of kStreamBytes long.
inline constexpr int kStreamBytes = 128;
inline constexpr int kTileRows = 16;  // `rows`, `first_row` and `group_rows` are multiples of this
void multiply_few_rows(const Product& product, Context& context);
void multiply_sorted_choices(const Product& product, Context& context);
bool suits_large_batches(const Product& product, const Target& target);
void multiply_large_batches(const Product& product, Context& context);
int64_t sorting_workspace_bytes(const Product& product);  // for either of the last two

}  // namespace longskim::cuda
