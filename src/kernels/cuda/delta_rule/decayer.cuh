// The first part of a chunked step: keys and queries times products of decays.
#pragma once

#include "kernels/cuda/delta_rule/operands.cuh"
#include "kernels/cuda/delta_rule/step.cuh"
#include "kernels/cuda/instructions/copy.cuh"

namespace longskim::cuda::delta_rule {

// A warp that serves 32 of the keys' channels, one to a lane. It fetches a step ahead.
class Decayer {
 public:
  using Inputs = float[kStepTokens][kWarp];

  // [channel, token], decayed to the boundary between two runs.
  struct Level {
    Panel<kWarp> readers;  // eight keys, then eight queries
    Octet writers[kWarp];
  };

  struct Scratch {
    Inputs q, k, decay;
    Level levels[2];
  };

  __device__ Decayer(const Head& head, int first_channel, Scratch& scratch)
      : scratch_(scratch),
        channel_(first_channel + lane_index()),
        rows_(head.rows),
        q_(first_piece(head.q, first_channel).from_row_before()),
        k_(first_piece(head.k, first_channel)),
        decay_(first_piece(head.decay, first_channel)) {
    fetch(0);
  }

  __device__ void prepare(int first_row, Step& step, OverlapPart& overlaps) {
    // Keys and queries are decayed from the start of their token's run, and written keys until its
    // end. A run's whole decay is kept at its first token.
    float keys[kStepTokens], queries[kStepTokens], written[kStepTokens], decay[kStepTokens];
    const int lane = lane_index();
    await_copies<0>();
    __syncwarp();
#pragma unroll
    for (int token = 0; token < kStepTokens; ++token) {
      decay[token] = token < rows_ - first_row ? scratch_.decay[token][lane] : 1;
      queries[token] = scratch_.q[token][lane];
      written[token] = scratch_.k[token][lane];
      keys[token] = written[token] * decay[token];
    }
    __syncwarp();
    fetch(first_row + kStepTokens);

    float4 sums[kLevels];
#pragma unroll
    for (int level = 0; level < kLevels; ++level) {
      float readers[kStepTokens], writers[8];
#pragma unroll
      for (int i = 0; i < 8; ++i) {
        const int reader = reader_at(level, i), writer = writer_at(level, i);
        readers[i] = keys[reader];
        readers[8 + i] = queries[reader];
        writers[i] = written[writer];

        // Joins the two runs into one.
        const int run = 1 << level, first = writer / run * run;
        keys[reader] *= decay[first];
        queries[reader] *= decay[first];
        written[writer] *= decay[first + run];
        if (writer == first + run - 1) decay[first] *= decay[first + run];
      }
      sums[level] = multiply(readers, writers, scratch_.levels[level % 2]);
    }

    step.keys.set_row(channel_, keys);
    step.queries.set_row(channel_, queries);
    step.written_keys.set_row(channel_, written);
    step.decay[channel_] = decay[0];
#pragma unroll
    for (int level = 0; level < kLevels; ++level) overlaps.sums[level][lane] = sums[level];
  }

 private:
  // A row is copied in pieces of four floats, so the warp copies four rows at once.
  static constexpr int kPieces = kWarp / 4;

  __device__ static int piece_row() { return lane_index() / kPieces; }
  __device__ static int piece_column() { return lane_index() % kPieces * 4; }
  __device__ static Rows first_piece(const Rows& rows, int first_channel) {
    return rows.from(piece_row(), first_channel + piece_column());
  }

  // Rows outside the chunk become zero.
  __device__ void fetch(int first_row) {
    const auto copy = [](Inputs& inputs, Rows& rows, int first, int end) {
#pragma unroll
      for (int i = 0; i < kStepTokens; i += kWarp / kPieces) {
        const int token = i + piece_row(), row = first + token;
        copy_async<16>(&inputs[token][piece_column()], rows[0], row >= 0 && row < end);
        rows = rows.from(kWarp / kPieces);
      }
    };
    copy(scratch_.decay, decay_, first_row, rows_);
    copy(scratch_.k, k_, first_row, rows_);
    copy(scratch_.q, q_, first_row - 1, rows_);
    commit_copies();
  }

  // Every reader times every writer, summed over the lanes.
  __device__ static float4 multiply(const float (&readers)[kStepTokens], const float (&writers)[8],
                                    Level& level) {
    level.readers.set_row(lane_index(), readers);
    level.writers[lane_index()] = pack_octet(writers);
    __syncwarp();
    uint32_t left[2][4], right[4];
    level.readers.load_left_transposed(0, left[0]);
    level.readers.load_left_transposed(1, left[1]);
    load_matrices_transposed(right, &level.writers[lane_index()]);
    float sums[4] = {};
    mma_bf16(sums, left[0], right[0], right[1]);
    mma_bf16(sums, left[1], right[2], right[3]);
    return {sums[0], sums[1], sums[2], sums[3]};
  }

  Scratch& scratch_;
  const int channel_, rows_;
  Rows q_, k_, decay_;  // from this lane's next piece
};

}  // namespace longskim::cuda::delta_rule
