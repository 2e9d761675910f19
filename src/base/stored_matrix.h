// A weight as it lies in a checkpoint: a view of mapped bytes, row-major, at any alignment.
#pragma once

#include <cstdint>

namespace longskim {

enum class Storage : uint8_t {
  kF32,
  kF16,
  kBf16,
  kFp8,   // E4M3, times one scale for each block of kFp8Block rows and columns
  kFp4,   // E2M1, even columns in low nibbles, times an E8M0 scale for each kFp4Block of a row
  kE8m0,  // scales only
  kI32,   // tables of ids only
  kI64,
};

inline constexpr int64_t kFp8Block = 128;
inline constexpr int64_t kFp4Block = 32;

struct StoredMatrix {
  Storage storage = Storage::kF32;
  int64_t rows = 0;
  int64_t cols = 0;
  const uint8_t* values = nullptr;
  Storage scale_storage = Storage::kE8m0;
  const uint8_t* scales = nullptr;
};

int64_t storage_bytes(Storage storage, int64_t count);
int64_t scale_count(Storage storage, int64_t rows, int64_t cols);
int64_t stored_bytes(const StoredMatrix& matrix);

}  // namespace longskim
