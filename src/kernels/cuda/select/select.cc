#include "kernels/cuda/select/select.h"

namespace longskim::cuda {
namespace {

// The rows that a wide block would have, or 1 where there is no such kernel.
int64_t tile_rows(const ops::Select& op) {
  return suits_tensor_cores(op) ? kWideBlockHeads / op.head_weights.cols : 1;
}

int64_t resident_blocks(const Target& target) {
  return int64_t{kScoringBlocksPerSm} * target.multiprocessors;
}

Candidates take_candidates(const Tensor& out, int64_t parts, Workspace& workspace) {
  Candidates candidates{.keep = static_cast<int>(out.cols), .parts = static_cast<int>(parts)};
  const int64_t lists = out.rows * parts;
  candidates.rows = workspace.take<Candidates::Row>(out.rows);
  candidates.lists = workspace.take<Candidates::List>(lists);
  candidates.listed_ranks = workspace.take<uint64_t>(lists * candidates.capacity());
  if (parts > 1) candidates.merged_ranks = workspace.take<uint64_t>(lists * out.cols);
  return candidates;
}

}  // namespace

int64_t workspace_bytes(const ops::Select& op, const Target& target) {
  const int64_t rows = op.out.rows;
  const int64_t keep = op.out.cols;
  const int64_t capacity = Candidates{.keep = static_cast<int>(keep), .parts = 1}.capacity();
  // Keys are shared out only as far as that fills the GPU.
  const int64_t shared_lists = std::min(rows, tile_rows(op)) * resident_blocks(target);
  const int64_t lists = std::max(rows, shared_lists);
  const int64_t ranks = std::max(rows * capacity, shared_lists * (capacity + keep));

  Workspace workspace;
  workspace.take<Candidates::Row>(rows);
  workspace.take<Candidates::List>(lists);
  workspace.take<uint64_t>(ranks + Workspace::kAlignment);
  workspace.take<uint8_t>(rows * op.queries.cols * (suits_tensor_cores(op) ? 1 : 4));  // rounded
  workspace.take<float>(rows * op.head_weights.cols);
  workspace.take<int32_t>(rows * keep);  // for sorting
  return workspace.used();
}

void run(const ops::Select& op, Context& context) {
  const int64_t rows = op.out.rows;
  const int64_t chunks = op.batch.chunks.rows;
  if (rows == 0) return;

  // A wide block takes as long as about four single rows. Each chunk's last tile may be short.
  const int64_t per_tile = tile_rows(op);
  const bool wide = per_tile > 1 && rows > 4 * chunks;
  const int64_t tiles = wide ? (rows + chunks * (per_tile - 1)) / per_tile : rows;
  const int64_t parts = std::max<int64_t>(resident_blocks(context.target) / tiles, 1);
  const Candidates candidates = take_candidates(op.out, parts, context.workspace);

  context.stage = Stage::kIndex;
  if (wide) {
    score_row_tiles(op, tiles, candidates, context);
  } else if (suits_tensor_cores(op)) {
    score_single_rows(op, candidates, context);
  } else {
    score_plain(op, candidates, context);
  }
  context.stage = Stage::kSelect;
  merge_candidates(candidates, op.out, context);
}

}  // namespace longskim::cuda
