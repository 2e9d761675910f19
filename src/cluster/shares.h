// Which rank holds which routed experts, and what that puts on the network.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

namespace longskim::cluster {

// The routed experts of one layer.
struct ExpertPool {
  int32_t count;
  int64_t bytes_each;
};

// Rank r holds a layer's experts from starts[r] up to starts[r + 1].
struct LayerShares {
  int32_t held_by(int rank) const { return starts[rank + 1] - starts[rank]; }

  std::vector<int32_t> starts;
};

// Fills every rank's room, in bytes, to the same level, with a part of each layer, so that all work
// at once. What fits nowhere goes to rank 0.
std::vector<LayerShares> share_out(std::span<const ExpertPool> pools,
                                   std::span<const int64_t> rooms);

// What rank 0 sends and receives for a layer, on average, if every expert is as likely as any
// other.
double expected_bytes(const LayerShares& shares, int64_t tokens, int64_t chosen, int64_t width);

}  // namespace longskim::cluster
