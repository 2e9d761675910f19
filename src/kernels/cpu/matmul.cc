// Shares matrix products out among threads. No two threads ever add to one output.
#include <numeric>

#include "kernels/cpu/tuned.h"

namespace longskim::cpu {
namespace {

using host::row_of;

const MatmulKernels& kernels_for(const KernelTable& table, Storage storage) {
  switch (storage) {
    case Storage::kF16:
      return table.f16;
    case Storage::kBf16:
      return table.bf16;
    case Storage::kFp8:
      return table.fp8;
    case Storage::kFp4:
      return table.fp4;
    case Storage::kInt4:
      return table.int4;
    case Storage::kInt8:
      return table.int8;
    default:
      LONGSKIM_CHECK(storage == Storage::kF32);
      return table.f32;
  }
}

const MatmulKernel& choose_kernel(const Team& team, const StoredMatrix& weight, bool keep_float32) {
  // FP8 times a scale that is no power of two does not fit bf16, and weights are never rounded.
  const bool narrow = team.context.precision == Precision::kFast && !keep_float32 &&
                      !(weight.storage == Storage::kFp8 && weight.scale_storage == Storage::kF32);
  const MatmulKernels& kernels = kernels_for(team.kernels, weight.storage);
  return narrow ? kernels.narrow : kernels.float32;
}

// How each of `products` matrices is cut into blocks of rows, one block an item of work.
struct RowBlocks {
  int64_t rows;
  int64_t count;

  RowBlocks(int64_t outputs, int64_t cols, int64_t tokens, int64_t products, int threads) {
    // Few tokens want long sequential reads. Many want small items, which even out the threads,
    // but each item fetches all the inputs again.
    constexpr int64_t kWeightsPerStream = 4 << 20;
    constexpr int64_t kItemsPerThread = 16;
    const int64_t panel_rows =
        std::clamp<int64_t>(outputs * products / (kItemsPerThread * threads), 64, 256);
    const int64_t wanted = tokens > 8 ? outputs / panel_rows : outputs * cols / kWeightsPerStream;
    const int64_t even = threads / std::gcd<int64_t>(threads, products);
    rows = round_up(ceil_div(outputs, round_up(std::max<int64_t>(wanted, 1), even)), 16);
    count = ceil_div(outputs, rows);
  }
};

struct ProductMemory {
  Slots<uint8_t> inputs;  // a slot for each packed token; a product's tokens take a run of them
  Slots<uint8_t> panels;

  ProductMemory(int64_t tokens, int64_t cols, int threads, Workspace& workspace)
      : inputs(workspace.slots<uint8_t>(tokens, 4 * round_up(cols, kPackedUnit))),
        panels(workspace.slots<uint8_t>(
            threads, std::max(kUnpackedBytes, kMostPrescaledTokens * inputs.pitch))) {}
};

// The choices of a step, sorted by expert.
struct ExpertMemory : ProductMemory {
  int32_t* starts;   // [experts + 1]: where each expert's run begins in `choices`
  int32_t* choices;  // token * k + j
  int32_t* active;   // the experts that some token chose

  ExpertMemory(const ops::ExpertMatmul& op, int threads, Workspace& workspace)
      : ProductMemory(op.out.rows, op.x.cols, threads, workspace),
        starts(workspace.array<int32_t>(op.weights.count + 1)),
        choices(workspace.array<int32_t>(op.out.rows)),
        active(workspace.array<int32_t>(op.weights.count)) {}
};

int64_t widened_pitch(const ops::MatmulTransposed& op) {
  return round_up(op.weight.cols, kMaxLanes) + kMaxLanes;  // off the cache's power-of-two strides
}

Slots<float> widened_groups(const ops::MatmulTransposed& op, int threads, Workspace& workspace) {
  return workspace.slots<float>(threads, op.depth * widened_pitch(op));
}

}  // namespace

void plan(const ops::Matmul& op, int threads, Workspace& workspace) {
  std::ignore = ProductMemory(op.groups * op.x.rows, op.weight.cols, threads, workspace);
}

void run_tuned(const ops::Matmul& op, Team& team) {
  const StoredMatrix& weight = team.context.matrix(op.weight);
  const MatmulKernel& kernel = choose_kernel(team, weight, op.keep_float32);
  const int64_t tokens = op.x.rows;
  const ProductMemory memory(op.groups * tokens, weight.cols, team.pool.size(), team.workspace);
  team.for_each_row(tokens, op.x.cols, [&](int64_t token) {
    for (int64_t group = 0; group < op.groups; ++group) {
      kernel.pack(row_of(op.x, token) + group * weight.cols, weight.cols, token, tokens,
                  memory.inputs[group * tokens]);
    }
  });

  const int64_t outputs = op.out.cols / op.groups;
  const RowBlocks blocks(outputs, weight.cols, tokens, op.groups, team.pool.size());
  team.pool.for_each(op.groups * blocks.count, [&](int64_t item, int thread) {
    const int64_t group = item / blocks.count;
    const int64_t row = item % blocks.count * blocks.rows;
    kernel.multiply({.weight = &weight,
                     .first_row = op.first_row + group * op.group_rows + row,
                     .rows = std::min(blocks.rows, outputs - row),
                     .input = memory.inputs[group * tokens],
                     .tokens = tokens,
                     .out = row_of(op.out, 0) + group * outputs + row,
                     .out_pitch = op.out.pitch / 4},
                    memory.panels[thread]);
  });
}

void plan(const ops::MatmulTransposed& op, int threads, Workspace& workspace) {
  widened_groups(op, threads, workspace);
}

void run_tuned(const ops::MatmulTransposed& op, Team& team) {
  const StoredMatrix& weight = team.context.matrix(op.weight);
  const MatmulKernels& kernels = kernels_for(team.kernels, weight.storage);
  const Slots<float> widened = widened_groups(op, team.pool.size(), team.workspace);
  const int64_t pitch = widened_pitch(op);
  team.pool.for_each(op.groups, [&](int64_t group, int thread) {
    const auto x = [&](int64_t token) {
      return row_of(op.x, token) + group * (op.x.cols / op.groups);
    };
    const auto out = [&](int64_t token) {
      return row_of(op.out, token) + group * (op.out.cols / op.groups);
    };
    if (op.x.rows == 1) {  // memory is the limit, so the weights are not copied first
      kernels.sum_rows(weight, group * op.group_rows, op.depth, x(0), widened[thread]);
      std::copy_n(widened[thread], weight.cols, out(0));
      return;
    }
    for (int64_t i = 0; i < op.depth; ++i) {
      kernels.widen_row(weight, group * op.group_rows + i, widened[thread] + i * pitch);
    }
    constexpr int64_t kTokensPerPass = 48;  // their inputs stay cached while the columns go by
    for (int64_t token = 0; token < op.x.rows; token += kTokensPerPass) {
      team.kernels.weighted_sums({.weights = x(token),
                                  .weight_pitch = op.x.pitch / 4,
                                  .sources = widened[thread],
                                  .source_pitch = pitch,
                                  .source_count = op.depth,
                                  .width = weight.cols,
                                  .out = out(token),
                                  .out_pitch = op.out.pitch / 4,
                                  .out_count = std::min(kTokensPerPass, op.x.rows - token)});
    }
  });
}

void plan(const ops::ExpertMatmul& op, int threads, Workspace& workspace) {
  std::ignore = ExpertMemory(op, threads, workspace);
}

void run_tuned(const ops::ExpertMatmul& op, Team& team) {
  const ExpertMemory memory(op, team.pool.size(), team.workspace);
  const int64_t k = op.choices.cols;
  const auto expert_of = [&](int64_t choice) {
    return row_of<int32_t>(op.choices, choice / k)[choice % k];
  };

  // A counting sort. Each start begins as the end of its run, and is counted down.
  int32_t* const starts = memory.starts;
  std::fill_n(starts, op.weights.count + 1, 0);
  for (int64_t choice = 0; choice < op.out.rows; ++choice) ++starts[expert_of(choice)];
  const auto is_here = [&](int32_t expert) {
    return team.context.matrix(op.weights, expert).values != nullptr;
  };
  int64_t active = 0;
  for (int32_t expert = 0; expert < op.weights.count; ++expert) {
    if (starts[expert] > 0 && is_here(expert)) memory.active[active++] = expert;
  }
  if (active == 0) return;
  std::partial_sum(starts, starts + op.weights.count + 1, starts);
  for (int64_t choice = op.out.rows - 1; choice >= 0; --choice) {
    memory.choices[--starts[expert_of(choice)]] = static_cast<int32_t>(choice);
  }

  const auto kernel_of = [&](int32_t expert) -> const MatmulKernel& {
    return choose_kernel(team, team.context.matrix(op.weights, expert), false);
  };
  team.for_each_row(op.out.rows, op.x.cols, [&](int64_t slot) {
    const int32_t choice = memory.choices[slot];
    const int32_t expert = expert_of(choice);
    if (!is_here(expert)) return;
    kernel_of(expert).pack(row_of(op.x, op.x.rows == op.out.rows ? choice : choice / k), op.x.cols,
                           slot - starts[expert], starts[expert + 1] - starts[expert],
                           memory.inputs[starts[expert]]);
  });

  const RowBlocks blocks(op.out.cols, op.x.cols, op.out.rows / active, active, team.pool.size());
  team.pool.for_each(active * blocks.count, [&](int64_t item, int thread) {
    const int32_t expert = memory.active[item / blocks.count];
    const int64_t row = item % blocks.count * blocks.rows;
    kernel_of(expert).multiply({.weight = &team.context.matrix(op.weights, expert),
                                .first_row = row,
                                .rows = std::min(blocks.rows, op.out.cols - row),
                                .input = memory.inputs[starts[expert]],
                                .tokens = starts[expert + 1] - starts[expert],
                                .out = row_of(op.out, 0) + row,
                                .out_pitch = op.out.pitch / 4,
                                .out_rows = memory.choices + starts[expert]},
                               memory.panels[thread]);
  });
}

}  // namespace longskim::cpu
