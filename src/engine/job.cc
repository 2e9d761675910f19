#include "engine/job.h"

namespace longskim {

int64_t Job::before_tail(int64_t tail) const {
  if (tail == 0 || request.scores_prompt) return 0;
  const auto mark = std::ranges::find_if(
      marks, [](const auto& each) { return each.second != PrefixCache::Reason::kInterval; });
  const int64_t wanted = mark != marks.end() ? mark->first : std::ssize(tokens);
  return std::max<int64_t>(wanted - tail - position(), 0);
}

std::optional<Finish> Job::pass(std::span<const float> logits, int64_t at) try {
  check_finite(logits, at);
  if (request.sees_logits) request.sees_logits(at, logits);
  if (request.scores_prompt && at < reply->prompt_tokens && at > std::ssize(reply->scores)) {
    reply->scores.push_back(score_token(logits, tokens[at], request.top_scores.value_or(0)));
  }
  return {};
} catch (const Error& error) {
  reply->error = error.what();
  return Finish::kFailed;
}

std::optional<Finish> Job::add_token(std::span<const float> logits, int64_t at, int64_t context) {
  if (request.max_tokens == 0) return pass(logits, at).value_or(Finish::kMaxTokens);
  if (!sampler) sampler.emplace(request.sampling, std::ssize(logits), request.prompt);
  const auto stops = [&](TokenId id) { return std::ranges::count(request.stop_tokens, id) > 0; };
  TokenId token = 0;
  try {
    token = sampler->sample(logits, at, [this, &stops](TokenId id) {
      if (std::ssize(reply->tokens) < request.min_tokens && stops(id)) return false;
      return !request.constraint || request.constraint->allows(id);
    });
    if (stops(token)) return Finish::kStopToken;
    if (request.constraint) request.constraint->accept(token);
  } catch (const Error& error) {
    reply->error = error.what();
    return Finish::kFailed;
  }
  reply->tokens.push_back(token);
  if (request.top_scores) reply->scores.push_back(score_token(logits, token, *request.top_scores));
  if (std::ssize(reply->tokens) == request.max_tokens) return Finish::kMaxTokens;
  if (at == context) return Finish::kContextFull;
  return {};
}

}  // namespace longskim
