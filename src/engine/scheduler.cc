#include "engine/scheduler.h"

#include <algorithm>

#include "base/interrupt.h"
#include "engine/survey.h"

namespace longskim {
namespace {

// Of a step's time: how long may be spent after it on handing state to the disk store.
constexpr double kStoringShare = 0.05;

}  // namespace

Scheduler::Scheduler(Engine& engine, const SchedulerOptions& options)
    : engine_(engine),
      roster_(engine, options),
      draft_cost_(engine.keeps_same_bits()),
      layer_drafter_(engine.model(), engine.runner()),
      pace_(engine.runner().limits().rows, engine.keeps_same_bits()),
      layers_(engine.route().streamed ? std::ssize(Survey(engine.model()).layers) : 0) {}

// Each of the `others` keeps a row.
void Scheduler::draft(Job& job, int64_t others) {
  const int64_t rows =
      std::min({engine_.runner().limits().tentative_rows /
                    std::max(engine_.sequences(), std::ssize(roster_.running())),
                room_.tentative_rows, room_.rows - others, room_.logit_rows - others,
                engine_.context() - job.position(),
                job.request.max_tokens.value_or(INT64_MAX) - std::ssize(job.reply->tokens)});
  job.drafted.assign(1, job.tokens.back());
  if (rows <= 1) return;
  if (!job.lookup) job.lookup.emplace();
  job.lookup->draft(job.tokens, rows - 1, draft_cost_.share(), job.drafted);
  job.drafted_by_layers = job.drafted.size() == 1;
  if (job.drafted_by_layers)
    layer_drafter_.draft(*job.sequence, rows - 1, draft_cost_, job.drafted);
}

void Scheduler::add_chunk(Job& job, const Chunk& chunk) {
  batch_.push_back(chunk);
  batch_jobs_.push_back(&job);
  room_.rows -= std::ssize(chunk.tokens);
  room_.logit_rows -= chunk.logit_rows;
  if (chunk.tentative) room_.tentative_rows -= chunk.logit_rows;
}

void Scheduler::add_decoders() {
  for (Job& job : roster_.running()) {
    if (!job.is_decoding() || room_.rows == 0 || room_.logit_rows == 0) continue;
    draft(job, std::ssize(roster_.running()) - std::ssize(batch_) - 1);
    const int64_t rows = std::ssize(job.drafted);
    add_chunk(job, {&*job.sequence, job.drafted, rows, /*tentative=*/rows > 1});
  }
}

// The shortest go first. Each chunk asks for logits, so that state that has gone wrong is noticed
// before it is kept. Returns whether the step holds just a paced prompt beside its decoders.
bool Scheduler::add_prompts() {
  prompts_.clear();
  for (Job& job : roster_.running()) {
    if (!job.is_decoding()) prompts_.push_back(&job);
  }
  std::ranges::sort(prompts_, {},
                    [](const Job* job) { return std::pair(job->pending(), job->number); });
  const size_t decoders = batch_.size();
  const bool has_carries = engine_.model().state().carry_bytes() > 0;
  int64_t paced_rows = decoders > 0 ? pace_.rows() : room_.rows;
  bool only_paced = decoders > 0;
  for (Job* job : prompts_) {
    const bool is_long =
        job->reply->prompt_tokens - job->reply->reused_tokens > engine_.runner().limits().rows;
    int64_t rows = std::min({job->pending(), room_.rows, is_long ? paced_rows : INT64_MAX});
    if (has_carries) rows = std::min(rows, job->marks.begin()->first - job->position());
    if (job->request.scores_prompt) rows = std::min(rows, room_.logit_rows);
    const int64_t before_tail = job->before_tail(engine_.model().tail());
    if (before_tail > 0) rows = std::min(rows, before_tail);
    if (rows == 0 || room_.logit_rows == 0) continue;
    add_chunk(*job, {&*job->sequence, std::span(job->tokens).subspan(job->position(), rows),
                     job->request.scores_prompt ? rows : 1, /*tentative=*/false, before_tail > 0});
    if (is_long) paced_rows -= rows;
    only_paced &= is_long;
  }
  return only_paced && batch_.size() > decoders;
}

// False if the step was abandoned.
bool Scheduler::forward_while_wanted(const IsWanted& is_wanted) try {
  for (Job* job : batch_jobs_) roster_.prepare_to_abandon(*job);
  engine_.runner().forward(batch_, nullptr, [&](int layer) {
    bool goes_on = false;
    for (size_t i = 0; i < batch_.size(); ++i) {
      const Job& job = *batch_jobs_[i];
      goes_on |=
          is_wanted(*job.reply, job.position() + std::ssize(batch_[i].tokens) * layer / layers_);
    }
    if (!goes_on) throw Interrupted();
  });
  return true;
} catch (const Interrupted&) {
  for (Job* job : batch_jobs_) roster_.abandon(*job);
  return false;
}

// Whichever read failed, any running job may be next to need that file.
bool Scheduler::step(const IsWanted& is_wanted) try {
  return run_step(is_wanted);
} catch (const ReadFailure& failure) {
  while (!roster_.running().empty()) roster_.fail(roster_.running().front(), failure.what());
  throw;
}

bool Scheduler::run_step(const IsWanted& is_wanted) {
  const bool had_work = roster_.waiting() > 0 || !roster_.running().empty();
  roster_.admit();
  room_ = engine_.runner().limits();
  roster_.reserve(std::max({int64_t{1}, room_.tentative_rows, engine_.runner().draft_rows()}));
  batch_.clear();
  batch_jobs_.clear();
  add_decoders();
  const int64_t decoders = std::ssize(batch_);
  const int64_t decoded_rows = engine_.runner().limits().rows - room_.rows;
  const bool is_paced = add_prompts();
  if (batch_.empty()) return had_work;

  Stopwatch watch;
  Runner& runner = engine_.runner();
  if (layers_ == 0 || decoders > 0 || !is_wanted) {
    runner.forward(batch_);
  } else if (!forward_while_wanted(is_wanted)) {
    return true;
  }
  accepted_.clear();
  for (int64_t i = 0, logit_row = 0; i < std::ssize(batch_); logit_row += batch_[i++].logit_rows) {
    accepted_.push_back(answer(*batch_jobs_[i], batch_[i], logit_row));
    if (batch_[i].tentative && batch_jobs_[i]->drafted_by_layers) {
      layer_drafter_.record(batch_[i].logit_rows - 1, accepted_.back() - 1);
    }
  }
  runner.commit(accepted_);
  const double seconds = watch.lap();
  if (is_paced) pace_.record_mixed(seconds);
  if (decoders == std::ssize(batch_)) {
    pace_.record_plain(seconds);
    draft_cost_.record(decoders, decoded_rows - decoders, seconds);
  }

  for (int64_t i = 0, logit_rows = 0; i < std::ssize(batch_); ++i) {
    logit_rows += batch_[i].logit_rows;
    roster_.advance(*batch_jobs_[i], accepted_[i],
                    i < decoders ? std::span<const float>() : runner.logits(logit_rows - 1));
  }
  while (roster_.disk().pump() && watch.seconds() < kStoringShare * seconds) {
  }
  return true;
}

int64_t Scheduler::answer(Job& job, const Chunk& chunk, int64_t first_logit_row) {
  Reply& reply = *job.reply;
  const int64_t rows = std::ssize(chunk.tokens);
  if (chunk.tentative) reply.drafted_tokens += rows - 1;
  for (int64_t row = first_logit_row, fed = rows - chunk.logit_rows + 1;; ++row, ++fed) {
    const std::span<const float> logits = engine_.runner().logits(row);
    const int64_t position = job.position() + fed;
    const bool is_known = fed < job.pending();
    job.ending =
        is_known ? job.pass(logits, position) : job.add_token(logits, position, engine_.context());
    if (job.ending || fed == rows) return chunk.tentative ? fed : rows;
    if (is_known) continue;
    if (reply.tokens.back() != chunk.tokens[fed]) return fed;
    ++reply.accepted_drafts;
  }
}

}  // namespace longskim
