// Chooses an Attend's kernel, and how many ways to split its keys.
#include <algorithm>

#include "kernels/cuda/attend/work.h"
#include "kernels/cuda/kernels.h"

namespace longskim::cuda {
namespace {

using attend::Divisor;
using attend::Form;
using attend::Work;

// With fewer, Hopper's large blocks would spend their time on loading queries and storing results.
constexpr int64_t kLeastHopperQueries = 512;

int64_t key_width(const ops::Attend& op) { return op.queries.cols / op.heads; }
int64_t value_width(const ops::Attend& op) { return op.out.cols / op.heads; }

bool is_latent(const ops::Attend& op) {
  const RowFormat bf16{RowEncoding::kBf16, key_width(op)};
  const RowFormat fp8{RowEncoding::kFp8, attend::kLatentWidth, attend::kLatentRotaryWidth};
  const RowFormat fp4{RowEncoding::kFineFp4, attend::kLatentWidth};
  return value_width(op) == attend::kLatentWidth && op.keys == op.values &&
         (bf16.width == attend::kLatentWidth || bf16.width == attend::kLatentKeyWidth) &&
         (!op.keys || op.keys.format == bf16 || op.keys.format == fp8 || op.keys.format == fp4) &&
         (!op.window || op.window.ring.format == bf16);
}

bool is_grouped(const ops::Attend& op) {
  const RowFormat bf16{RowEncoding::kBf16, key_width(op)};
  return (bf16.width == 64 || bf16.width == 128) && value_width(op) == bf16.width &&
         op.keys.format == bf16 && op.values.format == bf16 && !op.window;
}

// Pages and carries themselves always are.
bool is_aligned(const ops::Attend& op) {
  int64_t offsets = op.keys.offset | op.values.offset | op.window.ring.offset;
  for (const Tensor& tensor : {op.queries, op.out, op.window.fresh}) {
    offsets |= static_cast<int64_t>(tensor.address) | tensor.pitch;
  }
  return offsets % 16 == 0;
}

// The kernel for aligned tensors.
Form best_form(const ops::Attend& op, const Target& target, int64_t rows) {
  if (target.fast() && is_grouped(op)) return attend::grouped_form(key_width(op));
  if (!target.fast() || !is_latent(op)) return attend::plain_form();
  const bool reads_every_token = op.keys && op.keys.stride == 1 && !op.selection;
  return target.hopper && (reads_every_token || rows * op.heads >= kLeastHopperQueries)
             ? attend::hopper_latent_form(key_width(op))
             : attend::latent_form(key_width(op));
}

int64_t resident_blocks(const Form& form, const Target& target) {
  return int64_t{form.blocks_per_sm} * target.multiprocessors;
}

int64_t most_splits(const ops::Attend& op, const Form& form, const Target& target) {
  if (op.keys && !op.selection) return target.multiprocessors;
  return std::min<int64_t>(target.multiprocessors, ceil_div(op.selection.cols, form.keys) +
                                                       ceil_div(op.window.ring.rows, form.keys));
}

}  // namespace

int64_t workspace_bytes(const ops::Attend& op, const Target& target) {
  int64_t results = 0;
  for (const Form& form :
       {attend::plain_form(), best_form(op, target, 1), best_form(op, target, op.out.rows)}) {
    results = std::max(results, std::min(op.out.rows * op.heads * most_splits(op, form, target),
                                         resident_blocks(form, target) * form.queries));
  }
  Workspace workspace;
  workspace.take<float>(results * round_up(value_width(op), 4));
  workspace.take<float>(results);
  return workspace.used();
}

void run(const ops::Attend& op, Context& context) {
  LONGSKIM_CHECK(!op.log_totals);
  const int64_t rows = op.out.rows;
  LONGSKIM_CHECK(op.keys.heads == op.values.heads &&
                 op.keys.rows_per_page == op.values.rows_per_page);
  LONGSKIM_CHECK(rows * op.heads <= INT32_MAX);
  if (rows == 0) return;
  const Target& target = context.target;
  const Form form = is_aligned(op) ? best_form(op, target, rows) : attend::plain_form();

  const int64_t group = op.heads / op.keys.heads;
  const int64_t blocks_of_row = ceil_div(group, form.queries);
  const int64_t blocks_by_chunk = ceil_div(rows * group, form.queries) + op.batch.chunks.rows - 1;
  const bool spans_rows = !op.selection && !op.window && blocks_by_chunk < rows * blocks_of_row;
  const int64_t query_blocks = spans_rows ? blocks_by_chunk : rows * blocks_of_row;
  const int64_t splits =
      std::clamp<int64_t>(resident_blocks(form, target) / (query_blocks * op.keys.heads), 1,
                          most_splits(op, form, target));
  Work work{.op = op,
            .sinks = context.vector(op.sinks),
            .key_width = static_cast<int>(key_width(op)),
            .value_width = static_cast<int>(value_width(op)),
            .group = Divisor(group),
            .stride = Divisor(op.keys.stride),
            .rows_per_page = Divisor(op.keys ? op.keys.rows_per_page : 1),
            .key_bytes = static_cast<int>(encoded_bytes(op.keys.format)),
            .value_bytes = static_cast<int>(encoded_bytes(op.values.format)),
            .spans_rows = spans_rows,
            .blocks_of_row = Divisor(blocks_of_row),
            .query_blocks = static_cast<int>(query_blocks),
            .splits = Divisor(splits)};
  if (splits == 1) return form.launch(work, context);
  const int64_t results = rows * op.heads * splits;
  work.split_results = context.workspace.take<float>(results * work.split_pitch());
  work.split_log_totals = context.workspace.take<float>(results);
  form.launch(work, context);
  attend::merge_splits(work, context);
}

}  // namespace longskim::cuda
