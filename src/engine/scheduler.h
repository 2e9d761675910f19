// Serves requests side by side. Each step is one batch: a token for every reply in progress, and
// as much of the waiting prompts as the rest of the chunk holds.
//
// Where the engine has room for tentative rows, a reply's token is followed by a draft. Each token
// is sampled as it would have been alone, and the draft is kept as far as it agrees.
#pragma once

#include <deque>
#include <memory>

#include "engine/engine.h"
#include "engine/layer_drafter.h"
#include "engine/request.h"

namespace longskim {

class Scheduler {
 public:
  explicit Scheduler(Engine& engine);

  // Throws BadInput for a prompt that the engine cannot take.
  std::shared_ptr<const Reply> submit(Request request);

  // What was computed for the request stays, for a later one that starts the same way.
  void cancel(const Reply& reply);

  // False if there was nothing to do.
  bool step();

 private:
  struct Job {
    Request request;
    std::shared_ptr<Reply> reply;
  };

  // A sequence outlives its request, so that a conversation's next turn continues it.
  struct Slot {
    Sequence sequence;
    std::vector<TokenId> tokens;  // those from the sequence's position on are still to be fed
    std::optional<Job> job;
    std::optional<Sampler> sampler;
    std::optional<LookupDrafter> lookup;
    std::vector<TokenId> drafted;  // the one token to be fed, and then the guesses
    bool drafted_by_layers = false;
    std::optional<Finish> ending;  // once the step in progress is committed

    int64_t pending() const { return std::ssize(tokens) - sequence.position(); }
    int64_t reusable_for(std::span<const TokenId> prompt) const;
  };

  void admit();
  void fill_batch();
  void draft(Slot& slot, const StepLimits& room);

  // Samples from a chunk's logits, and returns how many of its tokens stand.
  int64_t answer(Slot& slot, const Chunk& chunk, int64_t first_logit_row);
  std::optional<Finish> add_token(Slot& slot, std::span<const float> logits, int64_t position);
  static void finish(Slot& slot, Finish why);

  Engine& engine_;
  std::deque<Job> waiting_;
  std::vector<Slot> slots_;
  std::vector<Slot*> running_;  // oldest request first
  std::vector<Chunk> batch_;
  std::vector<Slot*> batch_slots_;
  std::vector<int64_t> accepted_;
  DraftCost draft_cost_;
  LayerDrafter layer_drafter_;
};

}  // namespace longskim
