// The one kind of request that the engine serves, and what becomes of it.
#pragma once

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
};

enum class Finish {
  kStopToken,
  kMaxTokens,
  kContextFull,
  kCancelled,
  kFailed,
};

// Grows with each step of the scheduler.
struct Reply {
  int64_t reused_tokens = 0;     // of the prompt: those whose state was already there
  int64_t prefilled_tokens = 0;  // of the prompt, the reused ones included
  std::vector<TokenId> tokens;   // without the stop token
  int64_t drafted_tokens = 0;
  int64_t accepted_drafts = 0;
  std::optional<Finish> finish;
  std::string error;  // for kFailed
};

}  // namespace longskim
