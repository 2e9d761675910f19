// What the warps of the chunked delta rule hand to each other for one step of 16 tokens.
#pragma once

#include "kernels/cuda/instructions/convert.cuh"
#include "kernels/cuda/instructions/matrix.cuh"
#include "kernels/cuda/warp.cuh"

namespace longskim::cuda::delta_rule {

inline constexpr int kWidth = 128;
inline constexpr int kStepTokens = 16;
inline constexpr int kLevels = 4;  // of halving, from a step down to one token
inline constexpr int kDecayers = kWidth / kWarp;
inline constexpr int kTile = 16;  // the rows, and the depth, of one tensor-core product

// A bf16 for each of eight tokens.
using Octet = uint4;

__device__ inline Octet pack_octet(const float* values) {
  return {pack_bf16(values[0], values[1]), pack_bf16(values[2], values[3]),
          pack_bf16(values[4], values[5]), pack_bf16(values[6], values[7])};
}

// [kDepth, 16] bf16, as its left and its right eight columns.
template <int kDepth>
struct Panel {
  Octet halves[2][kDepth];

  __device__ void set_row(int row, const float (&values)[kStepTokens]) {
    halves[0][row] = pack_octet(values);
    halves[1][row] = pack_octet(values + 8);
  }

  // Each of these loads rows [16 · tile, 16 · tile + 16) for mma_bf16(). Two `b` operands, one for
  // each half, to sum over the rows:
  __device__ void load_right(int tile, uint32_t (&b)[4]) const {
    load_matrices_transposed(b, &halves[lane_index() / kTile][tile * kTile + lane_index() % kTile]);
  }

  // Two `b` operands, one for each eight rows, to sum over the columns.
  __device__ void load_right_transposed(int tile, uint32_t (&b)[4]) const {
    load_matrices(b, alternating_halves(tile));
  }

  // An `a` operand, to sum over the rows.
  __device__ void load_left_transposed(int tile, uint32_t (&a)[4]) const {
    load_matrices_transposed(a, alternating_halves(tile));
  }

 private:
  __device__ const Octet* alternating_halves(int tile) const {
    const int lane = lane_index();
    return &halves[lane / 8 % 2][tile * kTile + lane / 16 * 8 + lane % 8];
  }
};

// At a level, the step is cut into runs of 2^level tokens, and each odd run reads what the run
// before it wrote. These are the eight tokens on either side.
constexpr int writer_at(int level, int index) { return index + (index >> level << level); }
constexpr int reader_at(int level, int index) { return writer_at(level, index) + (1 << level); }

// One Decayer's share of the products of [8 keys, 8 queries] that read with 8 keys that write, as
// mma_bf16() leaves them in the lanes.
struct OverlapPart {
  float4 sums[kLevels][kWarp];
};

// All that the state needs to pass a step, except for the values.
struct Step {
  Panel<kWidth> keys, queries;  // [key, token], times the decay since the step's start
  Panel<kWidth> written_keys;   // [key, token], times the decay until the step's end
  float decay[kWidth];          // over the whole step
  Panel<kStepTokens> solution;  // [s, t]: the share of token s's residual in t's correction
  Panel<kStepTokens> scores;    // [s, t]: the share of token s's correction in t's output
};

}  // namespace longskim::cuda::delta_rule
