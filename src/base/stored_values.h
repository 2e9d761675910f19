// The definition of every storage type: the exact value of one element.
#pragma once

#include "base/arithmetic.h"
#include "base/floats.h"
#include "base/stored_matrix.h"

namespace longskim {

LONGSKIM_ANYWHERE float stored_element(Storage storage, const uint8_t* data, int64_t index) {
  switch (storage) {
    case Storage::kF32:
      return load_unaligned<float>(data + 4 * index);
    case Storage::kF16:
      return Fp16::decode(load_unaligned<uint16_t>(data + 2 * index));
    case Storage::kBf16:
      return from_bf16(load_unaligned<uint16_t>(data + 2 * index));
    case Storage::kFp8:
      return Fp8::decode(data[index]);
    case Storage::kFp4:
      return Fp4::decode(index % 2 == 0 ? data[index / 2] & 15 : data[index / 2] >> 4);
    case Storage::kInt4:
      return static_cast<float>((index % 2 == 0 ? data[index / 2] & 15 : data[index / 2] >> 4) - 8);
    case Storage::kInt8:
      return static_cast<int8_t>(data[index]);
    case Storage::kE8m0:
      return from_e8m0(data[index]);
    case Storage::kI32:
      return static_cast<float>(load_unaligned<int32_t>(data + 4 * index));
    case Storage::kI64:
      return static_cast<float>(load_unaligned<int64_t>(data + 8 * index));
  }
  return NAN;
}

// A block's sides are powers of two, and a GPU is slow to divide.
LONGSKIM_ANYWHERE int64_t fp8_scale_index(const StoredMatrix& matrix, int64_t row, int64_t col) {
  const int down = matrix.block.rows == 1 ? 0 : matrix.block.rows == kFineFp8Block ? 5 : 7;
  const int across = matrix.block.cols == kFineFp8Block ? 5 : 7;
  return (row >> down) * ((matrix.cols + matrix.block.cols - 1) >> across) + (col >> across);
}

LONGSKIM_ANYWHERE float scale_at(const StoredMatrix& matrix, int64_t row, int64_t col) {
  if (!matrix.scales) return 1;
  const int64_t index = has_eight_bits(matrix.storage) ? fp8_scale_index(matrix, row, col)
                                                       : (row * matrix.cols + col) / kFp4Block;
  return stored_element(matrix.scale_storage, matrix.scales, index);
}

LONGSKIM_ANYWHERE float value_at(const StoredMatrix& matrix, int64_t row, int64_t col) {
  return stored_element(matrix.storage, matrix.values, row * matrix.cols + col) *
         scale_at(matrix, row, col);
}

}  // namespace longskim
