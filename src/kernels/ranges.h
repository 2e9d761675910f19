// Which keys a token's Select ranks, and which its window holds. For kernels/ only.
#pragma once

#include <algorithm>

#include "kernels/access.h"
#include "kernels/ops.h"

namespace longskim::access {

LONGSKIM_ANYWHERE bool ranks_blocks(const ops::Select& op) { return op.block > 1 && !op.pool; }

// How many things are ranked when `keys` are visible: keys, blocks, or places in the pool. A pool
// ends with the newest block, which may be short.
LONGSKIM_ANYWHERE int64_t ranked_count(const ops::Select& op, int64_t keys) {
  if (op.block == 1 && !op.pool) return keys;
  const int64_t blocks = ceil_div(keys, op.block);
  return op.pool ? keys - std::max<int64_t>(blocks - op.pool.cols, 0) * op.block : blocks;
}

LONGSKIM_ANYWHERE int32_t key_in_pool(const ops::Select& op, int64_t row, int32_t place) {
  const auto block = static_cast<int32_t>(op.block);
  return row_of<int32_t>(op.pool, row)[place / block] * block + place % block;
}

// Positions from `first` to before `end`.
struct Window {
  int64_t first, end;

  LONGSKIM_ANYWHERE Window(const ops::Attend& op, const ChunkInfo& chunk, int64_t position)
      : first(std::max<int64_t>(
            (op.sees_whole_chunk ? chunk.position : position + 1) - op.window.ring.rows, 0)),
        end(op.sees_whole_chunk ? chunk.position + chunk.rows : position + 1) {}
};

}  // namespace longskim::access
