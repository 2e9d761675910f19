#include "engine/scheduler.h"

#include <algorithm>

namespace longskim {

Scheduler::Scheduler(Engine& engine)
    : engine_(engine),
      draft_cost_(engine.keeps_same_bits()),
      layer_drafter_(engine.model(), engine.runner()) {
  for (int64_t i = 0; i < engine.sequences(); ++i) slots_.push_back({engine.new_sequence()});
}

std::shared_ptr<const Reply> Scheduler::submit(Request request) {
  if (request.prompt.empty()) throw BadInput("the prompt: found no tokens, expected at least one");
  engine_.check_length(std::ssize(request.prompt), "the prompt");
  engine_.check_ids(request.prompt, "the prompt");
  auto reply = std::make_shared<Reply>();
  waiting_.push_back({std::move(request), reply});
  admit();
  return reply;
}

void Scheduler::cancel(const Reply& reply) {
  const auto is_it = [&](const Job& job) { return job.reply.get() == &reply; };
  if (const auto job = std::ranges::find_if(waiting_, is_it); job != waiting_.end()) {
    job->reply->finish = Finish::kCancelled;
    waiting_.erase(job);
  }
  for (Slot& slot : slots_) {
    if (slot.job && is_it(*slot.job)) finish(slot, Finish::kCancelled);
  }
}

void Scheduler::finish(Slot& slot, Finish why) {
  slot.job->reply->finish = why;
  slot.job.reset();
  if (why == Finish::kFailed) slot.sequence.rewind_to(0);  // its state is not to be trusted
  slot.tokens.resize(slot.sequence.position());
}

// The prompt's last token is always fed, since its logits are needed.
int64_t Scheduler::Slot::reusable_for(std::span<const TokenId> prompt) const {
  const int64_t shared =
      std::ranges::mismatch(tokens, prompt.first(prompt.size() - 1)).in1 - tokens.begin();
  return sequence.can_rewind_to(shared) ? shared : 0;
}

void Scheduler::admit() {
  std::erase_if(running_, [](const Slot* slot) { return !slot->job; });
  for (; !waiting_.empty() && running_.size() < slots_.size(); waiting_.pop_front()) {
    Job& job = waiting_.front();
    const std::vector<TokenId>& prompt = job.request.prompt;
    // The free slot where the tokens reused most outweigh those thrown away.
    Slot& slot = *std::ranges::max_element(slots_, {}, [&](const Slot& s) {
      return s.job ? INT64_MIN : 2 * s.reusable_for(prompt) - s.sequence.position();
    });
    slot.sequence.rewind_to(slot.reusable_for(prompt));
    slot.tokens = prompt;
    slot.lookup.reset();
    slot.sampler.emplace(job.request.sampling, engine_.model().vocabulary(), prompt);
    job.reply->reused_tokens = job.reply->prefilled_tokens = slot.sequence.position();
    slot.job = std::move(job);
    running_.push_back(&slot);
  }
}

void Scheduler::draft(Slot& slot, const StepLimits& room) {
  const Job& job = *slot.job;
  const int64_t others = std::ssize(running_) - std::ssize(batch_) - 1;  // each keeps a row
  const int64_t rows = std::min(
      {engine_.runner().limits().tentative_rows / engine_.sequences(), room.tentative_rows,
       room.rows - others, room.logit_rows - others, engine_.context() - slot.sequence.position(),
       job.request.max_tokens.value_or(INT64_MAX) - std::ssize(job.reply->tokens)});
  slot.drafted.assign(1, slot.tokens.back());
  if (rows <= 1) return;
  if (!slot.lookup) slot.lookup.emplace();
  slot.lookup->draft(slot.tokens, rows - 1, draft_cost_.share(), slot.drafted);
  slot.drafted_by_layers = slot.drafted.size() == 1;
  if (slot.drafted_by_layers)
    layer_drafter_.draft(slot.sequence, rows - 1, draft_cost_, slot.drafted);
}

void Scheduler::fill_batch() {
  batch_.clear();
  batch_slots_.clear();
  StepLimits room = engine_.runner().limits();
  for (const bool decoding : {true, false}) {
    for (Slot* slot : running_) {
      if ((slot->pending() == 1) != decoding || room.rows == 0 || room.logit_rows == 0) continue;
      Chunk chunk{&slot->sequence};
      if (decoding) {
        draft(*slot, room);
        chunk.tokens = slot->drafted;
        chunk.logit_rows = std::ssize(chunk.tokens);
        chunk.tentative = chunk.logit_rows > 1;
      } else {
        const int64_t rows = std::min(slot->pending(), room.rows);
        chunk.tokens = std::span(slot->tokens).subspan(slot->sequence.position(), rows);
        chunk.logit_rows = rows == slot->pending() ? 1 : 0;
      }
      batch_.push_back(chunk);
      batch_slots_.push_back(slot);
      room.rows -= std::ssize(chunk.tokens);
      room.logit_rows -= chunk.logit_rows;
      if (chunk.tentative) room.tentative_rows -= chunk.logit_rows;
    }
  }
}

bool Scheduler::step() {
  admit();
  fill_batch();
  if (batch_.empty()) return false;
  const Stopwatch watch;
  engine_.runner().forward(batch_);
  accepted_.clear();
  int64_t rows = 0;
  int64_t logit_rows = 0;
  for (size_t i = 0; i < batch_.size(); ++i) {
    accepted_.push_back(answer(*batch_slots_[i], batch_[i], logit_rows));
    if (batch_[i].tentative && batch_slots_[i]->drafted_by_layers) {
      layer_drafter_.record(batch_[i].logit_rows - 1, accepted_.back() - 1);
    }
    rows += std::ssize(batch_[i].tokens);
    logit_rows += batch_[i].logit_rows;
  }
  engine_.runner().commit(accepted_);
  if (rows == logit_rows) {
    draft_cost_.record(std::ssize(batch_), rows - std::ssize(batch_), watch.seconds());
  }

  for (Slot* slot : batch_slots_) {
    Reply& reply = *slot->job->reply;
    const int64_t prompt_tokens = std::ssize(slot->job->request.prompt);
    reply.prefilled_tokens = std::min(slot->sequence.position(), prompt_tokens);
    const auto new_tokens = reply.tokens.begin() + (std::ssize(slot->tokens) - prompt_tokens);
    slot->tokens.insert(slot->tokens.end(), new_tokens, reply.tokens.end());
    if (slot->ending) finish(*slot, *slot->ending);
  }
  return true;
}

int64_t Scheduler::answer(Slot& slot, const Chunk& chunk, int64_t first_logit_row) {
  Reply& reply = *slot.job->reply;
  const int64_t rows = std::ssize(chunk.tokens);
  slot.ending.reset();
  if (chunk.logit_rows == 0) return rows;
  reply.drafted_tokens += chunk.logit_rows - 1;
  for (int64_t row = first_logit_row, fed = rows - chunk.logit_rows + 1;; ++row, ++fed) {
    slot.ending = add_token(slot, engine_.runner().logits(row), slot.sequence.position() + fed);
    if (slot.ending || fed == rows || reply.tokens.back() != chunk.tokens[fed]) return fed;
    ++reply.accepted_drafts;
  }
}

std::optional<Finish> Scheduler::add_token(Slot& slot, std::span<const float> logits,
                                           int64_t position) {
  const Request& request = slot.job->request;
  Reply& reply = *slot.job->reply;
  if (request.max_tokens == 0) return Finish::kMaxTokens;
  TokenId token = 0;
  try {
    token = slot.sampler->sample(logits, position);
  } catch (const Error& error) {
    reply.error = error.what();
    return Finish::kFailed;
  }
  if (std::ranges::count(request.stop_tokens, token) > 0) return Finish::kStopToken;
  reply.tokens.push_back(token);
  if (std::ssize(reply.tokens) == request.max_tokens) return Finish::kMaxTokens;
  if (position == engine_.context()) return Finish::kContextFull;
  return {};
}

}  // namespace longskim
