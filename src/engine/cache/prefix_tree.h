// The snapshots that are in memory. Those on one path share its pages.
#pragma once

#include <limits>
#include <map>
#include <set>

#include "engine/cache/prefix_names.h"
#include "state/sequence.h"

namespace longskim {

class PrefixTree {
 public:
  struct Page {
    std::string name;
    std::vector<TokenId> tokens;
    std::shared_ptr<StateBlock> block;
  };

  struct Entry {
    int64_t position = 0;
    std::vector<std::shared_ptr<const Page>> pages;
    std::shared_ptr<StateBlock> carries;
    std::shared_ptr<const Buffer> logits;
    int64_t whole_from = 0;
    Entry* previous = nullptr;  // the nearest on the way here
    int64_t last_used = 0;      // by the tree's clock
    int64_t latest_of = 0;      // the request that it ended, until a later one goes on from there
  };

  struct Match {
    Snapshot start;      // the deepest that serves the prompt
    int64_t shared = 0;  // tokens that it has in common with any path
    std::vector<std::shared_ptr<StateBlock>> whole_pages;  // of those
    int64_t evicted = 0;                                   // the deepest snapshot that it once had
    int64_t too_near = 0;  // the deepest partial one that the prompt is too short to make whole
  };

  explicit PrefixTree(const StateLayout& layout) : layout_(layout) {}

  // A start at the prompt's very end has logits.
  Match match(const PrefixNames& prompt);

  // `request` is 0 for a snapshot along the way, and otherwise numbers the request that it ends.
  std::shared_ptr<const Entry> insert(const PrefixNames& tokens, Snapshot snapshot,
                                      int64_t request);

  // Prefill saved for each byte, which is what eviction goes by.
  double worth_of_new(int64_t saved_tokens) const;

  // Drops the least worthwhile snapshot, if it is worth less than that.
  bool evict(double below = std::numeric_limits<double>::infinity());

  // Time passes as tokens are computed.
  void tick(int64_t tokens) { clock_ += tokens; }

 private:
  static constexpr size_t kMostRemembered = 4096;  // evictions, to explain later misses by

  double worth(const Entry& entry) const;

  const StateLayout& layout_;
  std::map<std::string, std::shared_ptr<const Page>> pages_;  // all three by name
  std::map<std::string, std::shared_ptr<Entry>> entries_;
  std::set<std::string> evicted_;
  int64_t clock_ = 0;
};

}  // namespace longskim
