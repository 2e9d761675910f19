// State that has been computed, in memory and on disk, for later requests that start the same way.
#pragma once

#include "engine/cache/disk_store.h"
#include "engine/request.h"

namespace longskim {

class PrefixCache {
 public:
  PrefixCache(Engine& engine, const DiskOptions& options)
      : engine_(engine), tree_(engine.model().state()), disk_(engine, options) {}

  struct Found {
    Snapshot start;
    int64_t shared = 0;  // tokens in common with an earlier request, reusable or not
    CacheOutcome outcome;
  };

  Found find(std::string_view salt, std::span<const TokenId> prompt);

  enum class Reason {
    kInterval,  // along a long prompt or reply
    kBranch,    // where two requests parted
    kEnd,       // of a prompt or a reply
  };

  // `tokens` are all those up to the snapshot, and `logits`, which may be empty, follow them.
  // Nothing is kept if the room could only be had from snapshots that are worth more.
  void keep(std::string_view salt, const Sequence& sequence, std::span<const TokenId> tokens,
            std::span<const float> logits, Reason reason, int64_t request);

  // Evicts until `allocate` succeeds. Throws OutOfMemory if nothing is left to evict.
  void with_room(const std::function<void()>& allocate,
                 double worth = std::numeric_limits<double>::infinity());

  void tick(int64_t tokens) { tree_.tick(tokens); }
  DiskStore& disk() { return disk_; }

  // Tokens between snapshots of kInterval.
  static constexpr int64_t kInterval = 4096;

 private:
  // Carries can be hundreds of megabytes, so fewer go to disk.
  static constexpr int64_t kIntervalOnDisk = 8 * kInterval;

  Engine& engine_;
  PrefixTree tree_;
  DiskStore disk_;
};

}  // namespace longskim
