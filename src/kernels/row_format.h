// How one row of state is stored. docs/architecture.md lists which state uses which.
#pragma once

#include <cstdint>

#include "base/arithmetic.h"
#include "base/stored_matrix.h"

namespace longskim {

enum class RowEncoding : uint8_t {
  kF32,
  kBf16,
  // [width] int8, then one float32 scale.
  kInt8,
  // [width - tail] E4M3, then [tail] bf16, then an E8M0 scale for each kFp8Run of the first part.
  kFp8,
  // [width / 2] bytes of E2M1 pairs, then an E8M0 scale for each kFp4Block. No scale is more than
  // kFp4ScaleSpread below the row's largest, so the row unpacks exactly to int8 with one scale.
  kFp4,
  // [width / 2] bytes of E2M1 pairs, then an E4M3 scale for each kFineFp4Run.
  kFineFp4,
};

inline constexpr int64_t kFp8Run = 64;
inline constexpr int64_t kFineFp4Run = 16;
inline constexpr int kFp4ScaleSpread = 3;

struct RowFormat {
  RowEncoding encoding = RowEncoding::kF32;
  int64_t width = 0;
  int64_t tail = 0;

  bool operator==(const RowFormat&) const = default;
};

constexpr int64_t encoded_bytes(const RowFormat& format) {
  switch (format.encoding) {
    case RowEncoding::kF32:
      return 4 * format.width;
    case RowEncoding::kBf16:
      return 2 * format.width;
    case RowEncoding::kInt8:
      return format.width + 4;
    case RowEncoding::kFp8:
      return format.width + format.tail + ceil_div(format.width - format.tail, kFp8Run);
    case RowEncoding::kFp4:
      return format.width / 2 + format.width / kFp4Block;
    case RowEncoding::kFineFp4:
      return format.width / 2 + format.width / kFineFp4Run;
  }
  return 0;
}

}  // namespace longskim
