// Serves requests side by side. Each step is one batch: a token for every reply in progress, and
// as much of the waiting prompts as the rest of the chunk holds.
//
// Where the engine has room for tentative rows, a reply's token is followed by a draft. Each token
// is sampled as it would have been alone, and the draft is kept as far as it agrees.
#pragma once

#include "engine/layer_drafter.h"
#include "engine/prefill_pace.h"
#include "engine/roster.h"

namespace longskim {

class Scheduler {
 public:
  explicit Scheduler(Engine& engine, const SchedulerOptions& options = {});

  // Throws BadInput for a prompt that the engine cannot take.
  std::shared_ptr<const Reply> submit(Request request) { return roster_.add(std::move(request)); }

  // What was computed for the request stays, for a later one that starts the same way.
  void cancel(const Reply& reply) { roster_.cancel(reply); }

  // Starts what can start, which step() does too. Replies then show what was reused.
  void admit() { roster_.admit(); }

  // While weights stream, a step of prompts can take minutes. So before each layer, each of its
  // requests is asked about, with how many of its tokens' work is done. If none is wanted any
  // longer, the step stops there and they are cancelled.
  using IsWanted = std::function<bool(const Reply& reply, int64_t prefilled_tokens)>;

  // False if there was nothing to do. If a file fails, the running requests fail with it, and
  // ReadFailure is thrown. The scheduler can then go on.
  bool step(const IsWanted& is_wanted = {});

  Roster& roster() { return roster_; }

 private:
  bool run_step(const IsWanted& is_wanted);
  bool forward_while_wanted(const IsWanted& is_wanted);
  void add_chunk(Job& job, const Chunk& chunk);
  void add_decoders();
  bool add_prompts();
  void draft(Job& job, int64_t others);

  // Samples from a chunk's logits, and returns how many of its tokens stand.
  int64_t answer(Job& job, const Chunk& chunk, int64_t first_logit_row);

  Engine& engine_;
  Roster roster_;
  DraftCost draft_cost_;
  LayerDrafter layer_drafter_;
  PrefillPace pace_;
  const int64_t layers_;  // 0 unless weights stream

  // The step in progress.
  StepLimits room_;
  std::vector<Chunk> batch_;
  std::vector<Job*> batch_jobs_, prompts_;
  std::vector<int64_t> accepted_;
};

}  // namespace longskim
