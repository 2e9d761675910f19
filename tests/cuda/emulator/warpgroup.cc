// Hopper's products out of shared memory. Each warp works out its own 16 rows.
#include "kernels/cuda/instructions/warpgroup.cuh"

#include "base/floats.h"

namespace longskim::cuda {
namespace {

constexpr int kDepth = 16;
constexpr int kWarpRows = 16;

struct Operands {
  float (*sums)[4];
  SharedMatrix left, right;
  const uint32_t* held = nullptr;  // in place of `left`
};

// The eight values from `column` on. The swizzle acts on addresses, not on rows and columns.
void read_piece(const SharedMatrix& matrix, int row, int column, float* values, int step) {
  const uint32_t plain =
      matrix.start + column / 64 * matrix.panel_bytes + row * 128 + column % 64 * 2;
  const std::byte* piece = emulator::block_memory() + (plain ^ (plain >> 3 & 0x70));
  if (!emulator::in_block_memory(piece, 16)) emulator::fail("a matrix is outside shared memory");
  for (int i = 0; i < 8; ++i) values[i * step] = from_bf16(load_unaligned<uint16_t>(piece + 2 * i));
}

void read_held_piece(void* const* lanes, int row, int column, float* values) {
  for (int i = 0; i < 8; ++i) {
    const uint32_t* held = static_cast<const Operands*>(lanes[row % 8 * 4 + i / 2])->held;
    values[i] = from_bf16(held[column / 4 + row / 8] >> i % 2 * 16);
  }
}

template <int kColumns, bool kRightIsTransposed>
void multiply(void* const* lanes) {
  const auto& first = *static_cast<const Operands*>(lanes[0]);
  float right[kDepth][kColumns];
  for (int row = 0; row < (kRightIsTransposed ? kColumns : kDepth); ++row) {
    for (int column = 0; column < (kRightIsTransposed ? kDepth : kColumns); column += 8) {
      read_piece(first.right, row, column,
                 kRightIsTransposed ? &right[column][row] : &right[row][column],
                 kRightIsTransposed ? kColumns : 1);
    }
  }
  const int first_row = threadIdx.x % kWarpgroup / emulator::kLanes * kWarpRows;
  for (int row = 0; row < kWarpRows; ++row) {
    float left[kDepth], products[kColumns] = {};
    for (const int column : {0, 8}) {
      if (first.held) {
        read_held_piece(lanes, row, column, left + column);
      } else {
        read_piece(first.left, first_row + row, column, left + column, 1);
      }
    }
    for (int i = 0; i < kDepth; ++i) {
      for (int column = 0; column < kColumns; ++column)
        products[column] += left[i] * right[i][column];
    }
    for (int pair = 0; pair < 4; ++pair) {
      auto* sums = static_cast<const Operands*>(lanes[row % 8 * 4 + pair])->sums;
      for (int part = 0; part < kColumns / 8; ++part) {
        for (const int i : {0, 1}) sums[part][row / 8 * 2 + i] += products[8 * part + 2 * pair + i];
      }
    }
  }
}

}  // namespace

void multiply_by_rows(float (&sums)[8][4], SharedMatrix left, SharedMatrix right) {
  Operands operands{sums, left, right};
  emulator::meet_warp(multiply<64, true>, &operands);
}

void multiply_by_columns(float (&sums)[32][4], SharedMatrix left, SharedMatrix right) {
  Operands operands{sums, left, right};
  emulator::meet_warp(multiply<256, false>, &operands);
}

template <int kParts>
void multiply_held(float (&sums)[kParts][4], const uint32_t (&left)[4], SharedMatrix right) {
  Operands operands{sums, right, right, left};
  emulator::meet_warp(multiply<8 * kParts, true>, &operands);
}

template void multiply_held(float (&)[4][4], const uint32_t (&)[4], SharedMatrix);
template void multiply_held(float (&)[8][4], const uint32_t (&)[4], SharedMatrix);
template void multiply_held(float (&)[12][4], const uint32_t (&)[4], SharedMatrix);
template void multiply_held(float (&)[16][4], const uint32_t (&)[4], SharedMatrix);

}  // namespace longskim::cuda
