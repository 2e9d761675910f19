// Decides what lives on which GPU, and what stays in host memory. This is arithmetic only.
//
// Layers go to the GPUs in order, each with its state. Shared weights and state come first, and
// routed experts take what is left.
#pragma once

#include <optional>

#include "engine/router.h"
#include "engine/survey.h"

namespace longskim {

// Kernels, graphs and cuBLASLt take memory that no budget sees.
inline constexpr int64_t kDriverBytes = 768 << 20;

struct PlacementNeeds {
  std::vector<int64_t> weight_bytes;  // on a GPU, by id
  int64_t scratch;                    // on each GPU
  std::optional<int64_t> context;     // by default, the most that fits
  int64_t sequences;
  int64_t snapshots;  // sets of carries, beyond those of the sequences
};

struct Placement {
  struct Experts {
    ExpertUse use;
    int gpu;
    int32_t resident;  // the first so many are on the GPU

    bool all_resident() const { return resident == use.weights.gate.count; }
  };

  struct Gpu {
    std::set<int32_t> weights;      // by id, resident experts included
    int64_t stream_slot_bytes = 0;  // where some of its layers' experts are not resident
    int64_t bytes = 0;              // of everything
  };

  explicit Placement(const StateLayout& layout) : route(layout) {}

  Route route;
  std::vector<Gpu> gpus;  // the fewest that will do
  std::vector<Experts> experts;
  int64_t context = 0;
  int64_t host_expert_bytes = 0;
  int64_t host_log_bytes = 0;  // with every sequence at full length
};

// Throws BadInput, with the shortfall, if the shared weights and the state do not fit.
Placement place_on_gpus(const Model& model, const PlacementNeeds& needs,
                        std::span<const int64_t> gpu_bytes);

}  // namespace longskim
