// Rows of bf16 in shared memory, laid out for the tensor cores.
#pragma once

#include <cuda_runtime.h>

namespace longskim::cuda::attend {

inline constexpr int kPieceWidth = 8;  // values in 16 bytes
inline constexpr int kPanelWidth = 64;
inline constexpr int kPanelPieces = kPanelWidth / kPieceWidth;

// Columns are cut into panels. Within one, a row's pieces are permuted by the row's number, so that
// the same piece of eight rows covers all banks. This is also Hopper's 128-byte swizzle.
template <int kRows, int kWidth>
struct Tile {
  static constexpr int kPanels = kWidth / kPanelWidth;

  uint4 pieces[kPanels][kRows][kPanelPieces];

  __device__ uint4& at(int panel, int row, int piece) {
    return pieces[panel][row][piece ^ (row & 7)];
  }
};

}  // namespace longskim::cuda::attend
