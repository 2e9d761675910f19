#include "analysis/bench.h"

#include <algorithm>
#include <functional>

#include "base/console.h"
#include "base/interrupt.h"
#include "base/random.h"

namespace longskim {
namespace {

// Stands in for a model, and appends random rows to its logs. Every row is new, so that scores are
// as varied as real ones and a selection is spread over the whole context.
class LogFiller final : public Model {
 public:
  static constexpr int64_t kRows = 64;

  // Its rows, twice, and the inputs of the runner that runs it.
  static int64_t bytes_for(const Model& real) {
    return 2 * 4 * kRows * widest_row(real) + (8 << 10);
  }

  LogFiller(const Model& real, Backend& backend, Budget& budget)
      : Model(Precision::kExact),
        logs_(real.state().logs()),
        backend_(backend),
        width_(widest_row(real)) {
    vocabulary_ = real.vocabulary();
    staging_ = Buffer(budget, 4 * kRows * width_, "random rows");
    rows_ = backend.allocate(staging_.bytes(), "random rows");
  }

  void draw(Random& random) {
    const std::span values(staging_.data<float>(), kRows * width_);
    for (float& value : values) value = random.centered();
    backend_.upload(rows_->address(), std::as_bytes(values));
  }

  Tensor forward(Step& step, const Tensor& token_ids) const override {
    const Tensor rows = Tensor::dense(rows_->address(), Element::kF32, token_ids.rows, width_);
    for (const Log& log : logs_) {
      step.run(ops::Append{step.batch(), rows.columns(0, log.heads * log.format.width), log});
    }
    return rows;
  }

  Tensor logits(Step& /*step*/, const Tensor& /*residual*/) const override { return {}; }

 private:
  static int64_t widest_row(const Model& real) {
    int64_t width = 1;
    for (const Log& log : real.state().logs()) {
      width = std::max(width, log.heads * log.format.width);
    }
    return width;
  }

  std::vector<Log> logs_;
  Backend& backend_;
  const int64_t width_;
  Buffer staging_;
  std::unique_ptr<Allocation> rows_;
};

class Bench {
 public:
  Bench(Engine& engine, bool real_prefill)
      : engine_(engine),
        real_prefill_(real_prefill),
        filler_(engine.model(), engine.backend(), engine.budget()),
        filler_runner_(filler_, engine.backend(), engine.route(), engine.budget(),
                       {LogFiller::kRows, 0}) {}

  BenchRow measure(int64_t depth, int64_t start, int64_t prefill, int64_t steps) {
    engine_.budget().reset_peak();
    for (int64_t i = 0; i < engine_.sequences(); ++i) sequences_.push_back(engine_.new_sequence());
    if (real_prefill_) {
      feed("Prefilling to the depth", engine_.runner(), start, [] {});
    } else {
      feed("Filling the logs", filler_runner_, start, [&] { filler_.draw(random_); });
    }

    BenchRow row{depth, start};
    const double exchanged_before = engine_.exchanged_bytes();
    row.prefill = timed(prefill, [&] { feed("Timing prefill", engine_.runner(), prefill, [] {}); });
    row.decode = timed(steps, [&] { decode(steps); });
    row.exchange_bytes_per_token = (engine_.exchanged_bytes() - exchanged_before) /
                                   ((prefill + steps) * std::ssize(sequences_));
    row.peak_bytes = engine_.budget().peak();
    sequences_.clear();
    return row;
  }

 private:
  std::span<const TokenId> random_tokens(int64_t count) {
    tokens_.resize(count);
    for (TokenId& token : tokens_) token = random_.below(engine_.model().vocabulary());
    return tokens_;
  }

  // As for a prompt, the last token gets logits, if the runner gives any.
  void feed(const char* label, Runner& runner, int64_t count,
            const std::function<void()>& prepare) {
    ProgressBar progress(label, ProgressBar::Unit::kTokens, count * std::ssize(sequences_));
    int64_t done = 0;
    for (Sequence& sequence : sequences_) {
      for (int64_t left = count; left > 0;) {
        throw_if_interrupted();
        prepare();
        const int64_t rows = std::min(left, runner.limits().rows);
        left -= rows;
        const Chunk chunk{&sequence, random_tokens(rows),
                          left == 0 && runner.limits().logit_rows > 0};
        runner.forward({&chunk, 1}, nullptr, [](int /*layer*/) { throw_if_interrupted(); });
        runner.commit();
        progress.update(done += rows);
      }
    }
  }

  void decode(int64_t steps) {
    std::vector<Chunk> batch(sequences_.size());
    for (int64_t step = 0; step < steps; ++step) {
      throw_if_interrupted();
      const std::span<const TokenId> tokens = random_tokens(std::ssize(batch));
      for (size_t i = 0; i < batch.size(); ++i)
        batch[i] = {&sequences_[i], tokens.subspan(i, 1), 1};
      engine_.runner().forward(batch);
      engine_.runner().commit();
    }
  }

  // Time between ops counts as `other`.
  BenchPhase timed(int64_t tokens, const std::function<void()>& work) {
    if (tokens == 0) return {};
    Backend& backend = engine_.backend();
    backend.wait();
    engine_.take_stage_times();
    const StreamedWeights* streamed = engine_.route().streamed;
    const DiskTraffic before = streamed ? streamed->traffic() : DiskTraffic{};
    const Stopwatch watch;
    work();
    backend.wait();
    const double seconds = watch.seconds();
    StageTimes stages = engine_.take_stage_times();
    stages[Stage::kOther] += seconds - stages.total();
    return {tokens * std::ssize(sequences_),
            stages,
            {},
            streamed ? streamed->traffic().since(before) : DiskTraffic{}};
  }

  Engine& engine_;
  const bool real_prefill_;
  LogFiller filler_;
  Runner filler_runner_;
  Random random_{0};
  std::vector<Sequence> sequences_;
  std::vector<TokenId> tokens_;
};

// For the steps that Bench::measure takes.
void add_rooflines(BenchRow& row, Engine& engine, const BenchOptions& options) {
  const auto add = [&](BenchPhase& phase, const StepShape& shape, int64_t steps) {
    const StageTimes step = roofline_of(engine, shape, *row.limits);
    for (size_t i = 0; i < kStageNames.size(); ++i)
      phase.roofline.seconds[i] += steps * step.seconds[i];
  };
  const int64_t chunk = engine.runner().limits().rows;
  for (int64_t done = 0; done < options.prefill; done += chunk) {
    add(row.prefill, {1, std::min(chunk, options.prefill - done), row.start + done},
        engine.sequences());
  }
  add(row.decode, {engine.sequences(), 1, row.start + options.prefill + options.decode / 2},
      options.decode);
}

}  // namespace

BenchReport run_bench(const std::filesystem::path& folder, EngineOptions engine_options,
                      const BenchOptions& options) {
  const int64_t timed = options.prefill + options.decode;
  if (options.depths.empty()) throw BadInput("--depth: found nothing, expected a size such as 4K");
  if (timed == 0) throw BadInput("--prefill and --decode are both 0, expected something to time");
  engine_options.step.rows = std::max(engine_options.step.rows, engine_options.sequences);
  engine_options.step.logit_rows = engine_options.sequences;
  engine_options.step.tentative_rows = 0;
  engine_options.spare_scratch =
      LogFiller::bytes_for(*make_model(read_model_config(folder), engine_options.precision));
  // Before the model takes its memory. One row of several is held against the limits just
  // after it, if there is room to measure them beside the model.
  std::optional<Rates> limits = measure_limits(engine_options);
  Engine engine(folder, engine_options);

  const int64_t limit = engine_options.context.value_or(engine.model().context_limit());
  const auto start_of = [&](int64_t depth) {
    return std::max<int64_t>(std::min(depth, limit - timed), 0);
  };
  for (const int64_t depth : options.depths) {
    engine.check_length(depth, "--depth");
    engine.check_length(start_of(depth) + timed, "--depth, --prefill and --decode together");
  }

  Bench bench(engine, options.real_prefill);
  engine.announce_device();
  engine.weights().preload();
  if (options.prefill > 0) engine.runner().touch_scratch();
  // Before anything counts: wakes the threads, and lets a GPU record the decoding step, which it
  // does on seeing it twice.
  bench.measure(0, 0, std::min<int64_t>(options.prefill, 16), std::min<int64_t>(options.decode, 3));

  BenchReport report{"", options, engine.sequences(), engine.description(),
                     engine.weights().mapped_bytes()};
  if (const StreamedWeights* streamed = engine.route().streamed) {
    report.weight_bytes += streamed->plan().bytes_read_directly();
    report.streams = true;
  }
  for (const int64_t depth : options.depths) {
    BenchRow& row = report.rows.emplace_back(
        bench.measure(depth, start_of(depth), options.prefill, options.decode));
    if (options.depths.size() > 1 &&
        engine.budget().available() >= limit_probe_bytes(engine_options)) {
      limits = measure_limits(engine_options);
    }
    row.limits = limits;
    if (limits) add_rooflines(row, engine, options);
  }
  return report;
}

}  // namespace longskim
