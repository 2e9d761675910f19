// The one kind of request that the engine serves, and what becomes of it.
#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "engine/sampler.h"

namespace longskim {

struct Request {
  std::vector<TokenId> prompt;
  SamplingOptions sampling;
  std::optional<int64_t> max_tokens;
  std::vector<TokenId> stop_tokens;
  int64_t min_tokens = 0;                       // before any stop token
  std::shared_ptr<TokenConstraint> constraint;  // may be null
  std::optional<int> top_scores;                // if set, tokens are scored, with so many others
  bool scores_prompt = false;                   // its tokens too, which rules out the cache

  // With scores_prompt: is shown the logits that follow the first `tokens` of it, perhaps twice.
  std::function<void(int64_t tokens, std::span<const float> logits)> sees_logits;

  std::string cache_salt;     // only requests with the same salt share state
  int64_t unstable_tail = 0;  // of the prompt: tokens that the next turn may write otherwise

  // Set for a chat, in whose prompt earlier replies take their generated ids. Gives the tokens that
  // this reply will be in a later prompt, if that is known. Called at most once.
  std::function<std::vector<TokenId>(std::span<const TokenId> reply, bool was_cut)> as_returned;
};

enum class Finish {
  kStopToken,
  kMaxTokens,
  kContextFull,
  kCancelled,
  kFailed,
};

struct CacheOutcome {
  int64_t tokens_from_disk = 0;
  std::string miss;  // why no more was reused; empty if all was
};

struct Progress {
  int64_t prompt_tokens = 0;
  int64_t reused_tokens = 0;     // of the prompt: those whose state was already there
  int64_t prefilled_tokens = 0;  // of the prompt, the reused ones included
  CacheOutcome cache;
  int64_t drafted_tokens = 0;
  int64_t accepted_drafts = 0;
  double queue_seconds = 0;
  double prefill_seconds = 0;  // loading from disk included
  std::optional<Finish> finish;
  std::string error;  // for kFailed
};

// Grows with each step of the scheduler.
struct Reply : Progress {
  std::vector<TokenId> tokens;  // without the stop token

  // If asked for: of the prompt's tokens after the first, and then of the reply's.
  std::vector<TokenScore> scores;
};

}  // namespace longskim
