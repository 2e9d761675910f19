// Random inputs of the delta rule, from a state that is not symmetric.
#pragma once

#include <algorithm>
#include <cmath>

#include "rig.h"

namespace longskim {

struct DeltaCase {
  struct Result {
    Floats out, state;
  };

  int64_t heads, width, tokens;
  Floats state, q, k, v, decay, strength;

  DeltaCase(Random& random, int64_t head_count, int64_t head_width, int64_t token_count,
            int64_t sequences = 1)
      : heads(head_count),
        width(head_width),
        tokens(token_count),
        state(random_floats(random, sequences * heads * width * width)),
        q(random_floats(random, tokens * heads * width, 1 / std::sqrt(width))),
        k(random_floats(random, tokens * heads * width, 1 / std::sqrt(width))),
        v(random_floats(random, tokens * heads * width)),
        decay(tokens * heads * width),
        strength(random_floats(random, tokens * heads)) {
    // Most channels remember for long, and some fade as fast as a model can make them.
    for (float& factor : decay) factor = std::exp(-5 * std::pow(random.unit(), 40));
  }

  // One sequence, `chunk` rows at a time.
  Result run(const KernelSet& kernels, int threads, int64_t chunk, bool updates = true) const {
    Rig rig(kernels, threads);
    std::vector<std::vector<ChunkInfo>> batches;
    for (int64_t first = 0; first < tokens; first += chunk) {
      const int64_t rows = std::min(chunk, tokens - first);
      batches.push_back({{.rows = rows, .position = first, .updates_carries = updates}});
    }
    return run(rig, batches);
  }

  // Each batch takes the next tokens, and has a chunk of every sequence.
  Result run(Rig& rig, std::vector<std::vector<ChunkInfo>> batches) const {
    const int64_t cols = heads * width;
    const Tensor states = rig.tensor(state, cols * width);
    const ops::DeltaRule whole{.q = rig.tensor(q, cols),
                               .k = rig.tensor(k, cols),
                               .v = rig.tensor(v, cols),
                               .decay = rig.tensor(decay, cols),
                               .strength = rig.tensor(strength, heads),
                               .state = {{RowEncoding::kF32, width}, cols},
                               .out = rig.blank(tokens, cols)};
    int64_t first = 0;
    for (std::vector<ChunkInfo>& chunks : batches) {
      for (int64_t i = 0; i < states.rows; ++i) chunks[i].carries = states.row_range(i, 1).address;
      ops::DeltaRule op = whole;
      op.batch = rig.batch(chunks);
      for (Tensor* tensor : {&op.q, &op.k, &op.v, &op.decay, &op.strength, &op.out}) {
        *tensor = tensor->row_range(first, op.batch.chunk_of_row.rows);
      }
      rig.run(op);
      first += op.out.rows;
    }
    return {rig.read(whole.out), rig.read(states)};
  }

  double bound() const { return kRounding * longest_row(state, width) * longest_row(q, width); }
};

}  // namespace longskim
