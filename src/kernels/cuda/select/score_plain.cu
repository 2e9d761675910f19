// Scoring in float32, for any shape. A block has one row, and a thread one key at a time.
#include "base/stored_values.h"
#include "kernels/cuda/launch.cuh"
#include "kernels/cuda/select/collector.cuh"

namespace longskim::cuda {
namespace {

// One head to a thread.
struct RoundHeads {
  static constexpr int kThreads = 64;

  Tensor queries, out;
  int64_t width;

  __device__ void operator()() const {
    const float* query = access::row_of(queries, blockIdx.x);
    float* rounded = access::row_of(out, blockIdx.x);
    for (int64_t first = threadIdx.x * width; first < queries.cols; first += kThreads * width) {
      const reference::Quantizer quantizer(query + first, width, 63);
      for (int64_t i = first; i < first + width; ++i) rounded[i] = quantizer.rounded(query[i]);
    }
  }
};

struct ScorePlain {
  static constexpr int kThreads = kTileKeys;
  static constexpr int kBlocksPerSm = kScoringBlocksPerSm;
  static constexpr int kHeadsAtOnce = 8;
  using Lists = Collector<1>;
  using Shared = Lists::Shared;

  ops::Select op;
  Candidates candidates;

  __device__ void operator()() const {
    const RowTile row = RowTile::single(op.batch, blockIdx.x);
    const int tiles = Lists::begin(candidates, op, row, shared<Shared>());
    if (tiles == 0) return;
    __syncthreads();
    const int visible = row.visible(op, 0);
    Lists lists(candidates, row, shared<Shared>(), 0, kAllLanes);
    for (int tile = 0; tile < tiles; ++tile) {
      if (lists.end_tile()) lists.prune();
      const int key = Lists::first_key(candidates, tile) + static_cast<int>(threadIdx.x);
      lists.offer({key < visible ? score_ranked(*row.chunk, key, visible) : 0}, key, 0);
    }
    lists.finish();
  }

  __device__ float score_ranked(const ChunkInfo& chunk, int index, int count) const {
    const int keys = access::ranks_blocks(op) ? static_cast<int>(op.block) : 1;
    if (keys > 1 && index + 1 == count) return INFINITY;
    const int first = op.pool ? access::key_in_pool(op, blockIdx.x, index) : index * keys;
    float best = score(access::log_row(op.keys, chunk, 0, first));
#pragma unroll 1
    for (int key = first + 1; key < first + keys; ++key) {
      best = fmaxf(best, score(access::log_row(op.keys, chunk, 0, key)));
    }
    return best;
  }

  __device__ float score(const uint8_t* key) const {
    const int64_t width = op.keys.format.width;
    if (op.keys.format.encoding == RowEncoding::kF32) {
      return score_values([&](int i) { return reinterpret_cast<const float*>(key)[i]; });
    }
    if (op.keys.format.encoding == RowEncoding::kInt8) {
      return load_unaligned<float>(key + width) *
             score_values([&](int i) { return static_cast<float>(static_cast<int8_t>(key[i])); });
    }
    return score_values([&](int i) {
      return stored_element(Storage::kFp4, key, i) * from_e8m0(key[width / 2 + i / kFp4Block]);
    });
  }

  template <class Key>
  __device__ float score_values(const Key& key) const {
    const auto width = static_cast<int>(op.keys.format.width);
    const auto heads = static_cast<int>(op.head_weights.cols);
    const float* queries = access::row_of(op.queries, blockIdx.x);
    const float* weights = access::row_of(op.head_weights, blockIdx.x);
    float total = 0;
    for (int first = 0; first < heads; first += kHeadsAtOnce) {
      float dots[kHeadsAtOnce] = {};
#pragma unroll 2
      for (int i = 0; i < width; ++i) {
        const float value = key(i);
#pragma unroll
        for (int head = 0; head < kHeadsAtOnce; ++head) {
          dots[head] = fmaf(value, queries[min(first + head, heads - 1) * width + i], dots[head]);
        }
      }
#pragma unroll
      for (int head = 0; head < kHeadsAtOnce; ++head) {
        if (first + head < heads) total = fmaf(weights[first + head], fmaxf(dots[head], 0), total);
      }
    }
    return total;
  }
};

struct KeysOfPlaces {
  static constexpr int kThreads = 256;

  ops::Select op;

  __device__ void operator()() const {
    int32_t* out = access::row_of<int32_t>(op.out, blockIdx.x);
    for (int i = static_cast<int>(threadIdx.x); i < op.out.cols && out[i] >= 0; i += kThreads) {
      out[i] = access::key_in_pool(op, blockIdx.x, out[i]);
    }
  }
};

}  // namespace

void find_keys_in_pool(const ops::Select& op, Context& context) {
  launch(context, KeysOfPlaces{op}, op.out.rows);
}

void score_plain(const ops::Select& op, const Candidates& candidates, Context& context) {
  ops::Select rounded = op;
  if (const RowEncoding encoding = op.keys.format.encoding; encoding != RowEncoding::kF32) {
    LONGSKIM_CHECK(encoding == RowEncoding::kInt8 || encoding == RowEncoding::kFp4);
    const float* values = context.workspace.take<float>(op.queries.rows * op.queries.cols);
    rounded.queries = Tensor::dense(Address{reinterpret_cast<uint64_t>(values)}, Element::kF32,
                                    op.queries.rows, op.queries.cols);
    launch(context, RoundHeads{op.queries, rounded.queries, op.keys.format.width}, op.out.rows);
  }
  launch(context, ScorePlain{rounded, candidates}, op.out.rows, candidates.parts);
}

}  // namespace longskim::cuda
