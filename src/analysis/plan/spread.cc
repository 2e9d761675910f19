#include "analysis/plan/spread.h"

#include <algorithm>
#include <cmath>

#include "base/random.h"
#include "engine/on_ranks.h"

namespace longskim {
namespace {

constexpr int kRoutingDraws = 64;
constexpr int kTripsPerLayer = 3;  // an order, a task and a result, each one way

// Of `read` experts drawn at random, on average.
double part_on_busiest(const cluster::LayerShares& shares, int64_t read, Random& random) {
  std::vector<int> rank_of_expert;
  for (int rank = 0; rank + 1 < std::ssize(shares.starts); ++rank)
    rank_of_expert.insert(rank_of_expert.end(), shares.held_by(rank), rank);
  double most = 0;
  for (int draw = 0; draw < kRoutingDraws; ++draw) {
    std::vector<int> loads(shares.starts.size());
    for (int64_t i = 0; i < read; ++i) {
      std::swap(rank_of_expert[i], rank_of_expert[i + random.below(shares.starts.back() - i)]);
      ++loads[rank_of_expert[i]];
    }
    most += std::ranges::max(loads);
  }
  return most / kRoutingDraws / read;
}

}  // namespace

Spread::Spread(const Model& model, std::span<const cluster::LayerShares> shares, int64_t tokens,
               const MachineProfile& machine) {
  if (shares.empty()) return;
  Random random(0);
  for (size_t i = 0; const cluster::ExpertLayer& layer : expert_layers(model)) {
    const cluster::LayerShares& own = shares[i++];
    if (layer.weights.gate.first.id >= model.tensors().first_draft_entry) continue;
    const double pool = layer.weights.gate.count;
    const double read = pool * (1 - std::pow(1 - layer.chosen / pool, tokens));
    const double part = part_on_busiest(own, std::llround(read), random);
    for (const WeightBank& bank : layer.weights.banks()) part_of_bank_[bank.first.id] = part;
    exchanged_bytes += cluster::expected_bytes(own, tokens, layer.chosen, layer.width());
    exchange_seconds += kTripsPerLayer * machine.network_latency_s;
  }
  // All of it passes through rank 0's link, in one direction at a time.
  if (machine.network_bits_per_s > 0)
    exchange_seconds += 8 * exchanged_bytes / machine.network_bits_per_s;
}

double Spread::busiest_part(const Op& op) const {
  const auto* product = std::get_if<ops::ExpertMatmul>(&op);
  const auto found = part_of_bank_.find(product ? product->weights.first.id : -1);
  return found == part_of_bank_.end() ? 1 : found->second;
}

}  // namespace longskim
