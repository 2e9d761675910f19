// Two replies can be compared up to the first token at which they part, that one included. Rounding
// moves log-probabilities a little everywhere, and more where it tips a router or an indexer, so a
// probe is judged by its median position.
#include "analysis/lock/reply_comparison.h"

#include <fmt/format.h>
#include <nlohmann/json.hpp>

#include <algorithm>
#include <cmath>

#include "base/json.h"

namespace longskim {
namespace {

// All in nats.
constexpr double kExactTolerance = 0.02;
constexpr double kLooseTolerance = 0.2;
constexpr double kBeyondAnyRounding = 2;
constexpr double kLockResolution = 1e-4;

// The mean over the pinned tokens. One that is no longer listed has fallen at least below the last.
double shift_between(const ChoiceRecord& pinned, const ChoiceRecord& now) {
  double last = 0;
  for (const auto& entry : now.likeliest) last = std::min(last, entry.second);
  double sum = 0;
  for (const auto& [token, was] : pinned.likeliest) {
    const auto is = now.likeliest.find(token);
    sum += is == now.likeliest.end() ? std::max(was - last, 0.0) : std::fabs(was - is->second);
  }
  return sum / pinned.likeliest.size();
}

std::vector<double> shifts_between(const std::vector<ChoiceRecord>& pinned,
                                   const std::vector<ChoiceRecord>& now) {
  std::vector<double> shifts;
  for (size_t i = 0; i < std::min(pinned.size(), now.size()); ++i) {
    shifts.push_back(shift_between(pinned[i], now[i]));
    // Ids with no text all look alike, so replies may part at one unseen.
    if (pinned[i].token != now[i].token || now[i].token.empty()) return shifts;
  }
  if (pinned.size() == now.size()) return shifts;
  // One has ended. In the other, an ending had at most what its next token left over.
  const ChoiceRecord& next = (pinned.size() > now.size() ? pinned : now)[shifts.size()];
  const auto own = next.likeliest.find(next.token);
  const double chance = own == next.likeliest.end() ? 0 : std::min(std::exp(own->second), 0.9999);
  shifts.push_back(chance > 0.5 ? std::log(chance / (1 - chance)) / 2 : 0);
  return shifts;
}

std::string token_at(const std::vector<ChoiceRecord>& reply, size_t index) {
  return index < reply.size() ? excerpt(reply[index].token) : "the end";
}

}  // namespace

std::string name_of_probe(const std::vector<Probe>& probes, size_t index) {
  const std::string prompt = excerpt(probes[index].prompt);
  return fmt::format("probe {} ({:.40}{})", index + 1, prompt, prompt.size() > 40 ? "...\"" : "");
}

void compare_replies(const std::vector<Probe>& pinned, const std::vector<Probe>& now,
                     bool both_exact, Findings& findings) {
  const double tolerance = both_exact ? kExactTolerance : kLooseTolerance;
  double largest_rounding = 0;
  for (size_t i = 0; i < pinned.size(); ++i) {
    const std::string name = name_of_probe(pinned, i);
    const Probe& was = pinned[i];
    const Probe& is = now[i];
    if (!was.prompt_ids_hash.empty() && !is.prompt_ids_hash.empty() &&
        was.prompt_ids_hash != is.prompt_ids_hash) {
      findings.changes.push_back(name + ": its prompt has other token ids");
      continue;
    }
    const std::vector<double> shifts = shifts_between(was.reply, is.reply);
    if (shifts.empty()) continue;
    const auto is_large = [&](double shift) { return shift > tolerance; };
    const double largest = std::ranges::max(shifts);
    const size_t last = shifts.size() - 1;
    if (2 * std::ranges::count_if(shifts, is_large) > std::ssize(shifts) ||
        largest > kBeyondAnyRounding) {
      const size_t at = std::ranges::find_if(shifts, is_large) - shifts.begin();
      const std::string before = token_at(was.reply, at), after = token_at(is.reply, at);
      findings.changes.push_back(fmt::format(
          "{}: at token {}, which was {} and {}, log-probabilities moved by {:.2f}", name, at + 1,
          before, before == after ? "still is" : "is " + after, shifts[at]));
      continue;
    }
    largest_rounding = std::max(largest_rounding, largest);
    if (token_at(was.reply, last) != token_at(is.reply, last)) {
      findings.remarks.push_back(fmt::format("{}: token {} was {} and is {}, a near tie", name,
                                             last + 1, token_at(was.reply, last),
                                             token_at(is.reply, last)));
    }
  }
  if (largest_rounding > kLockResolution && findings.changes.empty()) {
    findings.remarks.push_back(
        fmt::format("log-probabilities moved by up to {:.4f}, as rounding does", largest_rounding));
  }
}

}  // namespace longskim
