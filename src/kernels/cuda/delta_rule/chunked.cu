// The delta rule on tensor cores, 16 tokens a step, for heads of 128.
//
// With S the state before a step, and K, Q and W as in Step (keys, queries, written_keys):
//
//   U = (I + β A)⁻¹ β (V - K S)     each token's correction; A and P are the Overlaps
//   out = Q S + P U
//   S ← diag(decay) S + Wᵀ U
//
// A query is moved one token on, where it reads the state before that token's decay. So P has no
// diagonal, like A, and a step's outputs start one row before it.
//
// An overlap holds the decay between two tokens. The usual quotient of two running products fails
// when a decay is tiny or zero, so nothing is divided here. Halving the step again and again parts
// any two tokens exactly once. Both are decayed to that boundary, and one matrix product for each
// level of halving gives all the overlaps. Every factor is at most 1.
//
// A block is a pipeline with a barrier after each beat: four warps decay step n + 2, one solves
// step n + 1, and up to eight, which hold the state in float32, apply step n. Only the op's inputs
// and outputs pass through global memory.
#include <algorithm>
#include <array>

#include "kernels/cuda/delta_rule/decayer.cuh"
#include "kernels/cuda/delta_rule/forms.h"
#include "kernels/cuda/delta_rule/solver.cuh"
#include "kernels/cuda/delta_rule/state_slice.cuh"
#include "kernels/cuda/launch.cuh"

namespace longskim::cuda::delta_rule {
namespace {

struct Chunked {
  static constexpr int kSolverWarp = kDecayers;
  static constexpr int kFirstStateWarp = kSolverWarp + 1;
  static constexpr int kSlices = kWidth / kTile;
  static constexpr int kThreads = (kFirstStateWarp + kSlices) * kWarp;
  static constexpr int kParts = 3;

  struct Shared {
    Decayer::Scratch scratches[kDecayers];
    OverlapPart overlap_parts[2][kDecayers];
    Step steps[kParts];
    Overlaps overlaps;
  };

  Operands operands;
  int64_t fewest_rows;
  int slices;  // in each block

  // Calls work(index) for every step, `part` beats after the pipeline's first part does.
  template <class Work>
  __device__ void keep_time(int part, const Head& head, const Work& work) const {
    const auto end_beat = [&] { barrier_wait(1, (kFirstStateWarp + slices) * kWarp); };
    for (int beat = 0; beat < part; ++beat) end_beat();
#pragma unroll 1
    for (int index = 0; index <= head.rows / kStepTokens; ++index) {
      work(index);
      end_beat();
    }
    for (int beat = part + 1; beat < kParts; ++beat) end_beat();
  }

  __device__ void operator()() const {
    const Head head = operands.head_of_block();
    if (head.rows < fewest_rows) return;
    Shared& memory = shared<Shared>();
    const int warp = warp_index();

    if (warp < kDecayers) {
      Decayer decayer(head, warp * kWarp, memory.scratches[warp]);
      keep_time(0, head, [&](int index) {
        decayer.prepare(index * kStepTokens, memory.steps[index % kParts],
                        memory.overlap_parts[index % 2][warp]);
      });
      await_copies<0>();
    } else if (warp == kSolverWarp) {
      Solver solver(head, memory.overlaps);
      keep_time(1, head, [&](int index) {
        solver.solve(index * kStepTokens, memory.overlap_parts[index % 2],
                     memory.steps[index % kParts]);
      });
    } else if (const int slice = warp - kFirstStateWarp; slice < slices) {
      StateSlice state(head, (static_cast<int>(blockIdx.x) * slices + slice) * kTile);
      keep_time(2, head, [&](int index) {
        state.advance(index * kStepTokens, memory.steps[index % kParts]);
      });
      if (head.updates_state) state.save();
    }
  }
};

bool has_aligned_rows(const Tensor& tensor) {
  return (static_cast<uint64_t>(tensor.address) | tensor.pitch) % sizeof(float4) == 0;
}

}  // namespace

bool suits_chunked(const ops::DeltaRule& op) {
  return op.state.format.width == kWidth &&
         std::ranges::all_of(std::array{op.q, op.k, op.v, op.decay, op.out}, has_aligned_rows);
}

void run_chunked(const ops::DeltaRule& op, int64_t fewest_rows, Context& context) {
  // Multiprocessors that would be idle take a share of a head's columns, and repeat the rest.
  const int64_t heads = op.strength.cols;
  int blocks_per_head = 1;
  while (blocks_per_head < 4 && 2 * blocks_per_head * heads <= context.target.multiprocessors) {
    blocks_per_head *= 2;
  }
  launch(context, Chunked{Operands(op), fewest_rows, Chunked::kSlices / blocks_per_head},
         blocks_per_head, heads, op.batch.chunks.rows);
}

}  // namespace longskim::cuda::delta_rule
