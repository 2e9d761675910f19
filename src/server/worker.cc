#include "server/worker.h"

#include <algorithm>

#include "base/console.h"
#include "base/interrupt.h"
#include "base/platform.h"
#include "engine/disk/streamed_weights.h"
#include "server/api_error.h"

namespace longskim {

Worker::Ticket::Ticket(Worker& worker, Request request)
    : worker_(worker), entry_(std::make_shared<Entry>()) {
  entry_->news.prompt_tokens = std::ssize(request.prompt);
  entry_->request = std::move(request);
  const std::lock_guard lock(worker.mutex_);
  if (worker.is_stopping_) throw ApiError(503, "the server is stopping");
  if (std::ssize(worker.entries_) >= worker.capacity_) {
    throw ApiError(429, "the queue is full. Try again, or start the server with a larger --queue.");
  }
  worker.entries_.push_back(entry_);
  worker.ordered_.notify_one();
}

Worker::Ticket::~Ticket() {
  const std::lock_guard lock(worker_.mutex_);
  entry_->is_abandoned = true;
}

Worker::News Worker::Ticket::wait(std::chrono::milliseconds patience) {
  std::unique_lock lock(worker_.mutex_);
  News& news = entry_->news;
  entry_->changed.wait_for(lock, patience, [&] { return !news.tokens.empty() || news.finish; });
  return std::exchange(news, News{{static_cast<Progress&>(news)}});
}

Worker::Worker(Engine& engine, const SchedulerOptions& options, int64_t queue, Metrics& metrics)
    : engine_(engine),
      scheduler_(engine, options),
      capacity_(options.slots.value_or(1) + queue),
      metrics_(metrics) {
  for (const char* name : {"vllm:prompt_tokens_total", "vllm:generation_tokens_total",
                           "vllm:prefix_cache_queries_total", "vllm:prefix_cache_hits_total"}) {
    metrics.add(name, 0);
  }
  publish();
}

// Returns whether any request is left.
bool Worker::take_orders(bool cancel_all) {
  std::unique_lock lock(mutex_);
  if (!is_stopping_ && interrupt_requested()) {
    is_stopping_ = true;
    if (!entries_.empty()) notice("stopping once the requests under way end. Ctrl-C stops now.");
  }
  // Only this thread removes entries, and others only append, so the lock can be let go in between.
  for (const std::shared_ptr<Entry>& entry : entries_) {
    const bool cancels = cancel_all || entry->is_abandoned;
    if (entry->reply && !cancels) continue;
    lock.unlock();
    if (!entry->reply) entry->reply = scheduler_.submit(std::move(entry->request));
    if (cancels) scheduler_.cancel(*entry->reply);
    lock.lock();
  }
  return !entries_.empty();
}

void Worker::tell(Entry& entry, const StageTimes& stages) {
  const Reply& reply = *entry.reply;
  News& news = entry.news;
  if (news.prefilled_tokens == 0 && reply.prefilled_tokens > 0) {
    metrics_.add("vllm:prefix_cache_queries_total", reply.prompt_tokens);
    metrics_.add("vllm:prefix_cache_hits_total", reply.reused_tokens);
    metrics_.add("longskim:prefix_cache_disk_tokens_total", reply.cache.tokens_from_disk);
  }
  metrics_.add("vllm:prompt_tokens_total", reply.prefilled_tokens - news.prefilled_tokens);
  if (reply.tokens.size() > entry.tokens_told) {
    metrics_.add("vllm:generation_tokens_total", reply.tokens.size() - entry.tokens_told);
    const double gap = entry.since_token.lap();
    if (entry.tokens_told > 0) metrics_.observe("vllm:inter_token_latency_seconds", gap);
  }
  static_cast<Progress&>(news) = reply;
  news.tokens.insert(news.tokens.end(), reply.tokens.begin() + entry.tokens_told,
                     reply.tokens.end());
  news.scores.insert(news.scores.end(), reply.scores.begin() + entry.scores_told,
                     reply.scores.end());
  entry.tokens_told = reply.tokens.size();
  entry.scores_told = reply.scores.size();
  for (size_t i = 0; i < kStageNames.size(); ++i) news.stages.seconds[i] += stages.seconds[i];
  if (!news.tokens.empty() || news.finish) entry.changed.notify_one();
}

void Worker::publish() {
  const StageTimes stages = engine_.take_stage_times();
  for (size_t i = 0; i < kStageNames.size(); ++i) {
    metrics_.add("longskim:stage_seconds_total", stages.seconds[i],
                 fmt::format("stage=\"{}\"", kStageNames[i]));
  }
  Roster& roster = scheduler_.roster();
  double tokens = 0;
  for (const Job& job : roster.running()) tokens += job.position();
  metrics_.set("vllm:num_requests_running", roster.running().size());
  metrics_.set("vllm:num_requests_waiting", roster.waiting());
  metrics_.set("vllm:num_preemptions_total", roster.preemptions());
  metrics_.set("vllm:kv_cache_usage_perc", std::min(1.0, tokens / engine_.context()));
  metrics_.set("longskim:memory_bytes", engine_.budget().used());
  if (const StreamedWeights* streamed = engine_.route().streamed) {
    const DiskTraffic traffic = streamed->traffic();
    metrics_.set("longskim:expert_cache_queries_total", traffic.uses);
    metrics_.set("longskim:expert_cache_hits_total", traffic.hits);
    metrics_.set("longskim:expert_cache_hit_rate", traffic.hit_rate());
    metrics_.set("longskim:disk_read_bytes_total", traffic.bytes_read);
  }

  const std::lock_guard lock(mutex_);
  for (const std::shared_ptr<Entry>& entry : entries_) {
    if (entry->reply) tell(*entry, stages);
  }
  entries_.remove_if([](const auto& entry) { return entry->news.finish.has_value(); });
}

// A step that streams may outlast the grace, so an interrupt starts that clock here too.
void Worker::step(double grace, Stopwatch& stopping) try {
  scheduler_.step([&](const Reply& reply, int64_t /*prefilled_tokens*/) {
    if (!interrupt_requested()) stopping.lap();
    const std::lock_guard lock(mutex_);
    return stopping.seconds() <= grace && std::ranges::any_of(entries_, [&](const auto& entry) {
             return entry->reply.get() == &reply && !entry->is_abandoned;
           });
  });
} catch (const ReadFailure& failure) {
  notice(failure.what());
}

void Worker::run(double grace) {
  constexpr double kSecondsBetweenTidying = 10;
  DiskStore& disk = scheduler_.roster().disk();
  try {
    for (Stopwatch stopping, untidy;;) {
      if (untidy.seconds() > kSecondsBetweenTidying) {
        platform::give_back_free_memory();
        untidy.lap();
      }
      if (!is_stopping_) stopping.lap();
      if (take_orders(stopping.seconds() > grace)) {
        step(grace, stopping);
        publish();
      } else if (is_stopping_) {
        return disk.close();
      } else if (!disk.pump()) {
        std::unique_lock lock(mutex_);
        ordered_.wait_for(lock, std::chrono::milliseconds(disk.has_work() ? 5 : 100),
                          [&] { return !entries_.empty(); });
      }
    }
  } catch (const std::exception& error) {  // a device has failed, and nothing more can be served
    const std::lock_guard lock(mutex_);
    is_stopping_ = true;
    for (const std::shared_ptr<Entry>& entry : entries_) {
      entry->news.finish = Finish::kFailed;
      entry->news.error = error.what();
    }
    throw;
  }
}

}  // namespace longskim
