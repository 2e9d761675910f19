#include "base/stored_matrix.h"

#include "base/arithmetic.h"

namespace longskim {

int64_t storage_bytes(Storage storage, int64_t count) {
  switch (storage) {
    case Storage::kFp4:
    case Storage::kInt4:
      return count / 2;
    case Storage::kFp8:
    case Storage::kInt8:
    case Storage::kE8m0:
      return count;
    case Storage::kF16:
    case Storage::kBf16:
      return count * 2;
    case Storage::kF32:
    case Storage::kI32:
      return count * 4;
    case Storage::kI64:
      return count * 8;
  }
  return 0;
}

int64_t scale_count(const StoredMatrix& matrix) {
  if (has_four_bits(matrix.storage)) return matrix.rows * (matrix.cols / kFp4Block);
  if (!has_eight_bits(matrix.storage)) return 0;
  return ceil_div(matrix.rows, matrix.block.rows) * ceil_div(matrix.cols, matrix.block.cols);
}

int64_t stored_bytes(const StoredMatrix& matrix) {
  return storage_bytes(matrix.storage, matrix.rows * matrix.cols) +
         storage_bytes(matrix.scale_storage, scale_count(matrix));
}

}  // namespace longskim
