#include "engine/sampler.h"

#include <algorithm>
#include <cmath>

#include "base/error.h"
#include "base/random.h"

namespace longskim {
namespace {

constexpr auto kLikelier = [](const auto& a, const auto& b) {
  return a.value > b.value || (a.value == b.value && a.id < b.id);
};

double total_weight(const auto& candidates) {
  double total = 0;
  for (const auto& candidate : candidates) total += candidate.value;
  return total;
}

}  // namespace

void check_finite(std::span<const float> logits, int64_t position) {
  const auto is_bad = [](float logit) { return !std::isfinite(logit); };
  int bad = 0;  // counting vectorises, and searching does not
  for (const float logit : logits) bad += is_bad(logit);
  if (bad == 0) return;
  throw Error("the model gave the logit {} at position {}. Its weights may be damaged.",
              *std::ranges::find_if(logits, is_bad), position);
}

TokenScore score_token(std::span<const float> logits, TokenId token, int others) {
  const float most = std::ranges::max(logits);
  double total = 0;
  for (const float logit : logits) total += std::exp(logit - most);
  const auto offset = static_cast<float>(most + std::log(total));
  TokenScore score{logits[token] - offset};
  auto& top = score.likeliest;
  for (TokenId id = 0; id < std::ssize(logits) && others > 0; ++id) {
    const float logprob = logits[id] - offset;
    if (std::ssize(top) == others && logprob <= top.back().second) continue;
    if (std::ssize(top) == others) top.pop_back();
    top.emplace(std::ranges::find_if(top, [&](const auto& t) { return t.second < logprob; }), id,
                logprob);
  }
  return score;
}

Sampler::Sampler(const SamplingOptions& options, int64_t vocabulary,
                 std::span<const TokenId> prompt)
    : options_(options), is_seen_(vocabulary), times_in_reply_(vocabulary) {
  for (const TokenId id : prompt) note_seen(id);
  candidates_.reserve(vocabulary);
}

void Sampler::note_seen(TokenId id) {
  if (!is_seen_[id]) seen_.push_back(id);
  is_seen_[id] = true;
}

float Sampler::penalized(float logit, TokenId id) const {
  const int32_t times = times_in_reply_[id];
  const double scaled =
      logit > 0 ? logit / options_.repetition_penalty : logit * options_.repetition_penalty;
  return scaled - (times > 0 ? options_.presence_penalty : 0) - times * options_.frequency_penalty;
}

void Sampler::list_candidates(std::span<const float> logits) {
  candidates_.resize(logits.size());
  for (TokenId id = 0; id < std::ssize(logits); ++id) candidates_[id] = {logits[id], id};
  for (const TokenId id : seen_) candidates_[id].value = penalized(logits[id], id);
  for (const auto& [id, bias] : options_.biases) candidates_[id].value += bias;
}

// Asking about every token is slow, and the first draw is usually allowed. A second, independent
// draw among the allowed ones leaves each as likely as if the rest had been masked at once.
TokenId Sampler::sample(std::span<const float> logits, int64_t position,
                        const std::function<bool(TokenId)>& allows) {
  check_finite(logits, position);
  list_candidates(logits);
  TokenId chosen = choose(position);
  if (allows && !allows(chosen)) {
    list_candidates(logits);
    std::erase_if(candidates_, [&](const Candidate& candidate) { return !allows(candidate.id); });
    if (candidates_.empty()) throw Error("no token can continue the reply as the request demands");
    chosen = choose(~static_cast<uint64_t>(position));
  }
  ++times_in_reply_[chosen];
  note_seen(chosen);
  return chosen;
}

TokenId Sampler::choose(uint64_t stream) {
  const Candidate best = *std::ranges::min_element(candidates_, kLikelier);
  TokenId chosen = best.id;
  if (options_.temperature > 0) {
    if (options_.top_k > 0 && options_.top_k < std::ssize(candidates_)) {
      const auto end = candidates_.begin() + options_.top_k;
      std::partial_sort(candidates_.begin(), end, candidates_.end(), kLikelier);
      candidates_.erase(end, candidates_.end());
    }
    for (Candidate& candidate : candidates_) {
      candidate.value =
          std::exp(static_cast<float>((candidate.value - best.value) / options_.temperature));
    }
    keep_likely();
    chosen = draw(stream);
  }
  return chosen;
}

// Top-p and min-p. Each keeps a leading run of the sorted tokens, so their order does not matter.
void Sampler::keep_likely() {
  if (options_.top_p >= 1 && options_.min_p == 0) return;
  const double total = total_weight(candidates_);
  // Together, tokens below this weigh less than top-p leaves out, so they need no sorting.
  const double negligible = (1 - options_.top_p) * total / std::ssize(candidates_);
  const double floor = std::min(std::max(negligible, options_.min_p), 1.0);
  std::erase_if(candidates_, [&](const Candidate& candidate) { return candidate.value < floor; });
  if (options_.top_p >= 1) return;

  std::ranges::sort(candidates_, kLikelier);
  size_t kept = 1;
  for (double sum = candidates_[0].value;
       kept < candidates_.size() && sum < options_.top_p * total;) {
    sum += candidates_[kept++].value;
  }
  candidates_.resize(kept);
}

TokenId Sampler::draw(uint64_t stream) const {
  const double target = Random(options_.seed, stream).unit() * total_weight(candidates_);
  double sum = 0;
  for (const Candidate& candidate : candidates_) {
    sum += candidate.value;
    if (sum > target) return candidate.id;
  }
  return candidates_.front().id;
}

}  // namespace longskim
