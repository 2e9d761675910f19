#include "analysis/random_tensors.h"

#include <array>
#include <numeric>

#include "analysis/released_tensors.h"
#include "base/arithmetic.h"
#include "base/floats.h"
#include "base/random.h"

namespace longskim {
namespace {

using Write = std::function<void(std::span<const std::byte>)>;

constexpr int64_t kPieceValues = 1 << 20;
constexpr float kFp8Spread = 100;  // of the codes' values, before their scale
constexpr float kFp4Spread = 3;
constexpr float kInt4Spread = 4.3F;

uint64_t hash_of(const std::string& name) {  // FNV-1a
  uint64_t hash = 0xCBF29CE484222325;
  for (const unsigned char c : name) hash = (hash ^ c) * 0x100000001B3;
  return hash;
}

// Each value is one of 256, picked by a random byte, which is fast enough for gigabytes.
template <class T>
void write_picks(int64_t count, Random& random, const Write& write,
                 const std::function<T(int pick)>& value) {
  std::array<T, 256> palette;
  for (int pick = 0; pick < 256; ++pick) palette[pick] = value(pick);
  std::vector<T> piece(round_up(std::min(count, kPieceValues), 8));
  for (; count > 0; count -= kPieceValues) {
    for (size_t i = 0; i < piece.size(); i += 8) {
      const uint64_t picks = random.bits();
      for (size_t j = 0; j < 8; ++j) piece[i + j] = palette[(picks >> (8 * j)) & 255];
    }
    write(std::as_bytes(std::span(piece).first(std::min(count, kPieceValues))));
  }
}

// Evenly spaced, with the given mean and standard deviation.
float level(const Typical& typical, int pick) {
  return typical.mean + typical.spread * (static_cast<float>(pick) - 127.5F) / 73.9F;
}

// Each row has distinct ids, as a router's table does.
void write_ids(const TensorEntry& entry, Random& random, const Write& write) {
  std::vector<int64_t> ids(entry.id_limit);
  std::iota(ids.begin(), ids.end(), 0);
  for (int64_t row = 0; row < entry.shape[0]; ++row) {
    for (int64_t i = 0; i < entry.shape[1]; ++i) {
      std::swap(ids[i], ids[i + random.below(entry.id_limit - i)]);
    }
    write(std::as_bytes(std::span(ids).first(entry.shape[1])));
  }
}

void write_fp8_codes(int64_t count, Random& random, const Write& write) {
  write_picks<uint8_t>(count, random, write, [](int pick) {
    return Fp8::encode(level({0, kFp8Spread}, pick));
  });
}

// Two neighbouring powers of two, so that a scale read from the wrong block shows.
void write_scales(int64_t count, float typical, Random& random, const Write& write) {
  write_picks<uint8_t>(count, random, write,
                       [&](int pick) { return e8m0_at_least(typical) - pick % 2; });
}

}  // namespace

void write_random_tensors(const TensorEntry& entry, uint64_t seed, const Write& write) {
  const std::vector<NamedTensorHeader> parts = released_tensors(entry);
  if (parts.empty()) return;
  Random random(seed, hash_of(entry.name));
  const int64_t count = parts[0].elements();
  const auto value = [&](int pick) { return level(entry.typical, pick); };
  switch (entry.release) {
    case Release::kBf16:
      return write_picks<uint16_t>(count, random, write,
                                   [&](int pick) { return to_bf16(value(pick)); });
    case Release::kF16:
      return write_picks<uint16_t>(count, random, write,
                                   [&](int pick) { return Fp16::encode(value(pick)); });
    case Release::kF32:
      return write_picks<float>(count, random, write, value);
    case Release::kI64:
      return write_ids(entry, random, write);
    case Release::kFp8:
      write_fp8_codes(count, random, write);
      return write_scales(parts[1].elements(), entry.typical.spread / kFp8Spread, random, write);
    case Release::kFp8FloatScales:
      write_fp8_codes(count, random, write);
      return write_picks<float>(parts[1].elements(), random, write, [&](int pick) {
        return entry.typical.spread / kFp8Spread * level({1, 0.2F}, pick);
      });
    case Release::kFp4:
    case Release::kPackedFp4:
      write_picks<uint8_t>(count, random, write, [](int pick) { return pick; });
      return write_scales(parts[1].elements(), entry.typical.spread / kFp4Spread, random, write);
    case Release::kPackedInt4: {
      // A nibble of 0 would make the mean negative, and a quantiser seldom gives one.
      write_picks<uint8_t>(parts[0].bytes(), random, write,
                           [](int pick) { return (pick % 15 + 1) | (pick / 15 % 15 + 1) << 4; });
      write_picks<uint16_t>(parts[1].elements(), random, write, [&](int pick) {
        return to_bf16(entry.typical.spread / kInt4Spread * level({1, 0.2F}, pick));
      });
      const int32_t shape[] = {int32_t(entry.shape[0]), int32_t(entry.shape[1])};
      return write(std::as_bytes(std::span(shape)));
    }
  }
}

}  // namespace longskim
