#include "engine/runner.h"

#include <algorithm>

#include "checkpoint/checkpoint.h"
#include "layers/rehearsal.h"

namespace longskim {
namespace {

int64_t part_pitch(const StepLimits& limits) { return limits.rows * int64_t{sizeof(ChunkInfo)}; }

// Each further guess is likelier to be wrong, and runs the draft layer again.
constexpr int64_t kMostChainedGuesses = 3;

constexpr int64_t kMostUnhurriedRows = 16;

}  // namespace

// What the host tells a step. Each has a fixed address, whatever the size of the step.
struct StepInputs {
  Tensor chunks, chunk_of_row, tokens, logit_picks;

  StepInputs(Arena& arena, const StepLimits& limits, int64_t state_parts)
      : chunks(arena.take(Element::kByte, state_parts * limits.rows, sizeof(ChunkInfo))),
        chunk_of_row(arena.take(Element::kI32, limits.rows, 1)),
        tokens(arena.take(Element::kI32, limits.rows, 1)),
        logit_picks(arena.take(Element::kI32, limits.logit_rows, 1)) {}

  Batch batch(int64_t chunk_count, int64_t rows) const {
    return {chunks.row_range(0, chunk_count), chunk_of_row.row_range(0, rows)};
  }
};

namespace {

// Queues a whole step, and returns its logits.
Tensor queue_step(const Model& model, Step& step, const StepInputs& inputs, int64_t logit_rows) {
  const Tensor residual =
      model.forward(step, inputs.tokens.row_range(0, step.batch().chunk_of_row.rows));
  if (logit_rows == 0) return {};
  const Tensor wanted = step.tensor(logit_rows, residual.cols);
  step.run(ops::PickRows{residual, inputs.logit_picks.row_range(0, logit_rows), wanted});
  return model.logits(step, wanted);
}

// A GPU runs the ops of a decoding step side by side, unless they share scratch memory. Such a step
// is far smaller than the one that the memory was planned for, so it can mostly avoid that.
int64_t unhurried_rows(const Model& model, const Backend& backend, const ScratchPlan& plan) {
  for (int64_t rows = kMostUnhurriedRows; rows > 0; rows /= 2) {
    const ScratchPlan unhurried =
        plan_scratch(model, backend, {rows, rows}, 1, Reuse::kAfterOutermostScope);
    if (unhurried.activations <= plan.activations) return rows;
  }
  return 0;
}

template <class T>
void upload(Backend& backend, const Tensor& target, const std::vector<T>& values) {
  backend.upload(target.address, std::as_bytes(std::span(values)));
}

}  // namespace

ScratchPlan plan_scratch(const Model& model, const Backend& backend, const StepLimits& limits,
                         int64_t state_parts, Reuse reuse) {
  Arena input_arena;
  Arena activations;
  const StepInputs inputs(input_arena, limits, state_parts);
  Tentative tentative{inputs.batch(limits.tentative_rows, limits.tentative_rows)};
  Rehearsal rehearsal(backend);
  LocalExperts experts;
  Step step(rehearsal, activations, inputs.batch(limits.rows, limits.rows), tentative, experts,
            nullptr, reuse);
  queue_step(model, step, inputs, limits.logit_rows);
  const int64_t draft_rows = Runner::draft_rows(model, limits);
  Arena kept;
  if (draft_rows > 0) {
    activations.release_to(0);
    Tentative none;
    Step drafting(rehearsal, activations, inputs.batch(1, draft_rows), none, experts, nullptr);
    model.draft(drafting, inputs.tokens.row_range(0, draft_rows),
                kept.take(Element::kF32, draft_rows, model.drafting().kept_width));
  }
  return {.inputs = input_arena.peak(),
          .activations = activations.peak(),
          .tentative = tentative.inputs.peak(),
          .kept_for_drafts = kept.peak(),
          .workspace = rehearsal.workspace(),
          .logits = 4 * limits.logit_rows * model.vocabulary(),
          .kept_updates = std::ssize(tentative.updates)};
}

Runner::Runner(const Model& model, Backend& backend, const Route& route, Budget& budget,
               const StepLimits& limits)
    : model_(model),
      backend_(backend),
      route_(route),
      limits_(limits),
      plan_(plan_scratch(model, backend, limits, std::ssize(route.state.parts()))),
      unhurried_rows_(route.overlaps_ops ? unhurried_rows(model, backend, plan_) : 0),
      scratch_(backend.allocate(
          plan_.inputs + plan_.activations + plan_.tentative + plan_.kept_for_drafts, "scratch")),
      logits_(budget, plan_.logits, "logits"),
      router_(backend, route, part_pitch(limits)) {
  backend.reserve_workspace(plan_.workspace);
  tentative_.updates.reserve(plan_.kept_updates);
  infos_.reserve(limits.rows);
  sequences_.reserve(limits.rows);
  accepted_.reserve(limits.rows);
  for (auto* list : {&tokens_, &chunk_of_row_, &logit_picks_}) list->reserve(limits.rows);
}

void Runner::touch_scratch() {
  backend_.submit(ops::Clear{
      Tensor::dense(scratch_->address(), Element::kByte, 1, plan_.inputs + plan_.activations)});
}

void Runner::describe(const Chunk& chunk, bool updates_carries) {
  const int64_t rows = std::ssize(chunk.tokens);
  LONGSKIM_CHECK(rows > 0 && chunk.logit_rows <= rows &&
                 std::ssize(tokens_) + rows <= limits_.rows);
  for (const TokenId token : chunk.tokens)
    LONGSKIM_CHECK(token >= 0 && token < model_.vocabulary());
  Sequence& sequence = *chunk.sequence;
  sequence.prepare(rows);
  chunk_of_row_.insert(chunk_of_row_.end(), rows, static_cast<int32_t>(infos_.size()));
  infos_.push_back({.first_row = std::ssize(tokens_),
                    .rows = rows,
                    .position = sequence.position(),
                    .updates_carries = updates_carries});
  sequences_.push_back(&sequence);
  tokens_.insert(tokens_.end(), chunk.tokens.begin(), chunk.tokens.end());
}

void Runner::pick_logit_rows(std::span<const Chunk> chunks) {
  for (const Chunk& chunk : chunks) {
    const ChunkInfo& info =
        infos_[std::ranges::find(sequences_, chunk.sequence) - sequences_.begin()];
    const int64_t end = info.first_row + info.rows;
    for (int64_t row = end - chunk.logit_rows; row < end; ++row) logit_picks_.push_back(row);
  }
}

void Runner::upload_chunks(const Tensor& first_part) {
  for (int part = 0; part < std::ssize(route_.state.parts()); ++part) {
    for (size_t i = 0; i < infos_.size(); ++i) {
      infos_[i].carries = sequences_[i]->carries(part);
      infos_[i].page_table = sequences_[i]->page_table(part);
    }
    backend_.upload(first_part.address + part * part_pitch(limits_),
                    std::as_bytes(std::span(infos_)));
  }
}

void Runner::clear_step() {
  LONGSKIM_CHECK(chunks_.empty());
  router_.call_before_layers(nullptr);
  infos_.clear();
  sequences_.clear();
  for (auto* list : {&tokens_, &chunk_of_row_, &logit_picks_}) list->clear();
  tentative_.batch = {};
  tentative_.updates.clear();
}

Step Runner::start_step(Arena& arena, const StepInputs& inputs, ChoiceWatcher* watcher,
                        Reuse reuse) {
  backend_.hand_over(0, {});
  upload_chunks(inputs.chunks);
  upload(backend_, inputs.chunk_of_row, chunk_of_row_);
  upload(backend_, inputs.tokens, tokens_);
  upload(backend_, inputs.logit_picks, logit_picks_);
  return {router_,
          arena,
          inputs.batch(std::ssize(infos_), std::ssize(tokens_)),
          tentative_,
          route_.experts ? *route_.experts : local_experts_,
          watcher,
          reuse};
}

void Runner::fetch_logits(const Tensor& logits) {
  logit_rows_ = logits.rows;
  if (logits) {
    backend_.download(logits.address,
                      std::span(logits_.data<std::byte>(), logits.rows * logits.pitch));
  } else {
    backend_.flush();
  }
  if (route_.checkpoint) route_.checkpoint->check_files();
}

int64_t Runner::draft_rows(const Model& model, const StepLimits& limits) {
  const Drafting& drafting = model.drafting();
  if (drafting.block > 0) return drafting.block <= limits.logit_rows ? drafting.block : 0;
  return drafting ? std::min(kMostChainedGuesses, limits.rows) : 0;
}

void Runner::draft(Sequence& sequence, std::span<const TokenId> tokens) {
  const int64_t rows = std::ssize(tokens);
  LONGSKIM_CHECK(rows <= draft_rows());
  clear_step();
  describe({&sequence, tokens}, false);
  const int64_t step_bytes = plan_.inputs + plan_.activations;
  Arena arena(scratch_->address(), step_bytes);
  const StepInputs inputs(arena, limits_, std::ssize(route_.state.parts()));
  Step step = start_step(arena, inputs, nullptr, Reuse::kAtOnce);
  const Tensor kept = Tensor::dense(scratch_->address() + step_bytes + plan_.tentative,
                                    Element::kF32, rows, model_.drafting().kept_width);
  fetch_logits(model_.draft(step, inputs.tokens.row_range(0, rows), kept));
}

void Runner::forward(std::span<const Chunk> chunks, ChoiceWatcher* watcher,
                     const BeforeLayer& before_layer) {
  LONGSKIM_CHECK(!chunks.empty());
  clear_step();
  router_.call_before_layers(&before_layer);
  for (const Chunk& chunk : chunks) {
    if (chunk.tentative) describe(chunk, false);
  }
  const int64_t tentative_chunks = std::ssize(infos_);
  const int64_t tentative_rows = std::ssize(tokens_);
  for (const Chunk& chunk : chunks) {
    if (!chunk.tentative && !chunk.before_tail) describe(chunk, true);
  }
  const int64_t whole_chunks = std::ssize(infos_);
  const int64_t whole_rows = std::ssize(tokens_);
  for (const Chunk& chunk : chunks) {
    LONGSKIM_CHECK(!chunk.before_tail || (model_.tail() > 0 && !chunk.tentative));
    if (chunk.before_tail) describe(chunk, true);
  }
  pick_logit_rows(chunks);
  const int64_t logit_rows = std::ssize(logit_picks_);
  LONGSKIM_CHECK(logit_rows <= limits_.logit_rows && tentative_rows <= limits_.tentative_rows);

  const int64_t step_bytes = plan_.inputs + plan_.activations;
  Arena arena(scratch_->address(), step_bytes);
  const StepInputs inputs(arena, limits_, std::ssize(route_.state.parts()));
  tentative_.batch = inputs.batch(tentative_chunks, tentative_rows);
  tentative_.inputs = Arena(scratch_->address() + step_bytes, plan_.tentative);
  Step step = start_step(
      arena, inputs, watcher,
      std::ssize(tokens_) <= unhurried_rows_ ? Reuse::kAfterOutermostScope : Reuse::kAtOnce);
  step.keep_when_shedding(inputs.batch(whole_chunks, whole_rows));
  fetch_logits(queue_step(model_, step, inputs, logit_rows));
  chunks_ = chunks;
}

std::span<const float> Runner::logits(int64_t row) const {
  LONGSKIM_CHECK(row < logit_rows_);
  return std::span(logits_.data<float>() + row * model_.vocabulary(), model_.vocabulary());
}

void Runner::commit(std::span<const int64_t> accepted) {
  LONGSKIM_CHECK(accepted.size() == chunks_.size());
  auto info = infos_.begin();
  for (size_t i = 0; i < chunks_.size(); ++i) {
    const Chunk& chunk = chunks_[i];
    const int64_t dropped = std::ssize(chunk.tokens) - accepted[i];
    LONGSKIM_CHECK(dropped == 0 || (chunk.tentative && dropped > 0 && accepted[i] >= 0));
    chunk.sequence->advance(accepted[i]);
    if (chunk.before_tail) {
      chunk.sequence->set_whole_from(chunk.sequence->position() + model_.tail());
    }
    if (!chunk.tentative) continue;
    info->rows = accepted[i];
    info->updates_carries = 1;
    ++info;
  }
  chunks_ = {};
  if (tentative_.updates.empty()) return;
  upload_chunks(tentative_.batch.chunks);
  for (const Op& update : tentative_.updates) router_.submit(update);
  backend_.flush();
}

void Runner::commit() {
  accepted_.clear();
  for (const Chunk& chunk : chunks_) accepted_.push_back(std::ssize(chunk.tokens));
  commit(accepted_);
}

}  // namespace longskim
