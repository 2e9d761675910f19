// A permutation test. A reply is a set of features, and the statistic says how unevenly they fall
// between then and now. If the model is the same, any other split of each probe's replies into
// halves is as likely as the real one, whatever the model.
#include "analysis/lock/sample_comparison.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <set>
#include <span>
#include <tuple>

#include "analysis/lock/reply_comparison.h"
#include "base/interrupt.h"
#include "base/random.h"

namespace longskim {
namespace {

// Each kind is judged apart, so that the noise of one does not drown another. The first two are
// what a model says to a probe, and the others its habits over all of them.
enum FeatureKind { kStart, kPairInProbe, kByteAnywhere, kPairAnywhere, kFeatureKinds };

struct Feature {
  FeatureKind kind;
  size_t probe;  // 0 for the kinds that span them
  std::string bytes;

  bool operator<(const Feature& other) const {
    return std::tie(kind, probe, bytes) < std::tie(other.kind, other.probe, other.bytes);
  }
};

std::set<Feature> features_of(size_t probe, const std::string& reply) {
  std::set<Feature> features;
  for (const size_t length : {1, 2, 4, 8, 16, 32})
    features.insert({kStart, probe, reply.substr(0, length)});
  for (size_t i = 0; i < reply.size(); ++i) {
    features.insert({{kPairInProbe, probe, reply.substr(i, 2)},
                     {kByteAnywhere, 0, reply.substr(i, 1)},
                     {kPairAnywhere, 0, reply.substr(i, 2)}});
  }
  return features;
}

// The replies from both times. The first half of each probe's stands for the pinned ones.
class PooledReplies {
 public:
  PooledReplies(std::span<const Probe> pinned, std::span<const Probe> now)
      : each_(2 * pinned[0].samples.size()) {
    std::map<Feature, std::vector<size_t>> holders;
    for (size_t probe = 0; probe < pinned.size(); ++probe) {
      for (const Probe* time : {&pinned[probe], &now[probe]}) {
        for (const std::string& reply : time->samples) {
          for (const Feature& feature : features_of(probe, reply))
            holders[feature].push_back(replies_.size());
          replies_.emplace_back();
        }
      }
    }
    for (const auto& [feature, replies] : holders) {
      const size_t most = feature.kind < kByteAnywhere ? each_ : replies_.size();
      if (replies.size() == 1 || replies.size() == most) continue;  // every split is alike
      for (const size_t reply : replies) replies_[reply].push_back(totals_.size());
      const double count = replies.size();
      totals_.push_back({feature.kind, count, count * (1 - count / most)});
    }
  }

  // Of the most uneven kind: its chi-square, in standard deviations above what chance gives.
  double unevenness() const {
    std::vector<int> counts(totals_.size());
    for (size_t reply = 0; reply < replies_.size(); ++reply) {
      if (reply % each_ >= each_ / 2) continue;
      for (const size_t feature : replies_[reply]) ++counts[feature];
    }
    std::array<double, kFeatureKinds> sums{}, features{};
    for (size_t i = 0; i < counts.size(); ++i) {
      const double excess = 2 * counts[i] - totals_[i].count;
      sums[totals_[i].kind] += excess * excess / totals_[i].variance - 1;
      ++features[totals_[i].kind];
    }
    double most = -INFINITY;
    for (int kind = 0; kind < kFeatureKinds; ++kind) {
      if (features[kind] > 0) most = std::max(most, sums[kind] / std::sqrt(2 * features[kind]));
    }
    return most;
  }

  void shuffle(Random& random) {
    for (size_t i = 0; i < replies_.size(); ++i)
      std::swap(replies_[i], replies_[i - random.below(i % each_ + 1)]);
  }

 private:
  struct Total {
    FeatureKind kind;
    double count, variance;
  };

  const size_t each_;                         // replies to a probe
  std::vector<std::vector<size_t>> replies_;  // their features
  std::vector<Total> totals_;                 // by feature
};

size_t most_changed_probe(std::span<const Probe> pinned, std::span<const Probe> now) {
  std::vector<double> each(pinned.size());
  for (size_t i = 0; i < each.size(); ++i)
    each[i] = PooledReplies(pinned.subspan(i, 1), now.subspan(i, 1)).unevenness();
  return std::ranges::max_element(each) - each.begin();
}

}  // namespace

void compare_samples(const std::vector<Probe>& pinned, const std::vector<Probe>& now,
                     double false_alarm_rate, Findings& findings) {
  // The real split is an alarm if it ranks within the first kAlarmRank of all that are tried.
  constexpr int64_t kAlarmRank = 5;
  PooledReplies replies(pinned, now);
  const double real = replies.unevenness();
  Random random(0);
  int64_t rank = 1;
  for (int64_t tried = 1; tried < kAlarmRank / false_alarm_rate && rank <= kAlarmRank; ++tried) {
    throw_if_interrupted();
    replies.shuffle(random);
    rank += replies.unevenness() >= real - 1e-9;
  }
  const std::string terms = fmt::format("{} samples of each probe, at a false-alarm rate of {}",
                                        pinned[0].samples.size(), false_alarm_rate);
  if (rank > kAlarmRank) {
    findings.remarks.push_back("the replies differ no more than chance explains: " + terms);
    return;
  }
  findings.changes.push_back(fmt::format("sampled replies differ, most in {}: {}",
                                         name_of_probe(pinned, most_changed_probe(pinned, now)),
                                         terms));
}

}  // namespace longskim
