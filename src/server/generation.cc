#include "server/generation.h"

#include "base/console.h"
#include "server/assembler.h"

namespace longskim {
namespace {

// Clients give up after five minutes of silence.
constexpr double kKeepAliveSeconds = 10;
constexpr double kProgressSeconds = 0.25;

// Until then, a reply that is not streamed can still fail with a status of its own.
constexpr double kSecondsBeforeCommitting = 60;

constexpr std::chrono::milliseconds kSocketChecks(50);

class Generation {
 public:
  Generation(Exchange& exchange, Dialect& dialect, const ServedModel& model, Worker& worker,
             Metrics& metrics)
      : exchange_(exchange), dialect_(dialect), model_(model), worker_(worker), metrics_(metrics) {
    dialect.write = [this](std::string_view text) { write(text); };
  }

  void run() {
    std::vector<Result> results;
    try {
      for (Task& task : dialect_.tasks) run_task(task, results.emplace_back());
    } catch (const ApiError& error) {
      if (!has_begun_) throw;
      notice(fmt::format("{}: cut off, with status {}", exchange_.path(), error.status()));
      if (!dialect_.streams) return;  // aborting is the only way left to show it
      dialect_.fail(error);
      return exchange_.end();
    } catch (const Disconnected&) {
      notice(fmt::format("{}: the client left", exchange_.path()));
      throw;
    }
    if (dialect_.streams) {
      dialect_.close(results);
    } else if (has_begun_) {
      write(dialect_.whole(results).dump_compact());
    } else {
      return exchange_.reply(200, {{"Content-Type", "application/json"}},
                             dialect_.whole(results).dump_compact());
    }
    exchange_.end();
  }

 private:
  void write(std::string_view text) {
    if (!std::exchange(has_begun_, true)) {
      exchange_.begin(
          {{"Content-Type", dialect_.streams ? "text/event-stream" : "application/json"},
           {"Cache-Control", "no-cache"},
           {"X-Accel-Buffering", "no"}});
    }
    exchange_.write(text);
    silence_.lap();
  }

  void keep_alive(const Result& result) {
    if (exchange_.client_is_gone()) throw Disconnected();
    if (dialect_.streams) {
      if (silence_.seconds() > (dialect_.shows_progress ? kProgressSeconds : kKeepAliveSeconds))
        dialect_.keep_alive(result);
    } else if (silence_.seconds() > (has_begun_ ? kKeepAliveSeconds : kSecondsBeforeCommitting)) {
      write("\n");
    }
  }

  void run_task(Task& task, Result& result) {
    const Stopwatch watch;
    result.warnings = task.warnings;
    Assembler assembler(task, model_.tokenizer, result, dialect_.streams ? &dialect_ : nullptr);
    Worker::Ticket ticket(worker_, task.request);
    if (dialect_.streams && !has_begun_) dialect_.open();

    std::vector<TokenScore> scores;  // not yet used
    bool owes_echo = task.echoes_prompt;
    double first_token_seconds = 0;
    for (bool goes_on = true; goes_on && !result.progress.finish; keep_alive(result)) {
      const Worker::News news = ticket.wait(kSocketChecks);
      result.progress = news;
      for (size_t i = 0; i < kStageNames.size(); ++i)
        result.stages.seconds[i] += news.stages.seconds[i];
      if (news.finish == Finish::kFailed) throw ApiError(500, news.error);
      if (news.finish == Finish::kCancelled) throw ApiError(503, "the server is stopping");
      scores.insert(scores.end(), news.scores.begin(), news.scores.end());
      if (news.tokens.empty() && !news.finish) continue;
      if (result.tokens == 0) first_token_seconds = watch.seconds();
      if (std::exchange(owes_echo, false)) assembler.echo(task.request.prompt, scores);
      for (size_t i = 0; goes_on && i < news.tokens.size(); ++i) {
        goes_on = assembler.push(
            news.tokens[i],
            task.request.top_scores ? &scores[scores.size() - news.tokens.size() + i] : nullptr);
      }
      scores.clear();
      if (!goes_on) assembler.finish(std::nullopt);
      if (goes_on && news.finish) assembler.finish(news.finish);
    }
    if (dialect_.streams) dialect_.end_task(result);
    record(result, first_token_seconds, watch.seconds());
  }

  void record(const Result& result, double first_token_seconds, double seconds) {
    const Progress& progress = result.progress;
    const double decoding = seconds - first_token_seconds;
    const std::pair<const char*, std::optional<double>> observed[] = {
        {"vllm:time_to_first_token_seconds", first_token_seconds},
        {"vllm:e2e_request_latency_seconds", seconds},
        {"vllm:request_queue_time_seconds", progress.queue_seconds},
        {"vllm:request_prefill_time_seconds", progress.prefill_seconds},
        {"vllm:request_decode_time_seconds", decoding},
        {"vllm:request_time_per_output_token_seconds",
         decoding / std::max<int64_t>(result.tokens - 1, 1)},
        {"vllm:request_prompt_tokens", progress.prompt_tokens},
        {"vllm:request_generation_tokens", result.tokens},
        {"vllm:request_max_num_generation_tokens", result.tokens},
        {"longskim:time_to_first_reasoning_token_seconds", result.first_reasoning_seconds},
        {"longskim:time_to_first_answer_token_seconds", result.first_answer_seconds}};
    for (const auto& [name, value] : observed) {
      if (value) metrics_.observe(name, *value);
    }
    metrics_.add("vllm:request_success_total", 1,
                 fmt::format("finished_reason=\"{}\"", result.is_cut() ? "length" : "stop"));
    for (const std::string& warning : result.warnings) notice(warning);
    notice(fmt::format("{}: prompt {} tokens ({} reused{}{}), {:.1f} s; reply {} tokens, {:.1f} s",
                       exchange_.path(), progress.prompt_tokens, progress.reused_tokens,
                       progress.cache.miss.empty() ? "" : ": ", progress.cache.miss,
                       first_token_seconds, result.tokens, decoding));
  }

  Exchange& exchange_;
  Dialect& dialect_;
  const ServedModel& model_;
  Worker& worker_;
  Metrics& metrics_;
  Stopwatch silence_;
  bool has_begun_ = false;
};

}  // namespace

void generate(Exchange& exchange, Dialect& dialect, const ServedModel& model, Worker& worker,
              Metrics& metrics) {
  for (const Task& task : dialect.tasks) check_fits(model, task);
  Generation(exchange, dialect, model, worker, metrics).run();
}

}  // namespace longskim
