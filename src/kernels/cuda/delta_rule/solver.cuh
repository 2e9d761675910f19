// The second part of a chunked step: how its tokens act on each other.
#pragma once

#include "kernels/cuda/delta_rule/operands.cuh"
#include "kernels/cuda/delta_rule/step.cuh"
#include "kernels/reference/scalars.h"

namespace longskim::cuda::delta_rule {

// [t, s]: the product of token t's key, or query, with token s's key as it has decayed by then.
// Zero unless s < t. Rows are padded against bank conflicts.
struct alignas(16) Overlaps {
  float keys[kStepTokens][kStepTokens + 4];
  float queries[kStepTokens][kStepTokens + 4];
};

// One warp.
class Solver {
 public:
  __device__ Solver(const Head& head, Overlaps& overlaps) : head_(head), overlaps_(overlaps) {
    for (int t = lane_index() / kStepTokens; t < kStepTokens; t += kWarp / kStepTokens) {
      overlaps.queries[t][token()] = 0;
    }
    __syncwarp();
    fetch(0);
  }

  __device__ void solve(int first_row, const OverlapPart (&parts)[kDecayers], Step& step) {
    const float strength = reference::sigmoid(strength_);
    fetch(first_row + kStepTokens);
    gather(parts);
    __syncwarp();

    // Forward substitution in float32, a column of the inverse to a lane. A series in powers of the
    // overlaps would be shorter, but its terms reach thousands when keys repeat.
    float solution[kStepTokens], scores[kStepTokens];
#pragma unroll
    for (int t = 0; t < kStepTokens; ++t) {
      float residual = t == token() ? 1 : 0;
#pragma unroll
      for (int s = 0; s < t; ++s) residual -= overlaps_.keys[t][s] * solution[s];
      solution[t] = __shfl_sync(kAllLanes, strength, t) * residual;
      scores[t] = overlaps_.queries[t][token()];
    }
    if (lane_index() < kStepTokens) {
      step.solution.set_row(token(), solution);
      step.scores.set_row(token(), scores);
    }
  }

 private:
  __device__ static int token() { return lane_index() % kStepTokens; }

  __device__ void fetch(int first_row) {
    const int row = first_row + token();
    strength_ = row < head_.rows ? *head_.strength[row] : 0;
  }

  __device__ void gather(const OverlapPart (&parts)[kDecayers]) {
    const int lane = lane_index();
    float keys[kLevels][2] = {}, queries[kLevels][2] = {};
#pragma unroll
    for (int level = 0; level < kLevels; ++level) {
#pragma unroll
      for (const OverlapPart& part : parts) {
        const float4 sums = part.sums[level][lane];
        keys[level][0] += sums.x;
        keys[level][1] += sums.y;
        queries[level][0] += sums.z;
        queries[level][1] += sums.w;
      }
    }

#pragma unroll
    for (int level = 0; level < kLevels; ++level) {
#pragma unroll
      for (int i = 0; i < 2; ++i) {
        const int reader = lane / 4, writer = lane % 4 * 2 + i;
        if (reader >> level != writer >> level) continue;  // their runs are not neighbours
        const int t = reader_at(level, reader), s = writer_at(level, writer);
        overlaps_.keys[t][s] = keys[level][i];
        overlaps_.queries[t][s] = queries[level][i];
      }
    }
  }

  const Head& head_;
  Overlaps& overlaps_;
  float strength_;
};

}  // namespace longskim::cuda::delta_rule
