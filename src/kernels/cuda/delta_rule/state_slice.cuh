// The last part of a chunked step: reading the state, and writing to it.
#pragma once

#include "kernels/cuda/delta_rule/operands.cuh"
#include "kernels/cuda/delta_rule/step.cuh"

namespace longskim::cuda::delta_rule {

// One warp's 16 value columns of the state. They are held transposed, as tensor-core sums, which
// need only rounding to be the left operand of the next product. Rows g and g + 8 of a product
// stand for columns 2g and 2g + 1, so that a lane's values are neighbours in memory.
class StateSlice {
 public:
  __device__ StateSlice(const Head& head, int first_column)
      : rows_(head.rows),
        carried_(head.state + column(first_column)),
        v_(head.v.from(place(0, 0), column(first_column))),
        out_(head.out.from(place(0, 0), column(first_column)).from_row_before()) {
    fetch(0);
    for_each_carried([](float& held, const float& carried) { held = carried; });
  }

  __device__ void advance(int first_row, const Step& step) {
    Sums residuals = {}, out = {};
#pragma unroll
    for (int tile = 0; tile < kTiles; ++tile) {
      const Rounded state(state_[tile]);
      add_product(residuals, state, step.keys, tile);
      add_product(out, state, step.queries, tile);
    }
#pragma unroll
    for (int half = 0; half < 2; ++half) {
#pragma unroll
      for (int i = 0; i < 2; ++i) {
        residuals[half][i] = values_[half][i].x - residuals[half][i];
        residuals[half][2 + i] = values_[half][i].y - residuals[half][2 + i];
      }
    }
    fetch(first_row + kStepTokens);

    Sums solved = {};
    add_product(solved, Rounded(residuals), step.solution, 0);
    const Rounded corrections(solved);
    add_product(out, corrections, step.scores, 0);
    write(corrections, step);
    store(first_row - 1, out);
  }

  __device__ void save() {
    for_each_carried([](const float& held, float& carried) { carried = held; });
  }

 private:
  static constexpr int kTiles = kWidth / kTile;

  // [16 values, 16 keys or tokens], as a left and a right half.
  using Sums = float[2][4];

  struct Rounded {
    uint32_t words[4];

    __device__ explicit Rounded(const Sums& sums)
        : words{pack_bf16(sums[0][0], sums[0][1]), pack_bf16(sums[0][2], sums[0][3]),
                pack_bf16(sums[1][0], sums[1][1]), pack_bf16(sums[1][2], sums[1][3])} {}
  };

  __device__ static int column(int first_column) { return first_column + lane_index() / 4 * 2; }

  // The key or token of sums[half][i] and sums[half][2 + i].
  __device__ static int place(int half, int i) { return half * 8 + lane_index() % 4 * 2 + i; }

  template <int kDepth>
  __device__ static void add_product(Sums& sums, const Rounded& left, const Panel<kDepth>& panel,
                                     int tile) {
    uint32_t right[4];
    panel.load_right(tile, right);
    mma_bf16(sums[0], left.words, right[0], right[1]);
    mma_bf16(sums[1], left.words, right[2], right[3]);
  }

  __device__ void write(const Rounded& corrections, const Step& step) {
#pragma unroll
    for (int tile = 0; tile < kTiles; ++tile) {
      uint32_t keys[4];
      step.written_keys.load_right_transposed(tile, keys);
#pragma unroll
      for (int half = 0; half < 2; ++half) {
        float(&sums)[4] = state_[tile][half];
#pragma unroll
        for (int i = 0; i < 4; ++i) sums[i] *= step.decay[tile * kTile + place(half, i % 2)];
        mma_bf16(sums, corrections.words, keys[2 * half], keys[2 * half + 1]);
      }
    }
  }

  __device__ void fetch(int first_row) {
#pragma unroll
    for (int half = 0; half < 2; ++half) {
#pragma unroll
      for (int i = 0; i < 2; ++i) {
        const int row = first_row + place(half, i);
        values_[half][i] = row < rows_ ? pair_at(v_, half, i) : float2{0, 0};
      }
    }
    v_ = v_.from(kStepTokens);
  }

  __device__ void store(int first_row, const Sums& out) {
#pragma unroll
    for (int half = 0; half < 2; ++half) {
#pragma unroll
      for (int i = 0; i < 2; ++i) {
        const int row = first_row + place(half, i);
        float2& pair = pair_at(out_, half, i);
        if (row >= 0 && row < rows_) pair = float2{out[half][i], out[half][2 + i]};
      }
    }
    out_ = out_.from(kStepTokens);
  }

  __device__ static float2& pair_at(const Rows& rows, int half, int i) {
    return *reinterpret_cast<float2*>(rows[half * 8 + i]);
  }

  template <class Visit>
  __device__ void for_each_carried(const Visit& visit) {
#pragma unroll
    for (int tile = 0; tile < kTiles; ++tile) {
#pragma unroll
      for (int half = 0; half < 2; ++half) {
#pragma unroll
        for (int i = 0; i < 4; ++i) {
          const int key = tile * kTile + place(half, i % 2);
          visit(state_[tile][half][i], carried_[key * kWidth + i / 2]);
        }
      }
    }
  }

  const int rows_;
  float* const carried_;
  Rows v_, out_;  // from this lane's next pair
  Sums state_[kTiles];
  float2 values_[2][2];  // of the coming step
};

}  // namespace longskim::cuda::delta_rule
