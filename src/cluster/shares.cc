#include "cluster/shares.h"

#include <algorithm>
#include <numeric>

#include "cluster/messages.h"

namespace longskim::cluster {

std::vector<LayerShares> share_out(std::span<const ExpertPool> pools,
                                   std::span<const int64_t> rooms) {
  std::vector<int64_t> filled(rooms.size());
  std::vector<LayerShares> layers;
  for (const ExpertPool& pool : pools) {
    std::vector<int32_t>& starts = layers.emplace_back().starts;
    starts.resize(rooms.size() + 1);
    for (int32_t expert = 0; expert < pool.count; ++expert) {
      size_t emptiest = 0;
      double lowest = 2;
      for (size_t rank = 0; rank < rooms.size(); ++rank) {
        const int64_t bytes = filled[rank] + pool.bytes_each;
        if (bytes > rooms[rank] || 1.0 * bytes / rooms[rank] >= lowest) continue;
        emptiest = rank;
        lowest = 1.0 * bytes / rooms[rank];
      }
      filled[emptiest] += pool.bytes_each;
      ++starts[emptiest + 1];
    }
    std::partial_sum(starts.begin(), starts.end(), starts.begin());
  }
  return layers;
}

double expected_bytes(const LayerShares& shares, int64_t tokens, int64_t chosen, int64_t width) {
  const double pool = shares.starts.back();
  double words = 0;
  for (int rank = 1; rank + 1 < std::ssize(shares.starts); ++rank) {
    const double held = shares.held_by(rank);
    double missed = 1;  // the chance that a token chooses none of them
    for (int64_t i = 0; i < chosen; ++i) missed *= std::max(pool - held - i, 0.0) / (pool - i);
    const double choices = tokens * chosen * held / pool;
    words += kWordsIn<Order> + task_words<double>(tokens * (1 - missed), choices, width) +
             result_words<double>(choices, width);
  }
  return 4 * words;
}

}  // namespace longskim::cluster
