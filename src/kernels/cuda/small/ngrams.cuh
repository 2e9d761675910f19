// The two ops of an n-gram memory.
#pragma once

#include "kernels/cuda/small/tile.cuh"

namespace longskim::cuda::small {

template <int N>
__device__ void run(const NgramRows& op, const Tile& tile) {
  for_each_item(tile, op.out.cols, [&](int64_t row, int column) {
    row_of<int32_t>(op.out, row)[column] = reference::ngram_row(op, op.tables, row, column);
  });
}

// A team takes each stream.
template <int N>
__device__ void run(const AddMemory& op, const Tile& tile) {
  const auto width = static_cast<int>(op.found.cols - op.x.cols);
  const Team team(tile, width);
  for_each_item(tile, tile.cols(op.x.cols) / width, team, [&](int64_t row, int item, bool live) {
    const int first = static_cast<int>(tile.first_col) + item * width;
    const int end = live ? first + width : 0;
    float* x = row_of(op.x, row);
    const float* found = row_of(op.found, row);
    float dot = 0, x_squares = 0, key_squares = 0;
#pragma unroll 2
    for (int i = first + team.rank; i < end; i += team.size) {
      dot += x[i] * op.x_weights[i] * op.key_weights[i] * found[i];
      x_squares += x[i] * x[i];
      key_squares += found[i] * found[i];
    }
    dot = team.sum(dot);
    x_squares = team.sum(x_squares);
    const float gate = reference::memory_gate(dot, x_squares, team.sum(key_squares), width, op.eps);
#pragma unroll 2
    for (int i = first + team.rank; i < end; i += team.size) {
      x[i] += gate * found[op.x.cols + i - first];
    }
  });
}

}  // namespace longskim::cuda::small
