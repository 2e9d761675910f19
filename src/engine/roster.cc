#include "engine/roster.h"

#include <bit>

#include "base/arithmetic.h"

namespace longskim {
namespace {

void take_in_new_tokens(Job& job) {
  const std::vector<TokenId>& made = job.reply->tokens;
  const int64_t known = std::ssize(job.tokens) - job.reply->prompt_tokens;
  job.tokens.insert(job.tokens.end(), made.begin() + known, made.end());
}

// A snapshot ends a chunk, and each chunk that streams reads the experts again.
int64_t snapshot_interval(Engine& engine) {
  const int64_t rows = engine.route().streamed ? engine.runner().limits().rows : 1;
  return std::max<int64_t>(PrefixCache::kInterval, std::bit_floor<uint64_t>(rows));
}

}  // namespace

Roster::Roster(Engine& engine, const SchedulerOptions& options)
    : engine_(engine),
      slots_(options.slots.value_or(engine.sequences())),
      has_carries_(engine.model().state().carry_bytes() > 0),
      interval_(snapshot_interval(engine)),
      cache_(engine, options.disk) {
  if (options.tokenizer)
    spellings_.emplace(*options.tokenizer, engine.model().vocabulary(), cache_.disk());
}

std::shared_ptr<const Reply> Roster::add(Request request) {
  if (request.prompt.empty()) throw BadInput("the prompt: found no tokens, expected at least one");
  engine_.check_length(std::ssize(request.prompt), "the prompt");
  engine_.check_ids(request.prompt, "the prompt");
  if (request.as_returned && spellings_) {
    std::vector<TokenId> as_written = spellings_->respell(request.cache_salt, request.prompt);
    if (std::ssize(as_written) <= engine_.context()) request.prompt = std::move(as_written);
  }
  Job& job = waiting_.emplace_back();
  job.number = ++jobs_;
  job.tokens = request.prompt;
  job.reply->prompt_tokens = std::ssize(job.tokens);
  job.request = std::move(request);
  return job.reply;
}

void Roster::cancel(const Reply& reply) {
  const auto is_it = [&](const Job& job) { return job.reply.get() == &reply; };
  if (const auto job = std::ranges::find_if(running_, is_it); job != running_.end()) {
    return finish(*job, Finish::kCancelled);
  }
  if (const auto job = std::ranges::find_if(waiting_, is_it); job != waiting_.end()) {
    job->reply->finish = Finish::kCancelled;
    waiting_.erase(job);
    lacks_memory_ = false;
  }
}

void Roster::admit() {
  for (auto next = waiting_.begin(); next != waiting_.end() && std::ssize(running_) < slots_;) {
    if (lacks_memory_ && !running_.empty()) return;
    const auto job = next++;
    const auto leader = std::ranges::find(running_, job->leader, &Job::number);
    if (leader != running_.end() && leader->position() < job->follows_until) continue;
    lacks_memory_ = !start(job);
  }
}

// Whether a running job is about to compute much of what this one needs.
bool Roster::follows(Job& job, int64_t reusable, int64_t& shared) {
  for (Job& other : running_) {
    if (other.request.cache_salt != job.request.cache_salt) continue;
    const int64_t common =
        std::ranges::mismatch(job.tokens, other.request.prompt).in1 - job.tokens.begin();
    shared = std::max(shared, common);
    if (other.position() >= common || common < reusable + kLeastShared) continue;
    other.marks.try_emplace(common, Reason::kBranch);
    job.leader = other.number;
    job.follows_until = common;
    return true;
  }
  return false;
}

// False if it has to wait for memory.
bool Roster::start(std::list<Job>::iterator job) {
  Reply& reply = *job->reply;
  const bool is_first_start = reply.prefilled_tokens == 0;
  const double waited = job->phase.seconds();
  PrefixCache::Found found;
  if (job->request.scores_prompt) {
    found.outcome.miss = "scoring a prompt computes all of it";
  } else {
    for (Job& other : running_) {  // whose logs serve from wherever they have got to
      if (!has_carries_ && !other.is_decoding()) keep(other, other.position(), Reason::kInterval);
    }
    found = cache_.find(job->request.cache_salt, job->tokens);
    if (follows(*job, found.start.position, found.shared)) return true;
  }

  // The snapshot is let go before pages are taken, or eviction could not free it.
  const std::shared_ptr<const Buffer> logits =
      found.start.position == std::ssize(job->tokens) ? found.start.logits : nullptr;
  try {
    try {
      cache_.with_room([&] { job->sequence = engine_.new_sequence(); });
      job->sequence->resume(std::exchange(found.start, {}));
    } catch (const OutOfMemory&) {
      if (!running_.empty()) throw;
      found = {.outcome = {.miss = "there was no memory to copy the snapshot into"}};
      job->sequence = engine_.new_sequence();
    }
    cache_.with_room([&] { job->sequence->prepare(job->pending()); });
  } catch (const OutOfMemory& error) {
    job->sequence.reset();
    if (!running_.empty()) return false;
    reply.error = error.what();
    reply.finish = Finish::kFailed;
    waiting_.erase(job);
    return true;
  }

  if (is_first_start) {
    reply.reused_tokens = reply.prefilled_tokens = job->position();
    reply.cache = std::move(found.outcome);
    reply.queue_seconds = waited;
  }
  plan_marks(*job, found.shared);
  running_.splice(running_.end(), waiting_, job);
  if (job->pending() == 0) {
    const std::span row(logits->data<const float>(), engine_.model().vocabulary());
    job->ending = job->add_token(row, job->position(), engine_.context());
    advance(*job, 0, {});
  }
  return true;
}

void Roster::plan_marks(Job& job, int64_t shared) const {
  const int64_t prompt = job.reply->prompt_tokens;
  job.marks = {{prompt, Reason::kEnd}, {prompt - job.request.unstable_tail, Reason::kEnd}};
  if (has_carries_ && shared >= job.position() + kLeastShared)
    job.marks.try_emplace(shared, Reason::kBranch);
  job.marks.try_emplace(round_up(job.position() + 1, interval_), Reason::kInterval);
  job.marks.erase(job.marks.begin(), job.marks.upper_bound(job.position()));
}

void Roster::reserve(int64_t tokens) {
  for (auto job = running_.begin(); job != running_.end();) {
    try {
      const int64_t room = std::min(tokens, engine_.context() - job->position());
      cache_.with_room([&] { job->sequence->prepare(room); });
      ++job;
    } catch (const OutOfMemory& error) {
      const auto youngest = std::prev(running_.end());
      if (running_.size() == 1) {
        return fail(*job, error.what());
      }
      if (job == youngest) ++job;
      keep(*youngest, youngest->position(), Reason::kEnd);
      youngest->sequence.reset();
      waiting_.splice(waiting_.begin(), running_, youngest);
      lacks_memory_ = true;
      ++preemptions_;
    }
  }
}

void Roster::prepare_to_abandon(Job& job) try {
  job.carries_before = job.sequence->copy_carries();
} catch (const OutOfMemory&) {  // the job can still be abandoned, at the price of its state
}

void Roster::abandon(Job& job) {
  if (job.carries_before) {
    job.sequence->restore_carries(std::move(job.carries_before));
    return finish(job, Finish::kCancelled);
  }
  const std::shared_ptr<Reply> reply = job.reply;
  finish(job, Finish::kFailed);
  reply->finish = Finish::kCancelled;
}

void Roster::fail(Job& job, std::string_view error) {
  job.reply->error = error;
  finish(job, Finish::kFailed);
}

void Roster::keep(Job& job, int64_t position, Reason reason, std::span<const float> logits) {
  cache_.keep(job.request.cache_salt, *job.sequence, job.first(position), logits, reason,
              job.number);
}

void Roster::advance(Job& job, int64_t fed, std::span<const float> logits) {
  Reply& reply = *job.reply;
  job.carries_before.reset();
  cache_.tick(fed);
  take_in_new_tokens(job);
  reply.prefilled_tokens =
      std::max(reply.prefilled_tokens, std::min(job.position(), reply.prompt_tokens));
  if (job.position() - fed <= reply.prompt_tokens && reply.tokens.size() <= 1) {
    reply.prefill_seconds = job.phase.seconds() - reply.queue_seconds;
  }
  while (job.ending != Finish::kFailed && job.marks.begin()->first <= job.position()) {
    const auto [mark, reason] = *job.marks.begin();
    const int64_t position = has_carries_ ? job.position() : mark;
    keep(job, position, reason, position == job.position() ? logits : std::span<const float>());
    job.marks.erase(mark);
    job.marks.try_emplace(round_up(job.position() + 1, interval_), Reason::kInterval);
  }
  if (job.ending) finish(job, *job.ending);
}

void Roster::finish(Job& job, Finish why) {
  if (why != Finish::kFailed) {  // whose state is not to be trusted
    if (job.position() != job.reply->prompt_tokens) keep(job, job.position(), Reason::kEnd);
    if (job.request.as_returned && spellings_ && !job.reply->tokens.empty()) {
      spellings_->remember(job.request.cache_salt, job.request.prompt, job.reply->tokens,
                           job.request.as_returned(job.reply->tokens, why != Finish::kStopToken));
    }
  }
  job.reply->finish = why;
  running_.remove_if([&](const Job& other) { return &other == &job; });
  lacks_memory_ = false;
}

}  // namespace longskim
