#include "analysis/plan/kernel_timing.h"

#include <algorithm>
#include <cmath>
#include <cstring>

#include "base/interrupt.h"
#include "base/machine.h"
#include "base/random.h"

namespace longskim {
namespace {

constexpr double kSecondsForAPoint = 0.1;
constexpr size_t kFewestTimings = 3;

// Between the rows of inputs, which overlap so that a small buffer gives many different ones.
constexpr int64_t kInputShift = 16;
constexpr int64_t kMostTokens = 256;
constexpr int64_t kWidestRow = 96 * 576;
constexpr int64_t kTimedKeys = 64 << 10;

constexpr StoredMatrix kTimedMatrices[] = {
    {.storage = Storage::kF32},
    {.storage = Storage::kF16},
    {.storage = Storage::kBf16},
    {.storage = Storage::kFp8},
    {.storage = Storage::kFp8, .scale_storage = Storage::kF32},
    {.storage = Storage::kFp8, .block = {kFineFp8Block, kFineFp8Block}},
    {.storage = Storage::kFp4},
    {.storage = Storage::kInt4, .scale_storage = Storage::kBf16},
    {.storage = Storage::kInt8, .scale_storage = Storage::kF32, .block = {1, kInt8Block}}};

class KernelTimer {
 public:
  KernelTimer(const EngineOptions& options, MachineProfile& machine)
      : machine_(machine),
        backend_(make_backend(options.kernels, options.precision, machine.threads, budget_)),
        pool_(budget_, bytes_beyond_caches(machine.threads, machine.memory), "timing"),
        inputs_(backend_->allocate(4 * (kInputShift * kTimedKeys + 16 * kWidestRow), "timing")),
        outputs_(backend_->allocate(4 * kMostTokens * 8192, "timing")),
        chunk_(backend_->allocate(sizeof(ChunkInfo), "timing")),
        zeros_(backend_->allocate(4 * kTimedKeys, "timing")) {
    std::memset(pool_.data(), 0x3C, pool_.bytes());  // a normal number in every storage
    Random random(0);
    std::vector<float> values(kInputShift * kTimedKeys + 16 * kWidestRow);
    for (float& value : values) value = random.bell_shaped();
    backend_->upload(inputs_->address(), std::as_bytes(std::span(values)));
    backend_->upload(zeros_->address(), std::vector<std::byte>(4 * kTimedKeys));
    machine.name = fmt::format("{} ({})", processor_name(), backend_->description());
  }

  void time_matrix(StoredMatrix matrix) {
    matrix.rows = 2048;
    matrix.cols = 4096;
    for (const int64_t tokens : {int64_t{1}, int64_t{4}, int64_t{16}, kMostTokens}) {
      time(ops::Matmul{{0, matrix.rows, matrix.cols},
                       input(tokens, matrix.cols),
                       output(tokens, matrix.rows)},
           {}, matrix);
    }
  }

  void time_transposed() {
    constexpr int64_t kHeads = 16, kDepth = 128, kWidth = 512;
    const StoredMatrix matrix{Storage::kBf16, 2 * kHeads * kDepth, kWidth};
    for (const int64_t tokens : {int64_t{1}, kMostTokens}) {
      time(ops::MatmulTransposed{{0, matrix.rows, kWidth},
                                 input(tokens, kHeads * kDepth),
                                 output(tokens, kHeads * kWidth),
                                 kHeads,
                                 2 * kDepth,
                                 kDepth},
           {}, matrix);
    }
  }

  // It keeps as large a share of the keys as 2,048 is of a million.
  void time_index(RowEncoding encoding) {
    Filled state(*this, {encoding, 128}, kTimedKeys);
    for (const auto& [tokens, heads] : {std::pair(1, 32), {1, 64}, {32, 32}}) {
      const int64_t depth = kTimedKeys - tokens;
      time(ops::Select{batch(state.sequence, depth, tokens), input(tokens, 128 * heads),
                       input(tokens, heads), state.log, output(tokens, 128, Element::kI32)},
           {1, tokens, depth});
    }
  }

  void time_attention() {
    constexpr int64_t kRows = 4096;
    Filled state(*this, {RowEncoding::kBf16, 576}, kRows);
    for (const auto& [tokens, heads] : {std::pair(1, 4), {1, 32}, {1, 64}, {8, 96}}) {
      const int64_t depth = kRows - tokens;
      time(ops::Attend{batch(state.sequence, depth, tokens), input(tokens, 576 * heads),
                       output(tokens, 512 * heads), heads, 0.05F, state.log, state.log},
           {1, tokens, depth});
    }
  }

  // For one token the log is long, since a model's layers push each other's out of the cache.
  void time_grouped_attention(int64_t width) {
    Filled state(*this, {RowEncoding::kBf16, width}, kTimedKeys, /*has_own_values=*/true);
    for (const auto& [tokens, heads] : {std::pair(1, 2), {1, 8}, {24, 4}}) {
      const int64_t depth = kTimedKeys / (tokens > 1 ? 8 : 1) - tokens;
      time(ops::Attend{batch(state.sequence, depth, tokens), input(tokens, width * heads),
                       output(tokens, width * heads), heads, 0.05F, state.log, state.values},
           {1, tokens, depth});
    }
  }

  void time_delta_rule() {
    constexpr int64_t kHeads = 64, kWidth = 128, kAll = kHeads * kWidth;
    StateLayout layout;
    const Carry matrices = layout.carry({RowEncoding::kF32, kWidth}, kAll);
    const StateDivision division(layout);
    const Sequence sequence(division, *backend_, kMostTokens);
    // As keys and as decays, the pool's small values keep the state finite.
    const auto small = [&](int64_t rows) {
      return Tensor::dense(static_cast<Address>(reinterpret_cast<uintptr_t>(pool_.data())),
                           Element::kF32, rows, kAll);
    };
    for (const int64_t tokens : {1, 64}) {
      time(ops::DeltaRule{batch(sequence, 0, tokens), input(tokens, kAll), small(tokens),
                          input(tokens, kAll), small(tokens), input(tokens, kHeads), matrices,
                          output(tokens, kAll)},
           {1, tokens});
    }
  }

  // One small op stands for all.
  void time_rows() {
    const Tensor x = input(kMostTokens, 4096);
    time(ops::Glu{x, x, output(kMostTokens, 4096)}, {});
  }

 private:
  // A sequence with a log of random rows, and perhaps another for values.
  struct Filled {
    Filled(KernelTimer& timer, const RowFormat& narrow, int64_t rows, bool has_own_values = false)
        : log(layout.log(timer.machine_.precision == Precision::kFast
                             ? narrow
                             : RowFormat{RowEncoding::kF32, narrow.width})),
          values(has_own_values ? layout.log(log.format) : log),
          division(layout),
          sequence(division, *timer.backend_, rows) {
      sequence.prepare(rows);
      const Batch all = timer.batch(sequence, 0, rows);
      timer.run(ops::Append{all, timer.input(rows, narrow.width), log});
      if (has_own_values) timer.run(ops::Append{all, timer.input(rows, narrow.width), values});
    }

    StateLayout layout;
    const Log log, values;
    const StateDivision division;
    Sequence sequence;
  };

  Tensor input(int64_t rows, int64_t cols) const {
    return {inputs_->address(), Element::kF32, rows, cols, 4 * kInputShift};
  }

  Tensor output(int64_t rows, int64_t cols, Element element = Element::kF32) const {
    return Tensor::dense(outputs_->address(), element, rows, cols);
  }

  Batch batch(const Sequence& sequence, int64_t position, int64_t rows) {
    const ChunkInfo info{0, rows, position, sequence.carries(0), sequence.page_table(0), 1};
    backend_->upload(chunk_->address(), std::as_bytes(std::span(&info, 1)));
    return {Tensor::dense(chunk_->address(), Element::kByte, 1, sizeof info),
            Tensor::dense(zeros_->address(), Element::kI32, rows, 1)};
  }

  // Gives the matrix bytes of the pool that were read longest ago.
  void place_afresh(StoredMatrix matrix) {
    const int64_t bytes = round_up(stored_bytes(matrix), Buffer::kAlignment);
    if (next_ + bytes > pool_.bytes()) next_ = 0;
    matrix.values = pool_.data() + std::exchange(next_, next_ + bytes);
    matrix.scales = matrix.values + storage_bytes(matrix.storage, matrix.rows * matrix.cols);
    backend_->place(0, matrix, WeightUse::kMatrix);
  }

  double run(const Op& op) {
    throw_if_interrupted();
    backend_->reserve_workspace(backend_->workspace_bytes(op));
    const Stopwatch watch;
    backend_->submit(op);
    backend_->wait();
    return watch.seconds();
  }

  void time(const Op& op, const StepShape& shape, const StoredMatrix& matrix = {}) {
    std::vector<double> seconds;
    for (const Stopwatch all;
         seconds.size() < kFewestTimings || all.seconds() < kSecondsForAPoint;) {
      place_afresh(matrix);
      seconds.push_back(run(op));
    }
    std::ranges::sort(seconds);
    const Work work = work_of(op, {&matrix, 1}, shape);
    const double median = seconds[seconds.size() / 2];
    machine_.kernels[std::string(work.kernel)][std::llround(work.uses)] = work.values / median;

    Rates& best = machine_.cpu;
    if (work.source == Work::Source::kSharedWeights)
      best.bytes = std::max(best.bytes, work.bytes / median);
    double& operations = work.in_integers ? best.int8_operations : best.float_operations;
    operations = std::max(operations, 2 * work.values * work.uses / median);
  }

  MachineProfile& machine_;
  Budget budget_{INT64_MAX};
  const std::unique_ptr<Backend> backend_;
  const Buffer pool_;
  int64_t next_ = 0;
  const std::unique_ptr<Allocation> inputs_, outputs_, chunk_, zeros_;
};

}  // namespace

MachineProfile measure_this_machine(const EngineOptions& options,
                                    const std::optional<std::set<std::string_view>>& only) {
  MachineProfile machine{.memory = usable_memory(),
                         .threads = options.threads.value_or(usable_cores()),
                         .precision = options.precision};
  const auto wanted = [&](std::string_view kernel) { return !only || only->contains(kernel); };
  KernelTimer timer(options, machine);
  for (const StoredMatrix& matrix : kTimedMatrices) {
    if (wanted(matrix_kernel(matrix))) timer.time_matrix(matrix);
  }
  if (wanted("transposed")) timer.time_transposed();
  if (wanted("index")) timer.time_index(RowEncoding::kInt8);
  if (wanted("index fp4")) timer.time_index(RowEncoding::kFp4);
  if (wanted("attention")) timer.time_attention();
  for (const int64_t width : {64, 128}) {
    if (wanted(grouped_attention_kernel(width))) timer.time_grouped_attention(width);
  }
  if (wanted("delta rule")) timer.time_delta_rule();
  timer.time_rows();
  return machine;
}

}  // namespace longskim
