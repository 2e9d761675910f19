// Rounding rows to their stored width, to the same bytes as the reference.
#pragma once

#include "kernels/cuda/small/tile.cuh"
#include "kernels/reference/block_scales.h"
#include "kernels/reference/scalars.h"

namespace longskim::cuda::small {

// Stores the low kBits of each of the first `count` codes, at any address.
template <int kBits, class Code>
__device__ void store_codes(uint8_t* target, int count, const Code& code) {
  constexpr int kBytes = kPack * kBits / 8;
  using Unit = std::conditional_t<kBytes == 2, uint16_t, uint32_t>;
  uint64_t bits = 0;
#pragma unroll
  for (int i = 0; i < kPack; ++i) bits |= (uint64_t{code(i)} & ((1U << kBits) - 1)) << i * kBits;
  if (count >= kPack && reinterpret_cast<uintptr_t>(target) % sizeof(Unit) == 0) {
    reinterpret_cast<Unit*>(target)[0] = static_cast<Unit>(bits);
    if constexpr (kBytes == 8) reinterpret_cast<Unit*>(target)[1] = static_cast<Unit>(bits >> 32);
    return;
  }
#pragma unroll 1
  for (int i = 0; i < kBytes && 8 * i < count * kBits; ++i) {
    target[i] = static_cast<uint8_t>(bits >> 8 * i);
  }
}

__device__ inline Team encoding_team(const Tile& tile, const RowFormat& format) {
  return Team(tile, static_cast<int>(std::max(format.width, int64_t{kFp8Run}) + kPack - 1) / kPack);
}

// A thread takes kPack values at a time, whatever N is. With no `row`, the team stores nothing.
template <int N>
__device__ void encode_row(const RowFormat& format, const Team& team, const float* x,
                           uint8_t* row) {
  const int width = static_cast<int>(format.width);
  const RowEncoding encoding = format.encoding;
  // Calls visit(col, how many values are left, values) in every thread, for columns up to `end`.
  const auto sweep = [&](int begin, int end, const auto& visit) {
#pragma unroll 1
    for (int first = begin; first < end; first += kPack * team.size) {
      const int col = first + kPack * team.rank;
      Pack<kPack> values = {};
      if constexpr (N == kPack) {
        if (col < end) values = load<N>(x + col);
      } else {
        values = pack_of<kPack>([&](int i) { return col + i < end ? x[col + i] : 0; });
      }
      visit(col, row ? end - col : 0, values);
    }
  };
  const auto largest_of = [](const Pack<kPack>& pack) {
    return reference::largest_size(pack.values, kPack);
  };

  if (encoding == RowEncoding::kF32) {
    return sweep(0, width, [&](int col, int left, const Pack<kPack>& values) {
#pragma unroll
      for (int i = 0; i < kPack; ++i) {
        if (i < left) store_unaligned(row + 4 * (col + i), values[i]);
      }
    });
  }
  if (encoding == RowEncoding::kBf16 || encoding == RowEncoding::kFp8) {
    const int narrow = encoding == RowEncoding::kFp8 ? width - static_cast<int>(format.tail) : 0;
    sweep(0, narrow, [&](int col, int left, const Pack<kPack>& values) {
      const uint8_t scale = reference::fp8_scale(warp_max<kFp8Run / kPack>(largest_of(values)));
      if (left <= 0) return;
      if (col % kFp8Run == 0) row[2 * width - narrow + col / kFp8Run] = scale;
      const float inverse = from_e8m0(254 - scale);
      store_codes<8>(row + col, left, [&](int i) { return Fp8::encode(values[i] * inverse); });
    });
    return sweep(narrow, width, [&](int col, int left, const Pack<kPack>& values) {
      if (left <= 0) return;
      store_codes<16>(row + 2 * col - narrow, left, [&](int i) { return to_bf16(values[i]); });
    });
  }

  if (encoding == RowEncoding::kFineFp4) {
    return sweep(0, width, [&](int col, int left, const Pack<kPack>& values) {
      const uint8_t code =
          reference::fine_fp4_scale(warp_max<kFineFp4Run / kPack>(largest_of(values)));
      if (left <= 0) return;
      if (col % kFineFp4Run == 0) row[width / 2 + col / kFineFp4Run] = code;
      const float scale = Fp8::decode(code);
      store_codes<4>(row + col / 2, left, [&](int i) { return Fp4::encode(values[i] / scale); });
    });
  }

  float largest = 0;
  sweep(0, width, [&](int /*col*/, int /*left*/, const Pack<kPack>& values) {
    largest = fmaxf(largest, largest_of(values));
  });
  largest = team.max(largest);
  if (encoding == RowEncoding::kInt8) {
    const reference::Quantizer quantizer(&largest, 1, 127);
    return sweep(0, width, [&](int col, int left, const Pack<kPack>& values) {
      if (left <= 0) return;
      if (col == 0) store_unaligned(row + width, quantizer.scale);
      store_codes<8>(row + col, left,
                     [&](int i) { return static_cast<uint8_t>(quantizer.code(values[i])); });
    });
  }
  sweep(0, width, [&](int col, int left, const Pack<kPack>& values) {
    const uint8_t scale =
        reference::fp4_scale(warp_max<kFp4Block / kPack>(largest_of(values)), largest);
    if (left <= 0) return;
    if (col % kFp4Block == 0) row[width / 2 + col / kFp4Block] = scale;
    const float inverse = from_e8m0(254 - scale);
    store_codes<4>(row + col / 2, left, [&](int i) { return Fp4::encode(values[i] * inverse); });
  });
}

template <int N>
__device__ void run(const ops::Encode& op, const Tile& tile) {
  const Team team = encoding_team(tile, op.format);
  for_each_item(tile, 1, team, [&](int64_t row, int /*item*/, bool live) {
    encode_row<N>(op.format, team, row_of(op.x, row),
                  live ? row_of<uint8_t>(op.out, row) : nullptr);
  });
}

template <int N>
__device__ void run(const ops::Append& op, const Tile& tile) {
  const Log& log = op.log;
  const int width = static_cast<int>(log.format.width);
  const int heads = tile.cols(log.heads * width) / width;
  const Team team = encoding_team(tile, log.format);
  for_each_item(tile, heads, team, [&](int64_t row, int item, bool live) {
    const int head = static_cast<int>(tile.first_col) / width + item;
    const access::Token token(op.batch, row);
    const int64_t index = token.position / log.stride;
    const bool filed = live && token.position + 1 == (index + 1) * log.stride;
    encode_row<N>(log.format, team, row_of(op.x, row) + head * width,
                  filed ? access::log_row(log, token.chunk, head, index) : nullptr);
  });
}

}  // namespace longskim::cuda::small
