// A request, from when it is submitted until it ends.
#pragma once

#include "engine/cache/prefix_cache.h"
#include "engine/drafts.h"

namespace longskim {

struct Job {
  int64_t position() const { return sequence->position(); }
  int64_t pending() const { return std::ssize(tokens) - position(); }
  bool is_decoding() const { return pending() == 1 && !reply->tokens.empty(); }
  std::span<const TokenId> first(int64_t count) const { return std::span(tokens).first(count); }

  // How many of the next tokens lie more than `tail` before the next logits or whole snapshot.
  int64_t before_tail(int64_t tail) const;

  // Samples the token at `at` into the reply, or ends it.
  std::optional<Finish> add_token(std::span<const float> logits, int64_t at, int64_t context);

  // Checks logits that no token is sampled from, and scores the prompt's token at `at` if asked to.
  std::optional<Finish> pass(std::span<const float> logits, int64_t at);

  Request request;
  int64_t number = 0;
  std::shared_ptr<Reply> reply = std::make_shared<Reply>();
  std::vector<TokenId> tokens;  // the prompt and the reply
  Stopwatch phase;              // since it was queued, and then since it started

  // While it waits for another job to compute a prefix that they share.
  int64_t leader = 0;
  int64_t follows_until = 0;

  // While it runs.
  std::optional<Sequence> sequence;
  std::map<int64_t, PrefixCache::Reason> marks;  // positions ahead, at which to keep a snapshot
  std::optional<Sampler> sampler;
  std::optional<LookupDrafter> lookup;
  std::vector<TokenId> drafted;  // the one token to be fed, and then the guesses
  bool drafted_by_layers = false;
  std::unique_ptr<StateBlock> carries_before;  // the step in progress, if that may be abandoned
  std::optional<Finish> ending;                // once the step in progress is committed
};

}  // namespace longskim
