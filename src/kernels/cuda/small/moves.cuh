// Ops that move rows without arithmetic.
#pragma once

#include "base/stored_values.h"
#include "kernels/cuda/instructions/convert.cuh"
#include "kernels/cuda/small/tile.cuh"

namespace longskim::cuda::small {

// The 16 bytes at column `col` of a row of `bytes`, or as many as are left. No source means zeros.
__device__ inline void move_piece(uint8_t* target, const uint8_t* source, int64_t col,
                                  int64_t bytes) {
  const int64_t first = 4 * col;
  const int count = static_cast<int>(std::min<int64_t>(bytes - first, 16));
  const auto misfit = reinterpret_cast<uintptr_t>(target) | reinterpret_cast<uintptr_t>(source);
  const auto move = [&](auto zero, int offset) {
    using Unit = decltype(zero);
    Unit unit = zero;
    if (source) unit = *reinterpret_cast<const Unit*>(source + first + offset);
    *reinterpret_cast<Unit*>(target + first + offset) = unit;
  };
  if ((misfit | count) % 16 == 0) return move(uint4{}, 0);
  const bool by_words = (misfit | count) % 4 == 0;
#pragma unroll 1
  for (int i = 0; i < count; i += by_words ? 4 : 1) by_words ? move(0U, i) : move(uint8_t{}, i);
}

template <class Source>
__device__ void fill_rows(const Tensor& out, const Tile& tile, const Source& source_of) {
  for_each_pack<kPack>(tile, (out.row_bytes() + 3) >> 2, [&](int64_t row, int64_t col) {
    move_piece(row_of<uint8_t>(out, row), source_of(row), col, out.row_bytes());
  });
}

template <int N>
__device__ void run(const ops::Clear& op, const Tile& tile) {
  fill_rows(op.out, tile, [](int64_t /*row*/) { return nullptr; });
}

template <int N>
__device__ void run(const ops::Copy& op, const Tile& tile) {
  fill_rows(op.out, tile, [&](int64_t row) { return row_of<uint8_t>(op.x, row); });
}

template <int N>
__device__ void run(const ops::PickRows& op, const Tile& tile) {
  fill_rows(op.out, tile,
            [&](int64_t row) { return row_of<uint8_t>(op.x, *row_of<int32_t>(op.picks, row)); });
}

template <int N>
__device__ void run(const ops::Previous& op, const Tile& tile) {
  fill_rows(op.out, tile, [&](int64_t row) {
    const access::Token token(op.batch, row);
    return token.position == 0 ? nullptr
                               : access::history_row(op.history, token.chunk, token.position - 1);
  });
}

template <int N>
__device__ void run(const ops::Remember& op, const Tile& tile) {
  const Carry& ring = op.history.ring;
  const int64_t bytes = encoded_bytes(ring.format);
  for_each_pack<kPack>(tile, (bytes + 3) >> 2, [&](int64_t row, int64_t col) {
    const access::Token token(op.batch, row);
    const int64_t later_rows = token.chunk.first_row + token.chunk.rows - 1 - row;
    if (!token.chunk.updates_carries || later_rows < 0 || later_rows >= ring.rows) return;
    move_piece(access::carry_row(ring, token.chunk, token.position % ring.rows),
               row_of<uint8_t>(op.history.fresh, row), col, bytes);
  });
}

template <int N>
__device__ void run(const Lookup& op, const Tile& tile) {
  const StoredMatrix& table = op.matrix;
  if (N == kPack && table.storage == Storage::kBf16 && op.out.element == Element::kF32) {
    for_each_pack<kPack>(tile, op.out.cols, [&](int64_t row, int64_t col) {
      const int64_t first = *row_of<int32_t>(op.ids, row) * table.cols + col;
      const uint2 pairs = *reinterpret_cast<const uint2*>(table.values + 2 * first);
      const float2 low = unpack_bf16(pairs.x);
      const float2 high = unpack_bf16(pairs.y);
      store<kPack>(row_of(op.out, row) + col, {low.x, low.y, high.x, high.y});
    });
    return;
  }
  for_each_pack<1>(tile, op.out.cols, [&](int64_t row, int64_t col) {
    const float value = value_at(table, *row_of<int32_t>(op.ids, row), col);
    row_of<int32_t>(op.out, row)[col] =
        op.out.element == Element::kI32 ? static_cast<int32_t>(value) : __float_as_int(value);
  });
}

}  // namespace longskim::cuda::small
