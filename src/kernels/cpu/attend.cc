// Attention. A query's keys are cut, in order, into segments of kSegment. Each segment gives a
// partial result of its own, and those are merged in order. So it does not matter which thread
// computes a segment, or which other queries share the rows that were gathered for it.
#include <cmath>

#include "base/stage_timer.h"
#include "kernels/cpu/tuned.h"

namespace longskim::cpu {
namespace {

using host::row_of;

constexpr int64_t kQueryHeadsPerTask = 96;  // enough to hide the cost of gathering a segment
constexpr int64_t kPartialsPerThread = 4;

// A softmax in progress: the largest score, and the sum of exp(score - top).
struct Mass {
  float top;
  float total;
};

// Tokens that read the same rows, with the query heads that share one head of the log.
struct Task {
  RowTile tile;
  int64_t log_head;
};

class Attender {
 public:
  Attender(const ops::Attend& op, int threads, Workspace& workspace)
      : op_(op),
        key_width_(op.queries.cols / op.heads),
        value_width_(op.out.cols / op.heads),
        group_(op.heads / op.keys.heads),
        pitch_(round_up(key_width_, kMaxLanes) + kMaxLanes),
        tile_rows_(op.selection ? 1 : std::max<int64_t>(kQueryHeadsPerTask / group_, 1)),
        partial_count_(threads * kPartialsPerThread),
        tiles_(workspace.array<RowTile>(op.out.rows)),
        masses_(workspace.array<Mass>(op.out.rows * op.heads)),
        queries_(workspace.slots<float>(threads, tile_rows_ * group_ * pitch_)),
        gathered_(workspace.slots<float>(threads, kSegment * pitch_)),
        scores_(workspace.slots<float>(threads, tile_rows_ * group_ * kSegment)),
        loaded_task_(workspace.slots<int64_t>(threads, 1)),
        times_(workspace.slots<FusedTimes>(threads, 1)),
        partial_sums_(workspace.slots<float>(partial_count_, tile_rows_ * group_ * value_width_)),
        partial_masses_(workspace.slots<Mass>(partial_count_, tile_rows_ * group_)),
        wave_(workspace.array<Piece>(partial_count_)) {}

  void run(Team& team) {
    const RowEncoding encoding = op_.keys.format.encoding;
    LONGSKIM_CHECK(encoding != RowEncoding::kInt8 && encoding != RowEncoding::kFp4);
    LONGSKIM_CHECK(op_.values.format.width <= key_width_);
    team_ = &team;
    team.start_timing(times_);
    team.for_each_row(op_.out.rows, op_.out.cols, [&](int64_t row) { start(row); });
    if (op_.keys) take_in(Source::kLog, tile_rows_);
    if (op_.window) take_in(Source::kWindow, 1);
    team.for_each_row(op_.out.rows, op_.out.cols, [&](int64_t row) { finish(row); });
    team.finish_timing(times_);
  }

 private:
  enum class Source { kLog, kWindow };

  struct Piece {
    int64_t task;
    int64_t first_key;
  };

  // The running sums live in the output until finish() divides them.
  void start(int64_t row) {
    std::fill_n(row_of(op_.out, row), op_.out.cols, 0.0F);
    const float* sinks = team_->context.vector(op_.sinks);
    for (int64_t head = 0; head < op_.heads; ++head) {
      masses_[row * op_.heads + head] = sinks ? Mass{sinks[head], 1} : Mass{-INFINITY, 0};
    }
  }

  void finish(int64_t row) {
    for (int64_t head = 0; head < op_.heads; ++head) {
      float* out = row_of(op_.out, row) + head * value_width_;
      const auto [top, total] = masses_[row * op_.heads + head];
      if (op_.log_totals) row_of(op_.log_totals, row)[head] = top + std::log(total);
      if (total != 0) team_->kernels.blend(out, 1 / total, out, 0, value_width_);
    }
  }

  Task task_at(int64_t index) const { return {tiles_[index % tile_count_], index / tile_count_}; }

  int64_t key_count(int64_t row) const {
    const host::Token token(op_.batch, row);
    if (source_ == Source::kWindow) {
      const host::Window window(op_, token.chunk, token.position);
      return window.end - window.first;
    }
    return op_.selection ? std::ssize(host::selected_rows(op_.selection, row))
                         : token.visible_rows(op_.keys);
  }

  int64_t key_count(const Task& task) const {
    return key_count(task.tile.first + task.tile.count - 1);
  }

  bool has_own_values() const {
    return source_ == Source::kLog && op_.values.offset != op_.keys.offset;
  }

  // Not by the batch, which must not change a token's bits.
  const AttentionKernels& choose_kernels() const {
    const AttentionKernels& narrow = team_->kernels.narrow_attention;
    const bool may_round = team_->context.precision == Precision::kFast &&
                           format_of(op_.keys).encoding != RowEncoding::kF32;
    const bool suits =
        !narrow.suits || narrow.suits({group_, key_width_, value_width_, has_own_values()});
    return may_round && suits ? narrow : team_->kernels.float32_attention;
  }

  void take_in(Source source, int64_t tile_rows) {
    source_ = source;
    kernels_ = &choose_kernels();
    tile_count_ = cut_into_tiles(op_.batch, tile_rows, tiles_);
    const int64_t tasks = tile_count_ * op_.keys.heads;
    for (int thread = 0; thread < team_->pool.size(); ++thread) *loaded_task_[thread] = -1;
    if (tasks < partial_count_ && team_->pool.size() > 1) return split_keys(tasks);

    team_->pool.for_each(tasks, [&](int64_t item, int thread) {
      const int64_t index = tasks - 1 - item;  // the longest first
      const Task task = task_at(index);
      StoredRows keys = locate(task, op_.keys, 0);
      for (int64_t first = 0; keys.count > 0; first += kSegment) {
        const StoredRows next = locate(task, op_.keys, first + kSegment);
        compute({index, first}, keys, next, thread, thread);
        keys = next;
        for (int64_t m = 0; m < task.tile.count * group_; ++m) merge(task, m, thread);
      }
    });
  }

  // With few tasks, the threads compute a wave of segments side by side, then merge it.
  void split_keys(int64_t tasks) {
    int64_t size = 0;
    const auto run_wave = [&] {
      team_->pool.for_each(size, [&](int64_t slot, int thread) {
        const Piece& piece = wave_[slot];
        compute(piece, locate(task_at(piece.task), op_.keys, piece.first_key), {}, thread, slot);
      });
      int64_t most_rows = 0;
      for (const Piece& piece : std::span(wave_, size)) {
        most_rows = std::max(most_rows, task_at(piece.task).tile.count);
      }
      team_->for_each_row(most_rows * group_, size * value_width_, [&](int64_t m) {
        for (int64_t slot = 0; slot < size; ++slot) {
          const Task task = task_at(wave_[slot].task);
          if (m < task.tile.count * group_) merge(task, m, slot);
        }
      });
      size = 0;
    };
    for (int64_t index = 0; index < tasks; ++index) {
      for (int64_t first = 0, end = key_count(task_at(index)); first < end; first += kSegment) {
        wave_[size++] = {index, first};
        if (size == partial_count_) run_wave();
      }
    }
    run_wave();
  }

  void load_queries(const Task& task, float* out) const {
    for (int64_t m = 0; m < task.tile.count * group_; ++m, out += pitch_) {
      const float* query = row_of(op_.queries, task.tile.first + m / group_) +
                           (task.log_head * group_ + m % group_) * key_width_;
      kernels_->load_query(query, op_.scale, key_width_, out);
    }
  }

  const RowFormat& format_of(const Log& log) const {
    return source_ == Source::kWindow ? op_.window.ring.format : log.format;
  }

  // The segment that starts at key `first`, which is empty past the task's last.
  StoredRows locate(const Task& task, const Log& log, int64_t first) const {
    const host::Token token(op_.batch, task.tile.first);
    const int64_t count = std::clamp<int64_t>(key_count(task) - first, 0, kSegment);
    StoredRows found{.count = count, .bytes = encoded_bytes(format_of(log))};
    auto& rows = found.starts;
    if (count == 0) return found;
    if (source_ == Source::kWindow) {
      const int64_t oldest = host::Window(op_, token.chunk, token.position).first;
      for (int64_t i = 0; i < count; ++i) {
        rows[i] = host::history_row(op_.window, token.chunk, oldest + first + i);
      }
    } else if (op_.selection) {
      const int32_t* selected = row_of<int32_t>(op_.selection, task.tile.first) + first;
      for (int64_t i = 0; i < count; ++i) {
        rows[i] = host::log_row(log, token.chunk, task.log_head, selected[i]);
      }
    } else {
      for (int64_t i = 0; i < count;) {
        const uint8_t* row = host::log_row(log, token.chunk, task.log_head, first + i);
        const int64_t page_end = round_up(first + i + 1, log.rows_per_page) - first;
        for (; i < std::min(count, page_end); ++i, row += found.bytes) rows[i] = row;
      }
    }
    return found;
  }

  // One segment's partial result, for each query head of the task, into `slot`. `next_keys` are
  // those that this thread will take next, if it knows.
  void compute(const Piece& piece, const StoredRows& keys, const StoredRows& next_keys, int thread,
               int64_t slot) {
    const AttentionKernels& kernels = *kernels_;
    const Task task = task_at(piece.task);
    const int64_t count = keys.count;
    const int64_t query_heads = task.tile.count * group_;
    FusedTimes& times = *times_[thread];
    Stopwatch watch;
    kernels.gather(format_of(op_.keys), keys, gathered_[thread], pitch_);
    const StoredRows upcoming =
        has_own_values() ? locate(task, op_.values, piece.first_key) : next_keys;
    times.first += watch.lap();

    if (*loaded_task_[thread] != piece.task) load_queries(task, queries_[thread]);
    *loaded_task_[thread] = piece.task;
    kernels.score(queries_[thread], query_heads, gathered_[thread], count, key_width_, pitch_,
                  upcoming, scores_[thread]);
    for (int64_t token = 0, m = 0; token < task.tile.count; ++token) {
      const int64_t visible =
          std::clamp<int64_t>(key_count(task.tile.first + token) - piece.first_key, 0, count);
      for (int64_t head = 0; head < group_; ++head, ++m) {
        Mass& mass = partial_masses_[slot][m];
        kernels.exponentiate(scores_[thread] + m * kSegment, visible, count, &mass.top,
                             &mass.total);
      }
    }

    if (has_own_values()) {
      times.second += watch.lap();
      kernels.gather(op_.values.format, upcoming, gathered_[thread], pitch_);
      times.first += watch.lap();
    }
    kernels.sum_values({.weights = scores_[thread],
                        .weight_pitch = kSegment,
                        .sources = gathered_[thread],
                        .source_pitch = pitch_,
                        .source_count = count,
                        .width = value_width_,
                        .out = partial_sums_[slot],
                        .out_pitch = value_width_,
                        .out_count = query_heads});
    times.second += watch.lap();
  }

  // Folds query head `m` of the partial result in `slot` into its running result.
  void merge(const Task& task, int64_t m, int64_t slot) {
    const Mass part = partial_masses_[slot][m];
    if (part.total == 0) return;  // the segment lies beyond this token
    const int64_t row = task.tile.first + m / group_;
    const int64_t head = task.log_head * group_ + m % group_;
    Mass& mass = masses_[row * op_.heads + head];
    const float fade = std::exp(-std::fabs(part.top - mass.top));
    const float keep = part.top > mass.top ? fade : 1;
    const float take = part.top > mass.top ? 1 : fade;
    mass = {std::max(mass.top, part.top), mass.total * keep + part.total * take};
    team_->kernels.blend(row_of(op_.out, row) + head * value_width_, keep,
                         partial_sums_[slot] + m * value_width_, take, value_width_);
  }

  const ops::Attend& op_;
  const int64_t key_width_;
  const int64_t value_width_;
  const int64_t group_;  // query heads for each head of the log
  const int64_t pitch_;  // of loaded queries and rows, in floats
  const int64_t tile_rows_;
  const int64_t partial_count_;
  RowTile* const tiles_;
  Mass* const masses_;  // [rows, heads]
  const Slots<float> queries_;
  const Slots<float> gathered_;
  const Slots<float> scores_;
  const Slots<int64_t> loaded_task_;  // whose queries each thread holds
  const Slots<FusedTimes> times_;
  const Slots<float> partial_sums_;
  const Slots<Mass> partial_masses_;
  Piece* const wave_;

  Team* team_ = nullptr;
  const AttentionKernels* kernels_ = nullptr;
  Source source_ = Source::kLog;
  int64_t tile_count_ = 0;
};

}  // namespace

void plan(const ops::Attend& op, int threads, Workspace& workspace) {
  std::ignore = Attender(op, threads, workspace);
}

void run_tuned(const ops::Attend& op, Team& team) {
  Attender(op, team.pool.size(), team.workspace).run(team);
}

}  // namespace longskim::cpu
