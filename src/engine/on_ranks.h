// A model whose routed experts are shared out among the ranks of an MPI job.
#pragma once

#include <filesystem>
#include <functional>

#include "cluster/exchange.h"
#include "engine/installation.h"

namespace longskim {

// Rank 0's side. Throws BadInput if a rank cannot load the model, or has other weights or kernels.
std::unique_ptr<Installation> install_on_ranks(const InstallOrder& order);

// Lets the other ranks go. Rank 0 must call it once, however its command ends.
void dismiss_ranks(cluster::Ranks& ranks);

// What a rank takes from its own command line. Of the options, the memory, threads and kernels.
struct RankSettings {
  std::filesystem::path folder;
  EngineOptions options;
};

// The side of any other rank, until it is dismissed. `settings` is called whenever rank 0 loads a
// model. What fails here is reported by rank 0.
void run_experts_for(cluster::Ranks& ranks, const std::function<RankSettings()>& settings);

std::vector<cluster::ExpertLayer> expert_layers(const Model& model);

// How the experts would be shared out, given the bytes that each rank has for them. `stored` is by
// Weight::id.
std::vector<cluster::LayerShares> share_experts(std::span<const cluster::ExpertLayer> layers,
                                                std::span<const StoredMatrix> stored,
                                                std::span<const int64_t> rooms);

}  // namespace longskim
