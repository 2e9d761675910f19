#include "kernels/cuda/footprint.h"

#include <algorithm>
#include <span>

namespace longskim::cuda {
namespace {

template <class T, class... Kinds>
constexpr bool kIs = (std::is_same_v<T, Kinds> || ...);

}  // namespace

template <class... Parts>
void Footprint::reads(const Parts&... parts) {
  (add(parts, false), ...);
}

template <class... Parts>
void Footprint::writes(const Parts&... parts) {
  (add(parts, true), ...);
}

// Weights never change under a queued op, so they are left out.
template <class AnyOp>
void Footprint::add_fields(const AnyOp& op) {
  using namespace ops;
  if constexpr (requires { op.batch; }) reads(op.batch);
  if constexpr (requires { op.out; }) writes(op.out);
  if constexpr (requires { op.x; }) {
    add(op.x, kIs<AnyOp, Softmax, Rotate, Hadamard, ScoreExperts, Decay, AddMemory>);
  }

  if constexpr (kIs<AnyOp, Clear, Copy>) {
    moves_raw_memory_ = op.out.element != Element::kF32;
  } else if constexpr (kIs<AnyOp, PickRows>) {
    reads(op.picks);
  } else if constexpr (kIs<AnyOp, Lookup>) {  // NOLINT(bugprone-branch-clone): the members differ
    reads(op.ids);
  } else if constexpr (kIs<AnyOp, ExpertMatmul>) {
    reads(op.choices);
  } else if constexpr (kIs<AnyOp, Glu>) {
    reads(op.gate, op.value);
  } else if constexpr (kIs<AnyOp, Mix>) {
    reads(op.weights);
  } else if constexpr (kIs<AnyOp, ReadGates, WriteGates>) {
    reads(op.z);
  } else if constexpr (kIs<AnyOp, Rotate>) {
    reads(op.angles);
  } else if constexpr (kIs<AnyOp, ChooseExperts>) {
    reads(op.scores);
    writes(op.choices);
  } else if constexpr (kIs<AnyOp, ShareExperts>) {
    reads(op.scores);
    writes(op.choices, op.shares);
  } else if constexpr (kIs<AnyOp, Append>) {
    writes(op.log);
  } else if constexpr (kIs<AnyOp, Remember>) {
    reads(op.history.fresh);
    writes(op.history.ring);
  } else if constexpr (kIs<AnyOp, ShortConvolution, Pool, Previous>) {
    reads(op.history);
  } else if constexpr (kIs<AnyOp, NgramRows>) {
    reads(op.ids);
  } else if constexpr (kIs<AnyOp, AddMemory>) {
    reads(op.found);
  } else if constexpr (kIs<AnyOp, DeltaRule>) {
    reads(op.q, op.k, op.v, op.decay, op.strength);
    writes(op.state);
  } else if constexpr (kIs<AnyOp, Select>) {
    reads(op.queries, op.head_weights, op.keys, op.pool);
  } else if constexpr (kIs<AnyOp, Attend>) {
    reads(op.queries, op.keys, op.values, op.selection, op.window);
  } else {
    static_assert(kIs<AnyOp, Matmul, MatmulTransposed, Norm, Add, Softmax, Angles, Hadamard,
                      ScoreExperts, Encode, Decay>,
                  "a new op must say what it reads and writes");
  }
}

Footprint::Footprint(const Op& op) {
  std::visit([&](const auto& kind) { add_fields(kind); }, op);
}

void Footprint::add(const Tensor& tensor, bool written) {
  if (!tensor || tensor.rows == 0) return;
  const auto begin = static_cast<uint64_t>(tensor.address);
  const int64_t bytes = (tensor.rows - 1) * tensor.pitch + tensor.row_bytes();
  ranges_.at(count_++) = {begin, begin + bytes, Space::kMemory, written};
  if (written) largest_output_bytes_ = std::max(largest_output_bytes_, bytes);
}

void Footprint::add(const Batch& batch, bool /*written*/) {
  reads(batch.chunks, batch.chunk_of_row);
}

void Footprint::add(const Log& log, bool written) {
  if (!log) return;
  const auto offset = static_cast<uint64_t>(log.offset);
  ranges_.at(count_++) = {offset, offset + 1, Space::kLogs, written};
  uses_state_ = true;
}

void Footprint::add(const Carry& carry, bool written) {
  if (carry.rows == 0) return;
  const auto offset = static_cast<uint64_t>(carry.offset);
  ranges_.at(count_++) = {offset, offset + 1, Space::kCarries, written};
  uses_state_ = true;
}

void Footprint::add(const History& history, bool /*written*/) {
  reads(history.ring, history.fresh);
}

void Footprint::add_scratch(Address start, int64_t bytes) {
  if (bytes == 0) return;
  const auto begin = static_cast<uint64_t>(start);
  ranges_.at(count_++) = {begin, begin + bytes, Space::kMemory, true};
}

bool Footprint::conflicts_with(const Footprint& other) const {
  if ((moves_raw_memory_ && other.uses_state_) || (other.moves_raw_memory_ && uses_state_)) {
    return true;
  }
  for (const Range& a : std::span(ranges_).first(count_)) {
    for (const Range& b : std::span(other.ranges_).first(other.count_)) {
      if ((a.written || b.written) && a.space == b.space && a.begin < b.end && b.begin < a.end) {
        return true;
      }
    }
  }
  return false;
}

}  // namespace longskim::cuda
