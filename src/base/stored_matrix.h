// A weight as it lies in a checkpoint: a view of mapped bytes, row-major, at any alignment.
#pragma once

#include <cstdint>

namespace longskim {

enum class Storage : uint8_t {
  kF32,
  kF16,
  kBf16,
  kFp8,   // E4M3, times one scale for each ScaleBlock
  kFp4,   // E2M1, even columns in low nibbles, times an E8M0 scale for each kFp4Block of a row
  kInt4,  // a nibble less 8, laid out like kFp4, times a bf16 scale for each kFp4Block
  kE8m0,  // scales only
  kI32,   // tables of ids only
  kI64,
  kInt8,  // never in a file: -127 to 127, times a float32 scale for each kInt8Block of a row
};

inline constexpr int64_t kFp8Block = 128;
inline constexpr int64_t kFp4Block = 32;
inline constexpr int64_t kFineFp8Block = 32;
inline constexpr int64_t kInt8Block = kFp8Block;

// The part of an 8-bit matrix that shares a scale. A side is kFp8Block or kFineFp8Block, or a
// single row in int8 and in a table that is only looked up.
struct ScaleBlock {
  int16_t rows = kFp8Block;
  int16_t cols = kFp8Block;

  bool operator==(const ScaleBlock&) const = default;
};

constexpr bool has_four_bits(Storage storage) {
  return storage == Storage::kFp4 || storage == Storage::kInt4;
}

constexpr bool has_eight_bits(Storage storage) {
  return storage == Storage::kFp8 || storage == Storage::kInt8;
}

struct StoredMatrix {
  Storage storage = Storage::kF32;
  int64_t rows = 0;
  int64_t cols = 0;
  const uint8_t* values = nullptr;
  Storage scale_storage = Storage::kE8m0;
  const uint8_t* scales = nullptr;
  ScaleBlock block{};
};

int64_t storage_bytes(Storage storage, int64_t count);
int64_t scale_count(const StoredMatrix& matrix);
int64_t stored_bytes(const StoredMatrix& matrix);

}  // namespace longskim
