// The steps of attention over one segment of keys.
#pragma once

#include "kernels/cpu/simd/dots.h"
#include "kernels/cpu/simd/weighted_sums.h"

namespace longskim::cpu {
namespace {

// Widens `count` values of kValueBytes each. The last vector written is filled up with zeros.
template <int kValueBytes, class Widen>
LONGSKIM_INLINE void widen_run(const uint8_t* source, int64_t count, float* out,
                               const Widen& widen) {
  int64_t i = 0;
#pragma GCC unroll 4
  for (; i + kLanes <= count; i += kLanes) store(out + i, widen(source + i * kValueBytes));
  if (i == count) return;
  uint8_t last[kLanes * kValueBytes] = {};
  __builtin_memcpy(last, source + i * kValueBytes, (count - i) * kValueBytes);
  store(out + i, widen(last));
}

LONGSKIM_INLINE void widen_fine_fp4(const uint8_t* row, int64_t width, float* out) {
  constexpr int64_t kValuesAtOnce = kLanes * kFineFp4Run;
  for (int64_t first = 0; first < width; first += kValuesAtOnce) {
    const int64_t count = smaller(kValuesAtOnce, width - first);
    float scales[kLanes];
    widen_run<1>(row + width / 2 + first / kFineFp4Run, count / kFineFp4Run, scales,
                 [](const uint8_t* source) { return widen_fp8(source) * (kFp8Gain / 2); });
    for (int64_t i = 0; i < count; i += kLanes) {
      store(out + first + i,
            widen_nibbles(kBiasedFp4, row + (first + i) / 2) * scales[i / kFineFp4Run]);
    }
  }
}

// The parts of a RowEncoding::kFp8 row.
struct Fp8StateRow {
  int64_t codes;  // how many it starts with
  const uint8_t* tail;
  const uint8_t* exponents;

  LONGSKIM_INLINE Fp8StateRow(const RowFormat& format, const uint8_t* row)
      : codes(format.width - format.tail), tail(row + codes), exponents(tail + 2 * format.tail) {}

  // For what widen_fp8() gives.
  LONGSKIM_INLINE float scale_at(uint64_t col) const {
    return kFp8Gain * power_of_two(exponents[col / kFp8Run]);
  }
};

LONGSKIM_INLINE void widen_state_row(const RowFormat& format, const uint8_t* row, float* out) {
  const auto from_bf16 = [](const uint8_t* source) { return widen_bf16(source); };
  if (format.encoding == RowEncoding::kF32) {
    widen_run<4>(row, format.width, out, [](const uint8_t* source) { return load(source); });
  } else if (format.encoding == RowEncoding::kBf16) {
    widen_run<2>(row, format.width, out, from_bf16);
  } else if (format.encoding == RowEncoding::kFineFp4) {
    widen_fine_fp4(row, format.width, out);
  } else {
    const Fp8StateRow parts(format, row);
    for (int64_t first = 0; first < parts.codes; first += kFp8Run) {
      const float scale = parts.scale_at(first);
      const auto widen = [=](const uint8_t* source) { return widen_fp8(source) * scale; };
      if (first + kFp8Run > parts.codes) {
        widen_run<1>(row + first, parts.codes - first, out + first, widen);
        break;
      }
      LONGSKIM_UNROLL
      for (int64_t i = 0; i < kFp8Run; i += 2 * kLanes) {
        F32 pair[2];
        widen_fp8_pair(row + first + i, pair);
        store(out + first + i, pair[0] * scale);
        store(out + first + i + kLanes, pair[1] * scale);
      }
    }
    widen_run<2>(parts.tail, format.tail, out + parts.codes, from_bf16);
  }
  store(out + format.width, F32{});
}

inline void load_query(const float* query, float scale, int64_t width, float* out) {
  for_each_vector(width, [&](int64_t i, int64_t lanes) {
    store(out + i, load_up_to(query + i, lanes) * scale);
  });
}

template <auto kReadRow>
void gather(const RowFormat& shared_format, const StoredRows& rows, float* out, int64_t pitch) {
  const RowFormat format = shared_format;  // copies that the stores cannot alias
  const int64_t count = rows.count, bytes = rows.bytes;
  const int64_t ahead = steps_over(2048, bytes);
  for (int64_t i = -ahead; i < count; ++i) {
    for (int64_t byte = 0; i + ahead < count && byte < bytes; byte += kCacheLine) {
      __builtin_prefetch(rows.starts[i + ahead] + byte);
    }
    if (i >= 0) kReadRow(format, rows.starts[i], out + i * pitch);
  }
}

// Asks for rows in `turns` even parts, so that memory works while the processor multiplies.
class RowPrefetcher {
 public:
  RowPrefetcher(const StoredRows& rows, int64_t turns)
      : rows_(rows), lines_a_turn_(steps_over(rows.count * (rows.bytes / kCacheLine + 2), turns)) {
    // Each scattered row misses the TLB, and even a prefetch waits for that. These waits overlap.
    for (int64_t row = 0; row < rows.count; ++row) {
      if (row > 0 && rows.starts[row] == rows.starts[row - 1] + rows.bytes) continue;
      __builtin_prefetch(rows.starts[row], 0, kSecondLevel);
      __builtin_prefetch(rows.starts[row] + rows.bytes - 1, 0, kSecondLevel);
    }
  }

  LONGSKIM_INLINE void take_turn() {
    for (int64_t line = 0; line < lines_a_turn_ && row_ < rows_.count; ++line) {
      __builtin_prefetch(rows_.starts[row_] + smaller(byte_, rows_.bytes - 1), 0, kSecondLevel);
      const bool is_last = byte_ >= rows_.bytes - 1;
      row_ += is_last;
      byte_ = is_last ? 0 : byte_ + kCacheLine;
    }
  }

 private:
  const StoredRows& rows_;
  const int64_t lines_a_turn_;
  int64_t row_ = 0;
  int64_t byte_ = 0;
};

template <class Dot>
void score_segment(const float* queries, int64_t query_count, const float* keys, int64_t key_count,
                   int64_t width, int64_t pitch, const StoredRows& upcoming, float* scores) {
  RowPrefetcher prefetcher(upcoming,
                           steps_over(key_count, kTileRows) * steps_over(query_count, kTileTokens));
  for (int64_t key = 0; key < key_count; key += kTileRows) {
    const float* rows[kTileRows];
    LONGSKIM_UNROLL
    for (int r = 0; r < kTileRows; ++r) rows[r] = keys + smaller(key + r, key_count - 1) * pitch;
    for (int64_t query = 0; query < query_count; query += kTileTokens) {
      prefetcher.take_turn();
      with_count<kTileTokens>(
          query_count - query, [&]<int kTokens>() __attribute__((always_inline)) {
            DotTile<Dot, kTokens> tile{reinterpret_cast<const uint8_t*>(queries + query * pitch),
                                       4 * pitch};
            for (int64_t step = 0; step < steps_over(width, Dot::kStep); ++step) {
              tile.add(step,
                       [&](int r) { return load<typename Dot::Weights>(rows[r] + step * kLanes); });
            }
            tile.finish(
                [&](int t, Four sums) { store(scores + (query + t) * kSegment + key, sums); });
          });
    }
  }
}

inline void exponentiate(float* scores, int64_t visible, int64_t count, float* top, float* total) {
  // Smaller weights cannot change a float32 sum, and their products would be subnormal and slow.
  constexpr float kNegligible = -60;
  F32 largest = splat(-__builtin_inff());
  for (int64_t i = 0; i < visible; i += kLanes) {
    largest = first_lanes(visible - i) ? max(largest, load(scores + i)) : largest;
  }
  const float shift = largest_lane(largest);
  F32 sum{};
  for (int64_t i = 0; i < count; i += kLanes) {
    const F32 x = load(scores + i) - shift;
    const F32 weight = first_lanes(visible - i) & ~(x < kNegligible) ? exp(x) : F32{};
    store(scores + i, weight);
    sum += weight;
  }
  *top = shift;
  *total = sum_lanes(sum);
}

constexpr AttentionKernels kFloat32Attention{load_query, gather<widen_state_row>,
                                             score_segment<Float32Dot>, exponentiate,
                                             weighted_sums<Float32Dot>};

}  // namespace
}  // namespace longskim::cpu
