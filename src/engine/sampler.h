// From logits to a token: penalties, then temperature, top-k, top-p and min-p, then one draw.
#pragma once

#include <cstdint>
#include <functional>
#include <span>
#include <vector>

#include "base/token_constraint.h"

namespace longskim {

struct SamplingOptions {
  double temperature = 1;  // 0 always takes the likeliest token
  int64_t top_k = 0;       // 0 is off
  double top_p = 1;
  double min_p = 0;
  double repetition_penalty = 1;  // scales the logits of tokens in the prompt or the reply
  double presence_penalty = 0;    // these two are subtracted, for tokens in the reply
  double frequency_penalty = 0;
  uint64_t seed = 0;
  std::vector<std::pair<TokenId, float>> biases;  // added to logits
};

// A setting's name in requests and in generation_config.json, and its range.
struct SamplingSetting {
  const char* name;
  double SamplingOptions::*value;
  double min, max;
};

inline constexpr SamplingSetting kSamplingSettings[] = {
    {"temperature", &SamplingOptions::temperature, 0, 100},
    {"top_p", &SamplingOptions::top_p, 0, 1},
    {"min_p", &SamplingOptions::min_p, 0, 1},
    {"repetition_penalty", &SamplingOptions::repetition_penalty, 0.01, 100},
    {"presence_penalty", &SamplingOptions::presence_penalty, -100, 100},
    {"frequency_penalty", &SamplingOptions::frequency_penalty, -100, 100}};

// Log-probabilities, before any sampling setting.
struct TokenScore {
  float logprob;
  std::vector<std::pair<TokenId, float>> likeliest;
};

TokenScore score_token(std::span<const float> logits, TokenId token, int others);

// Throws Error if a logit is NaN or infinite, which would otherwise pass for some token.
void check_finite(std::span<const float> logits, int64_t position);

// Serves one reply.
class Sampler {
 public:
  Sampler(const SamplingOptions& options, int64_t vocabulary, std::span<const TokenId> prompt);

  // The noise depends only on the seed and on `position`, that of the token being chosen. Ties go
  // to the lower id. Throws Error if a logit is not finite, or `allows` refuses every token.
  TokenId sample(std::span<const float> logits, int64_t position,
                 const std::function<bool(TokenId)>& allows = {});

 private:
  struct Candidate {
    float value;  // a logit, and later a weight relative to the likeliest token's
    TokenId id;
  };

  void note_seen(TokenId id);
  float penalized(float logit, TokenId id) const;
  void list_candidates(std::span<const float> logits);
  TokenId choose(uint64_t stream);
  void keep_likely();
  TokenId draw(uint64_t stream) const;

  SamplingOptions options_;
  std::vector<TokenId> seen_;  // in the prompt or the reply
  std::vector<bool> is_seen_;
  std::vector<int32_t> times_in_reply_;
  std::vector<Candidate> candidates_;
};

}  // namespace longskim
