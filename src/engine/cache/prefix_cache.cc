#include "engine/cache/prefix_cache.h"

namespace longskim {

PrefixCache::Found PrefixCache::find(std::string_view salt, std::span<const TokenId> prompt) {
  const PrefixNames names(salt, prompt, engine_.model().state().page_tokens());
  PrefixTree::Match match = tree_.match(names);
  Found found;
  try {
    if (auto stored =
            disk_.load(names, match, [&](const auto& allocate) { with_room(allocate); })) {
      found.outcome.tokens_from_disk = stored->position - match.start.position;
      disk_.save(tree_.insert(names, *stored, 0));  // which marks its files as used
      match.start = std::move(*stored);
    }
  } catch (const OutOfMemory&) {
    found.outcome.miss = "there was no memory to load stored state into";
  }
  const int64_t position = match.start.position;
  found.start = std::move(match.start);
  found.shared = std::max(match.shared, position);

  std::string& miss = found.outcome.miss;
  if (!miss.empty() || position == names.size()) return found;
  if (match.evicted > position) {
    miss = fmt::format("the state at token {} was evicted", match.evicted);
  } else if (match.too_near > position) {
    miss = fmt::format("the state at token {} needs more tokens to follow it", match.too_near);
  } else if (const std::string excuse = disk_.excuse(); position == 0 && !excuse.empty()) {
    miss = excuse;
  } else if (found.shared == 0) {
    miss = "no earlier request starts like this one";
  } else if (position == found.shared) {
    miss = fmt::format("the new part of the prompt starts at token {}", position);
  } else {
    miss = fmt::format(
        "the prompt leaves earlier requests at token {}, and the last snapshot was at {}",
        found.shared, position);
  }
  return found;
}

void PrefixCache::keep(std::string_view salt, const Sequence& sequence,
                       std::span<const TokenId> tokens, std::span<const float> logits,
                       Reason reason, int64_t request) {
  const int64_t position = std::ssize(tokens);
  if (position == 0) return;
  const bool is_interval = reason == Reason::kInterval;
  Snapshot snapshot;
  try {
    with_room(
        [&] {
          snapshot = sequence.snapshot(position);
          if (logits.empty() || snapshot.is_partial()) return;
          snapshot.logits =
              std::make_shared<Buffer>(engine_.budget(), logits.size_bytes(), "logits");
          std::ranges::copy(logits, snapshot.logits->data<float>());
        },
        tree_.worth_of_new(is_interval ? kInterval : 2 * position));
  } catch (const OutOfMemory&) {
    return;
  }
  const PrefixNames names(salt, tokens, engine_.model().state().page_tokens());
  const auto entry = tree_.insert(names, std::move(snapshot), reason == Reason::kEnd ? request : 0);
  if (!is_interval || position % kIntervalOnDisk < kInterval) disk_.save(entry);
}

void PrefixCache::with_room(const std::function<void()>& allocate, double worth) {
  for (;;) {
    try {
      return allocate();
    } catch (const OutOfMemory&) {
      disk_.flush();
      if (!tree_.evict(worth)) throw;
    }
  }
}

}  // namespace longskim
