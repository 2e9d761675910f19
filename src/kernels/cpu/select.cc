// Score-and-select. Keys stream by in tiles that several queries share, and each query keeps a
// short list of candidates, so memory does not grow with depth.
#include <numeric>
#include <utility>

#include "base/floats.h"
#include "base/stage_timer.h"
#include "kernels/cpu/candidates.h"
#include "kernels/cpu/tuned.h"
#include "kernels/reference/reference.h"

namespace longskim::cpu {
namespace {

using host::row_of;

constexpr int64_t kQueryTile = 16;
constexpr int64_t kKeysWorthAThread = 2048;
constexpr int64_t kMostHeadsForTurnedKeys = 8;

class Selector {
 public:
  Selector(const ops::Select& op, int threads, Workspace& workspace)
      : op_(op),
        quantized_(op.keys.format.encoding != RowEncoding::kF32),
        turns_keys_(quantized_ && op.head_weights.cols <= kMostHeadsForTurnedKeys),
        steps_(quantized_ ? ceil_div(op.keys.format.width, 4) : op.keys.format.width),
        tiles_(workspace.array<RowTile>(op.out.rows)),
        lists_(workspace.slots<Candidates>(threads, kQueryTile)),
        ranks_(workspace.slots<uint64_t>(threads * kQueryTile, Candidates::capacity(op.out.cols))),
        queries_(workspace.slots<uint8_t>(
            threads * kQueryTile, round_up(op.head_weights.cols, kMaxLanes) * 4 * (2 + steps_))),
        runs_(workspace.slots<uint8_t>(threads * kQueryTile,
                                       quantized_ && !turns_keys_ ? queries_.pitch : 0)),
        head_ranks_(workspace.slots<uint64_t>(threads, op.head_weights.cols)),
        head_sizes_(workspace.slots<float>(threads, op.head_weights.cols)),
        keys_(workspace.slots<uint8_t>(threads, kKeyTile * key_pitch(/*with_factors=*/true))),
        turned_(workspace.slots<uint8_t>(threads, turns_keys_ ? kKeyTile * 4 * steps_ : 0)),
        pooled_(workspace.slots<uint8_t>(threads,
                                         op.pool ? kKeyTile * encoded_bytes(op.keys.format) : 0)),
        times_(workspace.slots<FusedTimes>(threads, 1)) {}

  void run(Team& team) {
    team_ = &team;
    key_kernels_ = &choose_key_kernels(team.kernels);
    team.start_timing(times_);
    const int threads = team.pool.size();
    const int64_t tiles = cut_into_tiles(op_.batch, op_.pool ? 1 : kQueryTile, tiles_);
    if (tiles >= 4 * threads) {
      team.pool.for_each(tiles, [&](int64_t tile, int thread) {
        scan(tiles_[tile], 0, visible(tiles_[tile]), thread);
        finish(tiles_[tile], thread, thread + 1);
      });
    } else {
      for (const RowTile& tile : std::span(tiles_, tiles)) split_keys(tile);
    }
    team.finish_timing(times_);
  }

 private:
  const KeyKernels& choose_key_kernels(const KernelTable& kernels) const {
    if (!quantized_) return kernels.float32_keys;
    const bool is_fp4 = op_.keys.format.encoding == RowEncoding::kFp4;
    return is_fp4 && !turns_keys_ ? kernels.fp4_keys : kernels.byte_keys;
  }

  // Of unpacked keys, in bytes. Without factors, keys of the released width fill whole lines.
  int64_t key_pitch(bool with_factors) const {
    return 4 * (steps_ + (with_factors ? op_.keys.format.width / kFp4Block + 1 : 0));
  }

  int64_t ranked(int64_t row) const {
    return host::ranked_count(op_, host::Token(op_.batch, row).visible_rows(op_.keys));
  }

  // The keys to score. Those of a pool go by their places in it, until the end.
  int64_t visible(int64_t row) const {
    return op_.pool ? ranked(row) : host::Token(op_.batch, row).visible_rows(op_.keys);
  }
  int64_t visible(const RowTile& tile) const { return visible(tile.first + tile.count - 1); }

  // With few queries, the threads take a range of keys each.
  void split_keys(const RowTile& tile) {
    const int64_t keys = visible(tile);
    const int64_t parts =
        std::clamp<int64_t>(keys * tile.count / kKeysWorthAThread, 1, team_->pool.size());
    const int64_t share = round_up(ceil_div(keys, parts), std::lcm(kKeyTile, op_.block));
    team_->pool.for_each(parts, [&](int64_t part, int /*thread*/) {
      scan(tile, part * share, std::min(keys, (part + 1) * share), part);
    });
    finish(tile, 0, parts);
  }

  // The first of keys [begin, end), as they are stored: as many as lie together, up to a tile.
  IndexKeys next_keys(int64_t row, int64_t begin, int64_t end, int64_t slot) const {
    const ChunkInfo& chunk = host::Token(op_.batch, row).chunk;
    const Log& log = op_.keys;
    const int64_t bytes = encoded_bytes(log.format);
    const int64_t count = std::min(kKeyTile, end - begin);
    if (!op_.pool) {
      return {host::log_row(log, chunk, 0, begin), bytes,
              std::min(count, log.rows_per_page - begin % log.rows_per_page)};
    }
    for (int64_t i = 0, run = 0; i < count; i += run) {
      const int64_t key = host::key_in_pool(op_, row, static_cast<int32_t>(begin + i));
      run = std::min(
          {count - i, op_.block - key % op_.block, log.rows_per_page - key % log.rows_per_page});
      std::copy_n(host::log_row(log, chunk, 0, key), run * bytes, pooled_[slot] + i * bytes);
    }
    return {pooled_[slot], bytes, count};
  }

  UpcomingKeys upcoming_keys(int64_t row, int64_t begin, int64_t end) const {
    if (op_.pool || begin >= end) return {};
    return {host::log_row(op_.keys, host::Token(op_.batch, row).chunk, 0, begin),
            encoded_bytes(op_.keys.format)};
  }

  // Offers keys [begin, end) to the tile's queries, using the memory of `slot`.
  void scan(const RowTile& tile, int64_t begin, int64_t end, int64_t slot) {
    if (ranked(tile.first + tile.count - 1) <= op_.out.cols && !op_.scores) return;
    Stopwatch watch;
    int64_t visible_to[kQueryTile];
    IndexQueries queries[kQueryTile];
    for (int64_t q = 0; q < tile.count; ++q) {
      visible_to[q] = visible(tile.first + q);
      lists_[slot][q] = Candidates(ranks_[slot * kQueryTile + q], op_.out.cols);
      queries[q] = pack_queries(tile.first + q, slot, queries_[slot * kQueryTile + q]);
      uint8_t* const runs = runs_[slot * kQueryTile + q];
      const auto deal = turns_keys_ ? nullptr : key_kernels_->deal_into_runs;
      if (deal && deal(queries[q], runs)) queries[q].runs = runs;
    }
    const KernelTable& kernels = team_->kernels;
    float scales[kKeyTile] = {};
    float scores[kQueryTile][kKeyTile] = {};
    for (int64_t first = begin, count = 0; first < end; first += count) {
      IndexKeys keys = next_keys(tile.first, first, end, slot);
      count = keys.count;
      if (quantized_) {
        const int64_t pitch = key_pitch(key_kernels_->unpacks_factors);
        key_kernels_->unpack(op_.keys.format, keys, keys_[slot], pitch, scales);
        keys = {keys_[slot], pitch, count, scales};
      }
      if (turns_keys_) kernels.turn_keys(keys, steps_, turned_[slot]);
      UpcomingKeys upcoming = upcoming_keys(tile.first, first + count, end);
      for (int64_t q = 0; q < tile.count; ++q) {
        if (turns_keys_) {
          kernels.score_turned_keys(queries[q], turned_[slot], scales, scores[q]);
        } else {
          const float threshold = op_.scores ? NAN : lists_[slot][q].threshold();
          key_kernels_->score(queries[q], keys, std::exchange(upcoming, {}), threshold, scores[q]);
        }
      }
      times_[slot]->second += watch.lap();
      for (int64_t q = 0; q < tile.count; ++q) {
        const int64_t seen = std::clamp<int64_t>(visible_to[q] - first, 0, count);
        if (host::ranks_blocks(op_)) {
          lists_[slot][q].offer_blocks(kernels, scores[q], seen, first, op_.block, visible_to[q]);
        } else {
          lists_[slot][q].offer(kernels, scores[q], seen, first);
          if (op_.scores) publish(tile.first + q, std::span(scores[q], seen), first);
        }
      }
      times_[slot]->first += watch.lap();
    }
  }

  void publish(int64_t row, std::span<const float> scores, int64_t first) const {
    for (auto place = static_cast<int32_t>(first); const float score : scores) {
      row_of(op_.scores, row)[op_.pool ? host::key_in_pool(op_, row, place) : place] = score;
      ++place;
    }
  }

  // Merges the candidates in slots [slot, end_slot) and writes the tile's selections.
  void finish(const RowTile& tile, int64_t slot, int64_t end_slot) {
    const Stopwatch watch;
    for (int64_t q = 0; q < tile.count; ++q) {
      int32_t* out = row_of<int32_t>(op_.out, tile.first + q);
      const int64_t count = ranked(tile.first + q);
      if (count <= op_.out.cols) {
        std::iota(out, out + count, 0);
        std::fill(out + count, out + op_.out.cols, -1);
      } else {
        for (int64_t other = slot + 1; other < end_slot; ++other) {
          lists_[slot][q].merge(lists_[other][q]);
        }
        lists_[slot][q].write(out);
      }
      for (int64_t i = 0; op_.pool && i < std::min(count, op_.out.cols); ++i) {
        out[i] = host::key_in_pool(op_, tile.first + q, out[i]);
      }
    }
    times_[slot]->first += watch.seconds();
  }

  // Sorts a token's heads: those that can raise a score, then the others, heaviest first. The order
  // depends on that token alone, and so do the bits of its scores. Returns how many can raise one.
  int64_t rank_heads(int64_t row, const float* sizes, std::span<uint64_t> ranks) const {
    int64_t raising = 0;
    for (int64_t head = 0; head < std::ssize(ranks); ++head) {
      const float heft = row_of(op_.head_weights, row)[head] * sizes[head];
      const bool lowers = heft < 0;
      raising += !lowers;
      ranks[head] = reference::rank_key(lowers ? -heft : INFINITY, head);
    }
    std::ranges::sort(ranks, std::greater<>());
    return raising;
  }

  IndexQueries pack_queries(int64_t row, int64_t slot, uint8_t* packed) const {
    const int64_t lanes = team_->kernels.lanes;
    const int64_t heads = op_.head_weights.cols;
    const int64_t width = op_.keys.format.width;
    const int64_t vector = 4 * lanes;
    std::fill_n(packed, ceil_div(heads, lanes) * (2 + steps_) * vector, 0);
    float* const sizes = head_sizes_[slot];
    for (int64_t head = 0; head < heads; ++head) {
      sizes[head] = reference::largest_size(row_of(op_.queries, row) + head * width, width);
    }
    const int64_t raising = rank_heads(row, sizes, std::span(head_ranks_[slot], heads));
    for (int64_t turn = 0; turn < heads; ++turn) {
      const int64_t head = reference::index_of(head_ranks_[slot][turn]);
      uint8_t* lane = packed + turn / lanes * (2 + steps_) * vector + turn % lanes * 4;
      const float* query = row_of(op_.queries, row) + head * width;
      float weight = row_of(op_.head_weights, row)[head];
      if (quantized_) {
        const reference::Quantizer quantizer(sizes + head, 1, 63);
        const bool evens_first = op_.keys.format.encoding == RowEncoding::kFp4;
        int32_t sum = 0;
        for (int64_t i = 0; i < width; ++i) {
          const int64_t within = i % kFp4Block;
          const int64_t place = evens_first ? i - within + within / 2 + within % 2 * 16 : i;
          const int32_t code = quantizer.code(query[i]);
          lane[(2 + place / 4) * vector + place % 4] =
              static_cast<uint8_t>(code + key_kernels_->query_bias);
          sum += static_cast<int8_t>(code);
        }
        store_unaligned<int32_t>(lane + vector, -key_kernels_->key_bias * sum);
        weight *= quantizer.scale;
      } else {
        for (int64_t i = 0; i < width; ++i) store_unaligned(lane + (2 + i) * vector, query[i]);
      }
      store_unaligned(lane, weight);
    }
    return {packed, heads, raising, steps_};
  }

  const ops::Select& op_;
  const bool quantized_;
  const bool turns_keys_;
  const int64_t steps_;
  RowTile* const tiles_;
  const Slots<Candidates> lists_;
  const Slots<uint64_t> ranks_;
  const Slots<uint8_t> queries_;
  const Slots<uint8_t> runs_;
  const Slots<uint64_t> head_ranks_;
  const Slots<float> head_sizes_;  // the largest value of each head's query
  const Slots<uint8_t> keys_;
  const Slots<uint8_t> turned_;
  const Slots<uint8_t> pooled_;
  const Slots<FusedTimes> times_;
  Team* team_ = nullptr;
  const KeyKernels* key_kernels_ = nullptr;
};

}  // namespace

void plan(const ops::Select& op, int threads, Workspace& workspace) {
  std::ignore = Selector(op, threads, workspace);
}

void run_tuned(const ops::Select& op, Team& team) {
  Selector(op, team.pool.size(), team.workspace).run(team);
}

}  // namespace longskim::cpu
