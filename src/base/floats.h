// The narrow number formats, one value at a time. Narrowing rounds to nearest, ties to even.
#pragma once

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstdint>
#include <cstring>

#include "base/anywhere.h"

namespace longskim {

// Nothing in a checkpoint is aligned by rule.
template <class T>
LONGSKIM_ANYWHERE T load_unaligned(const void* source) {
  T value;
  std::memcpy(&value, source, sizeof value);
  return value;
}

template <class T>
LONGSKIM_ANYWHERE void store_unaligned(void* target, T value) {
  std::memcpy(target, &value, sizeof value);
}

LONGSKIM_ANYWHERE float from_bf16(uint16_t bits) {
  return std::bit_cast<float>(uint32_t{bits} << 16);
}

LONGSKIM_ANYWHERE uint16_t to_bf16(float value) {
  const auto bits = std::bit_cast<uint32_t>(value);
  return std::isnan(value) ? 0x7FC0 : (bits + 0x7FFF + ((bits >> 16) & 1)) >> 16;
}

// E8M0: a bare exponent, used as a scale.
constexpr float from_e8m0(uint8_t bits) {
  if (bits == 0) return 0x1p-127F;
  return bits == 255 ? NAN : std::bit_cast<float>(uint32_t{bits} << 23);
}

// A sign bit, an exponent and a fraction, with subnormals. Codes above kLargest are not finite.
template <int kExponentBits, int kFractionBits, uint32_t kLargest>
struct SmallFloat {
  static constexpr int kBias = (1 << (kExponentBits - 1)) - 1;
  static constexpr uint32_t kSign = 1U << (kExponentBits + kFractionBits);
  static constexpr uint32_t kOne = 1U << kFractionBits;

  static constexpr float decode(uint32_t code) {
    const uint32_t size = code & (kSign - 1);
    if (size > kLargest) return NAN;
    const int exponent = std::max<int>(size / kOne, 1);
    const auto units = static_cast<float>(size - (exponent - 1) * kOne);
    return (code & kSign ? -units : units) * from_e8m0(127 + exponent - kBias - kFractionBits);
  }

  // Saturates at the largest finite value.
  static LONGSKIM_ANYWHERE uint32_t encode(float value) {
    const float size = std::fmin(std::fabs(value), decode(kLargest));
    const int exponent = std::max((std::bit_cast<int32_t>(size) >> 23) - 127 + kBias, 1);
    const float units = std::rint(size * from_e8m0(127 - exponent + kBias + kFractionBits));
    return (std::signbit(value) ? kSign : 0) + (exponent - 1) * kOne + static_cast<uint32_t>(units);
  }
};

using Fp16 = SmallFloat<5, 10, 0x7BFF>;
using Fp8 = SmallFloat<4, 3, 0x7E>;  // E4M3, up to 448
using Fp4 = SmallFloat<2, 1, 0x7>;   // E2M1, up to 6

// The E8M0 code of the smallest power of two that is at least `value`.
LONGSKIM_ANYWHERE uint8_t e8m0_at_least(float value) {
  return std::clamp<uint32_t>((std::bit_cast<uint32_t>(value) + 0x7FFFFF) >> 23, 1, 254);
}

}  // namespace longskim
