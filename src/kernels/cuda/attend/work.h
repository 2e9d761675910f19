// How an Attend is cut into blocks, and the kernels that can run them.
//
// A query is one head of one row. The heads that share a head of the log are a group, and a block
// takes some consecutive queries of a group through one split of their keys. With more than one
// split, each leaves its own result in the workspace, and merge_splits() weighs them together.
#pragma once

#include "kernels/cuda/attend/divisor.h"
#include "kernels/cuda/context.h"
#include "kernels/ops.h"

namespace longskim::cuda::attend {

inline constexpr int kLatentWidth = 512;       // of a value, in Kimi and DeepSeek alike
inline constexpr int kLatentKeyWidth = 576;    // Kimi's key, of which the value is the start
inline constexpr int kLatentRotaryWidth = 64;  // the bf16 tail of a row that is otherwise FP8

struct Work {
  ops::Attend op;
  const float* sinks;
  int key_width, value_width;
  Divisor group;  // heads

  // Of the log, whose keys and values differ only in format and place.
  Divisor stride, rows_per_page;
  int key_bytes, value_bytes;

  // Whether a block may go on into the next rows of a chunk. It can if their keys differ only in
  // how many are visible. Then blocks start at multiples of their size, and where chunks start.
  bool spans_rows;
  Divisor blocks_of_row;  // if they do not
  int query_blocks;       // for each group

  Divisor splits;
  float* split_results;     // [rows, heads, splits, split_pitch()]
  float* split_log_totals;  // [rows, heads, splits]: log2 of the softmax's denominator

  constexpr int split_pitch() const { return (value_width + 3) / 4 * 4; }
};

// A kernel, for some widths.
struct Form {
  int queries;  // of a block
  int keys;     // taken at a time: a tile
  int blocks_per_sm;
  void (*launch)(const Work& work, Context& context);
};

template <class Kernel>
constexpr Form form_of() {
  return {Kernel::kQueries, Kernel::kKeys, Kernel::kBlocksPerSm,
          [](const Work& work, Context& context) {
            launch(context, Kernel{work}, work.query_blocks, work.op.keys.heads,
                   work.splits.value());
          }};
}

// Any shape, in float32.
Form plain_form();

// Tensor cores, with keys of kLatentWidth or kLatentKeyWidth that are also the values.
Form latent_form(int64_t key_width);
Form hopper_latent_form(int64_t key_width);

// Tensor cores, with keys and separate values of 64 or 128.
Form grouped_form(int64_t width);

void merge_splits(const Work& work, Context& context);

}  // namespace longskim::cuda::attend
