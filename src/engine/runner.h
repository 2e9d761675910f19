// Runs a model over batches of chunks. All its memory is taken when it is built.
#pragma once

#include <span>
#include <vector>

#include "base/token.h"
#include "engine/local_experts.h"
#include "engine/router.h"
#include "models/model.h"
#include "state/sequence.h"

namespace longskim {

// The next tokens of one sequence.
struct Chunk {
  Sequence* sequence;
  std::span<const TokenId> tokens;
  int64_t logit_rows = 0;  // how many of the last tokens want logits
  bool tentative = false;  // whether commit() may be given fewer than all the tokens

  // Skips the upper layers of a model with a tail. Until the sequence is whole again, its logits
  // show only whether the state is finite.
  bool before_tail = false;
};

// The most that one forward call may hold, over all its chunks.
struct StepLimits {
  int64_t rows = 1;
  int64_t logit_rows = 1;
  int64_t tentative_rows = 0;
};

// Bytes, found by walking the largest step without running it.
struct ScratchPlan {
  int64_t inputs = 0;  // tokens and the description of the batch
  int64_t activations = 0;
  int64_t tentative = 0;
  int64_t kept_for_drafts = 0;
  int64_t workspace = 0;     // the back end's own
  int64_t logits = 0;        // on the host
  int64_t kept_updates = 0;  // a count of ops

  int64_t total() const {
    return inputs + activations + tentative + kept_for_drafts + workspace + logits;
  }
};

ScratchPlan plan_scratch(const Model& model, const Backend& backend, const StepLimits& limits,
                         int64_t state_parts = 1, Reuse reuse = Reuse::kAtOnce);

struct StepInputs;

class Runner {
 public:
  // The model's weights must have been placed. The first four must outlive the runner.
  Runner(const Model& model, Backend& backend, const Route& route, Budget& budget,
         const StepLimits& limits);

  const StepLimits& limits() const { return limits_; }

  // Before the first step: makes the system hand over the scratch memory's pages now.
  void touch_scratch();

  // Each sequence may appear once. Token ids must be in the vocabulary. Allocates nothing but the
  // pages that sequences grow into. The chunks must stay valid until commit(). Throws ReadFailure
  // if a file fails. After any throw, the sequences' carries are part updated.
  void forward(std::span<const Chunk> chunks, ChoiceWatcher* watcher = nullptr,
               const BeforeLayer& before_layer = {});

  // Of the last forward call: the rows that wanted logits, in the order of the chunks.
  std::span<const float> logits(int64_t row) const;

  // Moves each sequence on by the tokens accepted of its chunk: all, or for a tentative chunk any
  // number from 0. The rest leave no trace.
  void commit(std::span<const int64_t> accepted);
  void commit();

  // The most tokens that draft() takes: 0 if the model has no draft layers, or the step no room.
  int64_t draft_rows() const { return draft_rows(model_, limits_); }
  static int64_t draft_rows(const Model& model, const StepLimits& limits);

  // Runs Model::draft, between a commit and the next forward call. logits() then gives its rows.
  void draft(Sequence& sequence, std::span<const TokenId> tokens);

 private:
  void clear_step();
  Step start_step(Arena& arena, const StepInputs& inputs, ChoiceWatcher* watcher, Reuse reuse);
  void fetch_logits(const Tensor& logits);
  void describe(const Chunk& chunk, bool updates_carries);
  void pick_logit_rows(std::span<const Chunk> chunks);
  void upload_chunks(const Tensor& first_part);

  const Model& model_;
  Backend& backend_;
  const Route& route_;
  const StepLimits limits_;
  const ScratchPlan plan_;
  const int64_t unhurried_rows_;  // the most with which a step has room to reuse scratch late
  const std::unique_ptr<Allocation> scratch_;
  const Buffer logits_;
  OpRouter router_;
  LocalExperts local_experts_;
  Tentative tentative_;

  // The step in progress. Rows are laid out with the tentative chunks first, and those before a
  // tail last.
  std::span<const Chunk> chunks_;
  std::vector<ChunkInfo> infos_;
  std::vector<const Sequence*> sequences_;  // of each of those
  std::vector<int32_t> tokens_, chunk_of_row_, logit_picks_;
  std::vector<int64_t> accepted_;
  int64_t logit_rows_ = 0;
};

}  // namespace longskim
