// Picks the way to run each product.
#include "kernels/cuda/kernels.h"
#include "kernels/cuda/matmul/product.h"

namespace longskim::cuda {
namespace {

// Rows shorter than this would leave most of a block idle, if each had one.
constexpr int kLongRow = 512;

// Up to this many results are quickest with a block for each, since tiles would be too few.
constexpr int kFewResults = 512;

Product shapes_of(const Weight& weight, const Tensor& x, const Tensor& out, int64_t groups) {
  Product product{.weight = {.rows = weight.rows, .cols = weight.cols}, .x = x, .out = out};
  product.groups = static_cast<int>(groups);
  product.x_piece = static_cast<int>(x.cols / groups);
  product.rows = product.out_piece = static_cast<int>(out.cols / groups);
  return product;
}

Product product_of(const ops::Matmul& op, const Target& target) {
  Product product = shapes_of(op.weight, op.x, op.out, op.groups);
  product.first_row = static_cast<int>(op.first_row);
  product.group_rows = static_cast<int>(op.group_rows);
  product.float32 = op.keep_float32 || !target.fast();
  return product;
}

Product product_of(const ops::MatmulTransposed& op, const Target& target) {
  Product product = shapes_of(op.weight, op.x, op.out, op.groups);
  product.rows = static_cast<int>(op.depth);
  product.group_rows = static_cast<int>(op.group_rows);
  product.transposed = true;
  product.float32 = !target.fast();
  return product;
}

Product product_of(const ops::ExpertMatmul& op, const Target& target) {
  Product product = shapes_of(op.weights.first, op.x, op.out, 1);
  product.expert_count = op.weights.count;
  product.choices = op.choices;
  product.choices_per_input = op.x.rows == op.out.rows ? 1 : static_cast<int>(op.choices.cols);
  product.float32 = !target.fast();
  return product;
}

bool loads_vectors(const Product& product) {
  const uint64_t offsets = static_cast<uint64_t>(product.x.address) | product.x.pitch |
                           4 * product.x_piece | 4 * product.weight.cols;
  return offsets % 16 == 0 && product.has_aligned_weights();
}

bool has_tensor_core_form(const Product& product, const Target& target) {
  const Storage storage = product.weight.storage;
  const bool quantized =
      has_four_bits(storage) ||
      (storage == Storage::kFp8 &&
       (!product.has_fine_scales() || product.weight.scale_storage == Storage::kE8m0));
  return target.fast() && (storage == Storage::kBf16 || (quantized && !product.float32)) &&
         loads_vectors(product) &&
         storage_bytes(storage, product.weight.cols) % kStreamBytes == 0 &&
         (product.rows | product.first_row | product.group_rows) % kTileRows == 0;
}

void multiply_in_float32(const Product& product, Context& context) {
  if (loads_vectors(product) && product.depth() >= kLongRow && product.out.rows <= UINT16_MAX) {
    multiply_by_dots(product, context);
  } else {
    multiply_plainly(product, context);
  }
}

int64_t dense_workspace_bytes(const Product& product) {
  return product.out.rows > kFewTokens ? library_workspace_bytes(product) : 0;
}

}  // namespace

int64_t workspace_bytes(const ops::Matmul& op, const Target& target) {
  return dense_workspace_bytes(product_of(op, target));
}

void run(const ops::Matmul& op, Context& context) {
  Product product = product_of(op, context.target);
  product.weight = context.matrix(op.weight);
  const bool thin = op.out.rows * op.out.cols <= kFewResults && product.depth() >= 4 * kLongRow &&
                    product.weight.storage == Storage::kBf16;
  if (op.out.rows > kFewTokens) {
    multiply_by_library(product, context);
  } else if (!thin && has_tensor_core_form(product, context.target)) {
    multiply_few_rows(product, context);
  } else {
    multiply_in_float32(product, context);
  }
}

int64_t workspace_bytes(const ops::MatmulTransposed& op, const Target& target) {
  return dense_workspace_bytes(product_of(op, target));
}

void run(const ops::MatmulTransposed& op, Context& context) {
  Product product = product_of(op, context.target);
  product.weight = context.matrix(op.weight);
  const Storage storage = product.weight.storage;
  if (op.out.rows > kFewTokens) {
    multiply_by_library(product, context);
  } else if (loads_vectors(product) && (storage == Storage::kBf16 || storage == Storage::kFp8)) {
    multiply_by_columns(product, context);
  } else {
    multiply_plainly(product, context);
  }
}

int64_t workspace_bytes(const ops::ExpertMatmul& op, const Target& target) {
  const bool may_sort = target.fast() && op.out.rows > kFewChoices;
  return may_sort ? sorting_workspace_bytes(product_of(op, target)) : 0;
}

void run(const ops::ExpertMatmul& op, Context& context) {
  Product product = product_of(op, context.target);
  product.weight = context.matrix(op.weights.first);
  product.experts = context.device_weights + op.weights.first.id;
  const bool is_few = op.out.rows <= kFewChoices;
  if (!has_tensor_core_form(product, context.target) || op.weights.count > kMostSortedExperts ||
      (!is_few && product.has_fine_scales())) {  // no release has such experts
    multiply_in_float32(product, context);
  } else if (is_few) {
    multiply_few_rows(product, context);
  } else if (suits_large_batches(product, context.target)) {
    multiply_large_batches(product, context);
  } else {
    multiply_sorted_choices(product, context);
  }
}

}  // namespace longskim::cuda
