// The delta rule token by token, in float32.
//
// The columns of a state never meet, so a block takes 32 of them, one to a lane, and keeps them in
// registers, a run of keys to a warp. Decode is then one read and one write of the state, in whole
// cache lines, with every load in flight at once.
#include "kernels/cuda/delta_rule/forms.h"
#include "kernels/cuda/delta_rule/operands.cuh"
#include "kernels/cuda/instructions/copy.cuh"
#include "kernels/cuda/launch.cuh"
#include "kernels/cuda/warp.cuh"
#include "kernels/reference/scalars.h"

namespace longskim::cuda::delta_rule {
namespace {

struct Stepwise {
  static constexpr int kWarps = 4;
  static constexpr int kThreads = kWarps * kWarp;
  static constexpr int kBlocksPerSm = 4;
  static constexpr int kKeysPerWarp = kWarp;  // so that each thread fetches one key's inputs
  static constexpr int kWidest = kWarps * kKeysPerWarp;
  static constexpr int kTokens = 8;  // fetched together

  // Zero beyond the head's width.
  struct alignas(16) Inputs {
    float q[kWidest], k[kWidest], decay[kWidest];
    float v[kWarp];
    float strength;
  };

  // Sums over each warp's keys.
  using Parts = float[kWarps][kWarp];

  struct Shared {
    Inputs inputs[2][kTokens];
    Parts recalled[kTokens], out[kTokens];
  };

  Operands operands;
  int64_t most_rows;

  __device__ static int column() { return static_cast<int>(blockIdx.x) * kWarp + lane_index(); }

  __device__ static float total(const Parts& parts) {
    const int lane = lane_index();
    return (parts[0][lane] + parts[1][lane]) + (parts[2][lane] + parts[3][lane]);
  }

  __device__ void fetch(const Head& head, int first_row, Inputs (&tokens)[kTokens]) const {
    const auto copy = [&](float& to, const float* row, int index) {
      const bool valid = index < operands.width();
      copy_async<4>(&to, row + (valid ? index : 0), valid);
    };
    const int key = static_cast<int>(threadIdx.x);
#pragma unroll 1
    for (int row = first_row; row < min(head.rows, first_row + kTokens); ++row) {
      Inputs& token = tokens[row - first_row];
      copy(token.q[key], head.q[row], key);
      copy(token.k[key], head.k[row], key);
      copy(token.decay[key], head.decay[row], key);
      if (warp_index() == 0) copy(token.v[key], head.v[row], column());
      if (key == kWarp) copy(token.strength, head.strength[row], 0);
    }
    commit_copies();
  }

  // Calls visit(i, the carry's copy of this thread's state[i]).
  template <class Visit>
  __device__ void for_each_carried(const Head& head, const Visit& visit) const {
    const auto visit_all = [&](int width) {
      const int first_key = warp_index() * kKeysPerWarp;
      float* carried = head.state + first_key * width + column();
#pragma unroll
      for (int i = 0; i < kKeysPerWarp; ++i) {
        if (width == kWidest || first_key + i < width) visit(i, carried[i * width]);
      }
    };
    if (operands.width() == kWidest) {
      visit_all(kWidest);  // with constant offsets, since address arithmetic would slow decode
    } else if (column() < operands.width()) {
      visit_all(operands.width());
    }
  }

  __device__ static float dot(const float (&state)[kKeysPerWarp], const float* vector) {
    float sums[4] = {};
#pragma unroll
    for (int i = 0; i < kKeysPerWarp; ++i) sums[i % 4] += state[i] * vector[i];
    return (sums[0] + sums[1]) + (sums[2] + sums[3]);
  }

  __device__ static void advance(float (&state)[kKeysPerWarp], const Inputs& token, Parts& recalled,
                                 Parts& out) {
    const int first_key = warp_index() * kKeysPerWarp;
    const float strength = reference::sigmoid(token.strength);
    float k[kKeysPerWarp];
#pragma unroll
    for (int i = 0; i < kKeysPerWarp; ++i) {
      k[i] = token.k[first_key + i];
      state[i] *= token.decay[first_key + i];
    }
    recalled[warp_index()][lane_index()] = dot(state, k);
    __syncthreads();
    const float correction = strength * (token.v[lane_index()] - total(recalled));
#pragma unroll
    for (int i = 0; i < kKeysPerWarp; ++i) state[i] += k[i] * correction;
    out[warp_index()][lane_index()] = dot(state, &token.q[first_key]);
  }

  __device__ void operator()() const {
    const Head head = operands.head_of_block();
    if (head.rows == 0 || head.rows > most_rows) return;
    auto& [inputs, recalled, out] = shared<Shared>();

    float state[kKeysPerWarp] = {};
    for_each_carried(head, [&](int i, const float& carried) { state[i] = carried; });
    fetch(head, 0, inputs[0]);

    for (int first_row = 0, side = 0; first_row < head.rows; first_row += kTokens, side ^= 1) {
      await_copies<0>();
      __syncthreads();
      fetch(head, first_row + kTokens, inputs[side ^ 1]);
      const int tokens = min(kTokens, head.rows - first_row);
#pragma unroll 1
      for (int i = 0; i < tokens; ++i) advance(state, inputs[side][i], recalled[i], out[i]);
      __syncthreads();
      for (int i = warp_index(); i < tokens && column() < operands.width(); i += kWarps) {
        head.out[first_row + i][column()] = total(out[i]);
      }
    }

    if (head.updates_state) {
      for_each_carried(head, [&](int i, float& carried) { carried = state[i]; });
    }
  }
};

// For heads too wide for registers. A thread works on its column in a copy of the state.
struct WideStepwise {
  static constexpr int kThreads = kWarp;

  Operands operands;
  int64_t most_rows;
  float* copies;  // [chunks, heads, key, value]

  __device__ void operator()() const {
    const Head head = operands.head_of_block();
    const int64_t width = operands.width();
    const int64_t column = blockIdx.x * kThreads + threadIdx.x;
    if (head.rows > most_rows || column >= width) return;
    float* copy = copies + (int64_t{blockIdx.z} * gridDim.y + blockIdx.y) * width * width;
    const float* before = head.state + column;
    float* after = (head.updates_state ? head.state : copy) + column;

    for (int row = 0; row < head.rows; ++row, before = after) {
      const float *q = head.q[row], *k = head.k[row], *decay = head.decay[row];
      float recalled = 0;
#pragma unroll 1
      for (int key = 0; key < width; ++key) recalled += before[key * width] * decay[key] * k[key];
      const float correction =
          reference::sigmoid(*head.strength[row]) * (head.v[row][column] - recalled);
      float out = 0;
#pragma unroll 1
      for (int key = 0; key < width; ++key) {
        const float updated = before[key * width] * decay[key] + k[key] * correction;
        after[key * width] = updated;
        out += updated * q[key];
      }
      head.out[row][column] = out;
    }
  }
};

int64_t floats_in_copies(const ops::DeltaRule& op) {
  const int64_t width = op.state.format.width;
  return width > Stepwise::kWidest ? op.batch.chunks.rows * op.state.rows * width : 0;
}

}  // namespace

int64_t stepwise_workspace_bytes(const ops::DeltaRule& op) {
  Workspace workspace;
  workspace.take<float>(floats_in_copies(op));
  return workspace.used();
}

void run_stepwise(const ops::DeltaRule& op, int64_t most_rows, Context& context) {
  const int64_t width = op.state.format.width;
  const auto start = [&](const auto& kernel) {
    launch(context, kernel, ceil_div(width, kWarp), op.strength.cols, op.batch.chunks.rows);
  };
  if (width <= Stepwise::kWidest) {
    start(Stepwise{Operands(op), most_rows});
  } else {
    float* copies = context.workspace.take<float>(floats_in_copies(op));
    start(WideStepwise{Operands(op), most_rows, copies});
  }
}

}  // namespace longskim::cuda::delta_rule
