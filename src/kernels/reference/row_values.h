// The definition of every encoding of a row: the exact value of one element.
#pragma once

#include "base/stored_values.h"
#include "kernels/row_format.h"

namespace longskim::reference {

LONGSKIM_ANYWHERE float row_value(const RowFormat& format, const uint8_t* row, int i) {
  const int narrow = static_cast<int>(format.width - format.tail);
  switch (format.encoding) {
    case RowEncoding::kF32:
      return load_unaligned<float>(row + 4 * i);
    case RowEncoding::kBf16:
      return from_bf16(load_unaligned<uint16_t>(row + 2 * i));
    case RowEncoding::kInt8:
      return static_cast<int8_t>(row[i]) * load_unaligned<float>(row + narrow);
    case RowEncoding::kFp8:
      if (i >= narrow) return from_bf16(load_unaligned<uint16_t>(row + 2 * i - narrow));
      return Fp8::decode(row[i]) * from_e8m0(row[narrow + 2 * format.tail + i / kFp8Run]);
    case RowEncoding::kFp4:
      return stored_element(Storage::kFp4, row, i) * from_e8m0(row[narrow / 2 + i / kFp4Block]);
    case RowEncoding::kFineFp4:
      return stored_element(Storage::kFp4, row, i) * Fp8::decode(row[narrow / 2 + i / kFineFp4Run]);
  }
  return NAN;
}

}  // namespace longskim::reference
