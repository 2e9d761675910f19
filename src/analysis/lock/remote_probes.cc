#include "analysis/lock/remote_probes.h"

#include <nlohmann/json.hpp>

#include "analysis/json_fields.h"
#include "analysis/lock/probes.h"
#include "base/together.h"
#include "text/utf8_stream.h"

namespace longskim {
namespace {

constexpr size_t kRequestsAtOnce = 4;
constexpr size_t kSampleBytes = 96;

std::string reasoning_in(const Json& reply) {
  return reasoning_of(field_at(reply, "/choices/0/message"));
}

std::string spelling_of(const Json& scored) {
  const Json bytes = field_at(scored, "/bytes");
  if (!bytes.is_array()) return scored.at("token");
  const auto values = bytes.get<std::vector<uint8_t>>();
  return spell_token(std::string(values.begin(), values.end()));
}

// Empty unless every token is scored.
std::vector<ChoiceRecord> choices_in(const Json& reply, int likeliest) try {
  if (!reasoning_in(reply).empty() ||
      field_at(reply, "/usage/completion_tokens_details/reasoning_tokens") > 0) {
    return {};
  }
  std::vector<ChoiceRecord> choices;
  for (const Json& scored : field_at(reply, "/choices/0/logprobs/content")) {
    std::multimap<double, std::string, std::greater<>> order;
    for (const Json& other : scored.at("top_logprobs")) {
      // Some give -9999 for all but the token that greedy decoding took.
      const double logprob = other.at("logprob");
      if (logprob > -1000) order.emplace(logprob, spelling_of(other));
    }
    if (order.size() < 2) return {};
    ChoiceRecord& choice = choices.emplace_back(ChoiceRecord{spelling_of(scored)});
    for (const auto& [logprob, token] : order) {
      if (std::ssize(choice.likeliest) < likeliest) choice.likeliest.emplace(token, logprob);
    }
  }
  return choices;
} catch (const Json::exception&) {
  return {};
}

}  // namespace

std::optional<std::vector<Probe>> ask_greedily(const Endpoint& endpoint, const Lock& lock,
                                               int likeliest) try {
  const Json fields = {{"temperature", 0}, {"logprobs", true}, {"top_logprobs", kCheckedLikeliest}};
  ProgressBar progress("Probing", ProgressBar::Unit::kRequests, std::ssize(lock.probes));
  std::vector<Probe> probes;
  bool any_scored = false;
  for (const Probe& asked : lock.probes) {
    const Json reply = endpoint.chat(asked.prompt, lock.max_tokens, fields, {});
    probes.push_back({.prompt = asked.prompt, .reply = choices_in(reply, likeliest)});
    const bool is_silent =
        reasoning_in(reply).empty() && text_in(reply, "/choices/0/message/content").empty();
    if (probes.back().reply.empty() && !is_silent) return std::nullopt;
    any_scored |= !probes.back().reply.empty();
    progress.update(std::ssize(probes));
  }
  return any_scored ? std::optional(probes) : std::nullopt;
} catch (const RefusedRequest&) {
  return std::nullopt;
}

std::vector<Probe> ask_for_samples(const Endpoint& endpoint, const Lock& lock, size_t samples) {
  std::vector<Probe> probes;
  probes.reserve(lock.probes.size());
  for (const Probe& asked : lock.probes)
    probes.push_back({.prompt = asked.prompt, .samples = std::vector<std::string>(samples)});
  const size_t count = probes.size() * samples;
  SharedProgress progress(true, "Sampling", ProgressBar::Unit::kRequests, count, 0);
  run_together(count, kRequestsAtOnce, [&](size_t i, const std::stop_token& stop) {
    Probe& probe = probes[i % probes.size()];
    const Json reply = endpoint.chat(probe.prompt, lock.max_tokens, Json::object(), stop);
    const std::string text = reasoning_in(reply) + text_in(reply, "/choices/0/message/content");
    probe.samples[i / probes.size()] = Utf8Stream().push(text.substr(0, kSampleBytes));
    progress.advance(1);
  });
  return probes;
}

}  // namespace longskim
