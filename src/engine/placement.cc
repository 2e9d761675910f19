#include "engine/placement.h"

#include <algorithm>
#include <numeric>

#include "base/units.h"
#include "engine/bisection.h"
#include "kernels/gpu/expert_stream.h"

namespace longskim {
namespace {

// Large enough that a copy runs at the speed of the bus, and a product fills the GPU.
constexpr int64_t kMostSlotBytes = 256 << 20;

int64_t aligned(int64_t bytes) { return round_up(bytes, gpu::kAlignment); }

class Placer {
 public:
  Placer(const Model& model, const PlacementNeeds& needs)
      : model_(model), needs_(needs), survey_(model), whole_(model.state()) {}

  // With nothing but the weights that must be there.
  Placement share_out(std::span<const int64_t> gpu_bytes, bool logs_on_host) const {
    Placement placement(model_.state());
    const std::vector<int>& gpu_of_layer = placement.route.gpu_of_layer = cut_layers(gpu_bytes);
    placement.gpus.resize(gpu_of_layer.back() + 1);
    std::map<int64_t, Place> logs, carries;
    for (size_t layer = 0; layer < gpu_of_layer.size(); ++layer) {
      const LayerUse& use = survey_.layers[layer];
      const int gpu = gpu_of_layer[layer];
      placement.gpus[gpu].weights.insert(use.weights.begin(), use.weights.end());
      for (const ExpertUse& experts : use.experts) placement.experts.push_back({experts, gpu, 0});
      for (const int64_t carry : use.carries) carries[carry] = {gpu};
      for (const int64_t log : use.logs) {
        logs[log] = {gpu, logs_on_host && !survey_.scanned_logs.contains(log)};
      }
    }
    placement.route.state = StateDivision(model_.state(), logs, carries);
    for (int gpu = 0; gpu < std::ssize(placement.gpus); ++gpu) {
      placement.gpus[gpu].bytes = needs_.scratch + bytes_of(placement.gpus[gpu].weights);
      placement.gpus[gpu].stream_slot_bytes = slot_bytes(placement, gpu, gpu_bytes[gpu]);
    }
    return placement;
  }

  // On the GPU that is worst off, before any expert is resident. Negative if all fits.
  int64_t shortfall(const Placement& placement, std::span<const int64_t> gpu_bytes,
                    int64_t context) const {
    int64_t most = INT64_MIN;
    for (int gpu = 0; gpu < std::ssize(placement.gpus); ++gpu) {
      const Placement::Gpu& share = placement.gpus[gpu];
      const int64_t experts = std::min(stream_bytes(share), all_expert_bytes(placement, gpu));
      most = std::max(
          most, share.bytes + experts + state_bytes(placement, gpu, context) - gpu_bytes[gpu]);
    }
    return most;
  }

  int64_t longest_context(const Placement& placement, std::span<const int64_t> gpu_bytes) const {
    const int64_t page = model_.state().page_tokens();
    const int64_t limit = model_.context_limit();
    const auto fits = [&](int64_t count) {
      return shortfall(placement, gpu_bytes, count * page) <= 0;
    };
    return std::min(page * largest_passing(ceil_div(limit, page), fits), limit);
  }

  void fill(Placement& placement, std::span<const int64_t> gpu_bytes, int64_t context) const {
    placement.context = context;
    for (int gpu = 0; gpu < std::ssize(placement.gpus); ++gpu) {
      Placement::Gpu& share = placement.gpus[gpu];
      share.bytes += state_bytes(placement, gpu, context);
      if (share.bytes + all_expert_bytes(placement, gpu) <= gpu_bytes[gpu]) {
        share.stream_slot_bytes = 0;
      }
      share.bytes += stream_bytes(share);
    }
    // Whole layers first, since a layer with none on the host never waits for it.
    for (Placement::Experts& experts : placement.experts) {
      Placement::Gpu& share = placement.gpus[experts.gpu];
      const ExpertWeights& weights = experts.use.weights;
      const int64_t each = bytes_of_one(weights);
      experts.resident = static_cast<int32_t>(
          std::min<int64_t>((gpu_bytes[experts.gpu] - share.bytes) / each, weights.gate.count));
      share.bytes += experts.resident * each;
      placement.host_expert_bytes += (weights.gate.count - experts.resident) * each;
      for (const WeightBank& bank : weights.banks()) {
        for (int32_t i = 0; i < experts.resident; ++i) share.weights.insert(bank.first.id + i);
      }
    }
    for (const StateDivision::Part& part : placement.route.state.parts()) {
      if (part.place.pinned) placement.host_log_bytes += pages(context) * part.page_bytes;
    }
  }

 private:
  int64_t bytes_of(const std::set<int32_t>& weights) const {
    int64_t bytes = 0;
    for (const int32_t id : weights) bytes += needs_.weight_bytes[id];
    return bytes;
  }

  int64_t bytes_of_one(const ExpertWeights& weights) const {
    return bytes_of({weights.gate.first.id, weights.up.first.id, weights.down.first.id});
  }

  int64_t all_expert_bytes(const Placement& placement, int gpu) const {
    int64_t bytes = 0;
    for (const Placement::Experts& experts : placement.experts) {
      const ExpertWeights& weights = experts.use.weights;
      if (experts.gpu == gpu) bytes += weights.gate.count * bytes_of_one(weights);
    }
    return bytes;
  }

  int64_t slot_bytes(const Placement& placement, int gpu, int64_t capacity) const {
    int64_t bytes = 0;
    for (const Placement::Experts& experts : placement.experts) {
      if (experts.gpu != gpu) continue;
      for (const WeightBank& bank : experts.use.weights.banks()) {
        const int64_t one = needs_.weight_bytes[bank.first.id];
        const int64_t fit = std::min(kMostSlotBytes, capacity / 32) / one;
        bytes = std::max(bytes, one * std::clamp<int64_t>(fit, 1, bank.count));
      }
    }
    return bytes;
  }

  static int64_t stream_bytes(const Placement::Gpu& share) {
    return gpu::ExpertStream::kSlots * share.stream_slot_bytes;
  }

  int64_t pages(int64_t context) const {
    return needs_.sequences * model_.state().pages_for(context);
  }

  int64_t state_bytes(const Placement& placement, int gpu, int64_t context) const {
    int64_t bytes = 0;
    for (const StateDivision::Part& part : placement.route.state.parts()) {
      if (part.place.gpu != gpu) continue;
      bytes += needs_.sequences * aligned(model_.state().pages_for(context) * sizeof(Address));
      bytes += (needs_.sequences + needs_.snapshots) * aligned(part.carry_bytes);
      if (!part.place.pinned) bytes += pages(context) * aligned(part.page_bytes);
    }
    return bytes;
  }

  // In proportion to the GPUs' memory, but never between two layers that share state.
  std::vector<int> cut_layers(std::span<const int64_t> gpu_bytes) const {
    std::vector<double> sizes;
    std::map<int64_t, size_t> last_reader, last_carrier;
    for (const LayerUse& use : survey_.layers) {
      int64_t bytes = bytes_of(use.weights);
      for (const ExpertUse& experts : use.experts) {
        bytes += experts.weights.gate.count * bytes_of_one(experts.weights);
      }
      for (const int64_t log : use.logs) {
        if (!last_reader.contains(log) && needs_.context) {
          bytes += pages(*needs_.context) * whole_.logs().at(log).bytes;
        }
        last_reader[log] = sizes.size();
      }
      for (const int64_t carry : use.carries) last_carrier[carry] = sizes.size();
      sizes.push_back(bytes);
    }
    const double load = std::reduce(sizes.begin(), sizes.end()) /
                        std::reduce(gpu_bytes.begin(), gpu_bytes.end(), 0.0);
    std::vector<int> gpu_of_layer;
    int gpu = 0;
    size_t bound_through = 0;
    double room = load * gpu_bytes[0];
    for (size_t layer = 0; layer < sizes.size(); ++layer) {
      if (layer > bound_through && sizes[layer] / 2 > room && gpu + 1 < std::ssize(gpu_bytes)) {
        room += load * gpu_bytes[++gpu];
      }
      room -= sizes[layer];
      gpu_of_layer.push_back(gpu);
      for (const int64_t log : survey_.layers[layer].logs) {
        bound_through = std::max(bound_through, last_reader.at(log));
      }
      for (const int64_t carry : survey_.layers[layer].carries) {
        bound_through = std::max(bound_through, last_carrier.at(carry));
      }
    }
    return gpu_of_layer;
  }

  const Model& model_;
  const PlacementNeeds& needs_;
  const Survey survey_;
  const StateDivision whole_;
};

}  // namespace

Placement place_on_gpus(const Model& model, const PlacementNeeds& needs,
                        std::span<const int64_t> gpu_bytes) {
  const Placer placer(model, needs);
  const int64_t wanted = needs.context.value_or(model.context_limit());
  for (size_t count = 1; count <= gpu_bytes.size(); ++count) {
    Placement placement = placer.share_out(gpu_bytes.first(count), /*logs_on_host=*/false);
    const int64_t context = needs.context.value_or(placer.longest_context(placement, gpu_bytes));
    if (context == 0 || placer.shortfall(placement, gpu_bytes, context) > 0) continue;
    placer.fill(placement, gpu_bytes, context);
    const bool whole = context == wanted && placement.host_expert_bytes == 0;
    if (whole || count == gpu_bytes.size()) return placement;
  }

  // Gathering across the bus is slow, so it is done only for a context that was asked for.
  Placement placement = placer.share_out(gpu_bytes, needs.context.has_value());
  const int64_t context = needs.context.value_or(1);
  if (const int64_t short_by = placer.shortfall(placement, gpu_bytes, context); short_by > 0) {
    const int64_t most = placer.longest_context(placement, gpu_bytes);
    throw BadInput(
        "the shared weights, scratch and state need {} more of a GPU's memory. Raise --gpu-memory "
        "if there is more, lower --chunk, or use {}.",
        format_bytes(short_by),
        most > 0 ? fmt::format("--context {} or less", most) : "--device cpu");
  }
  placer.fill(placement, gpu_bytes, context);
  return placement;
}

}  // namespace longskim
