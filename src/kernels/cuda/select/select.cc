#include "kernels/cuda/select/select.h"

namespace longskim::cuda {
namespace {

int64_t most_tile_rows(const ops::Select& op) {
  return suits_tensor_cores(op) ? kWideBlockHeads / op.head_weights.cols : 1;
}

// The rows of a scoring block. It costs the same however few of them a chunk fills.
int64_t choose_tile_rows(const ops::Select& op) {
  const int64_t chunk_rows = op.out.rows / op.batch.chunks.rows;  // on average
  if (chunk_rows < 2 || !suits_tensor_cores(op)) return 1;
  return chunk_rows < most_tile_rows(op) ? kWarpHeads / op.head_weights.cols : most_tile_rows(op);
}

int64_t resident_scorers(const Target& target) {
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
  const int64_t shared_lists = std::min(rows, most_tile_rows(op)) * resident_scorers(target);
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
  LONGSKIM_CHECK(!op.scores);
  const int64_t rows = op.out.rows;
  if (rows == 0) return;
  const int64_t tile_rows = choose_tile_rows(op);
  // At most, since each chunk's last tile may be short.
  const int64_t tiles = (rows + op.batch.chunks.rows * (tile_rows - 1)) / tile_rows;
  const int64_t parts = std::max<int64_t>(resident_scorers(context.target) / tiles, 1);
  const Candidates candidates = take_candidates(op.out, parts, context.workspace);

  context.stage = Stage::kIndex;
  if (suits_tensor_cores(op)) {
    score_on_tensor_cores(op, tiles, tile_rows, candidates, context);
  } else {
    score_plain(op, candidates, context);
  }
  context.stage = Stage::kSelect;
  merge_candidates(candidates, op.out, context);
  if (op.pool) find_keys_in_pool(op, context);
}

}  // namespace longskim::cuda
