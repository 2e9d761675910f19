// DeepSeek V4.1's stored row: 512 FP4 codes and 32 scales. It is copied to the start of its row of
// a tile, and unpacked where it lies.
#pragma once

#include "kernels/cuda/attend/fp8_row.cuh"

namespace longskim::cuda::attend {

inline constexpr int kFp4RowBytes = encoded_bytes({RowEncoding::kFineFp4, kLatentWidth});

// By a whole warp, with eight lanes to a row. A lane makes the same piece of every panel.
template <int kRows>
__device__ void unpack_fp4_row(Tile<kRows, kLatentWidth>& tile, int row) {
  constexpr int kPanels = kLatentWidth / kPanelWidth;
  const int piece = lane_index() % kPanelPieces;
  const auto stored = [&](int byte) {
    return reinterpret_cast<const uint8_t*>(&tile.at(byte / 128, row, byte % 128 / 16)) + byte % 16;
  };
  const auto read = [&](int panel) {
    const int column = panel * kPanelWidth + piece * kPieceWidth;
    return uint2{*reinterpret_cast<const uint32_t*>(stored(column / 2)),
                 *stored(kLatentWidth / 2 + column / kFineFp4Run)};
  };
  const auto write = [&](int panel, uint2 codes_and_scale) {
    // Set into an FP8 code as s00eem00, an FP4 code reads as its value over 64.
    constexpr uint32_t k64 = 0x42804280;
    const uint32_t scale = scale_codes(codes_and_scale.y * 0x01000100, k64);
    const auto pair = [&](int i) {
      const uint32_t two = codes_and_scale.x >> 8 * i;
      const uint32_t apart = (two & 0xF) | (two & 0xF0) << 12;
      return scale_codes((apart & 0x00080008) << 12 | (apart & 0x00070007) << 10, scale);
    };
    tile.at(panel, row, piece) = {pair(0), pair(1), pair(2), pair(3)};
  };

  // The stored row lies in the first three panels, so those go last. Registers are scarce here.
#pragma unroll 1
  for (int panel = 3; panel < kPanels; ++panel) write(panel, read(panel));
  const uint2 first[] = {read(0), read(1), read(2)};
  __syncwarp();
#pragma unroll
  for (int panel = 0; panel < 3; ++panel) write(panel, first[panel]);
}

}  // namespace longskim::cuda::attend
