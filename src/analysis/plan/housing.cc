#include "analysis/plan/housing.h"

#include <algorithm>

#include "base/units.h"
#include "engine/bisection.h"
#include "engine/cpu_plan.h"
#include "engine/on_ranks.h"
#include "engine/placement.h"
#include "kernels/gpu/conveyor.h"

namespace longskim {
namespace {

constexpr int64_t kMostPlannedSequences = 4096;

class Houser {
 public:
  Houser(const Model& model, std::span<const StoredMatrix> stored, const EngineOptions& options,
         const MachineProfile& machine)
      : model_(model),
        stored_(stored),
        options_(options),
        machine_(machine),
        cpu_(make_backend(options.kernels, options.precision, *options.threads, unlimited_)),
        state_(divide_state_on_cpu(model, options)) {
    scratch_ = plan_scratch(model, *cpu_, options.step, std::ssize(state_.parts()));
    for (size_t id = 0; id < stored.size(); ++id) {
      const TensorEntry& entry = model.tensors().entries[id];
      bytes_on_gpu_.push_back(gpu::placed_bytes(stored[id], entry.use));
      (entry.stays_on_host ? tables_ : weights_) += resident_bytes(stored[id], entry.use);
    }
    for (const LayerUse& layer : Survey(model).layers) {
      for (const ExpertUse& use : layer.experts) {
        for (const WeightBank& bank : use.weights.banks())
          experts_ += bank.count * stored_bytes(stored[bank.first.id]);
      }
    }
  }

  Housing house() {
    const int64_t context = *options_.context;
    const int64_t sequences = options_.sequences;
    out_.weights = weights_;
    out_.scratch = scratch_.total();
    out_.state = state_in_memory(state_, context, sequences);
    out_.chunk = options_.step.rows;
    out_.program = program_bytes(model_);
    out_.budget = *options_.memory;

    const bool has_gpus = options_.device != DeviceChoice::kCpu && !machine_.gpu_memory.empty();
    if (machine_.machines > 1 && experts_ > 0) {
      if (has_gpus) out_.remarks.emplace_back("Planned for the CPU, since ranks use no GPU.");
      fill_machines();
    } else {
      if (has_gpus && options_.in_int8) {
        out_.remarks.emplace_back("Planned for the CPU, since --quantize int8 uses no GPU.");
      } else if (has_gpus) {
        fill_gpus();
      }
      if (!out_.uses_gpus) fill_one_cpu();
    }
    add_home("disk", "n-gram tables, a few rows of which a token reads", tables_);
    if (state_.parts().size() > 1) {
      add_home("disk", "latents",
               sequences * model_.state().pages_for(context) * state_.parts()[1].page_bytes);
    }
    if (!out_.starts()) {
      out_.remarks.push_back(
          "This would not start. Weights stream only on the CPU of one machine, and need room for "
          "the state, the scratch and a small cache." +
          std::string(out_.uses_gpus ? " Try --device cpu." : ""));
    }
    if (out_.shared_on_disk + out_.experts_on_disk > 0 && machine_.disk_bytes_per_s == 0) {
      out_.ignores_disk = true;
      out_.remarks.emplace_back(
          "Speeds are those with enough RAM. To count the disk, give disk_bytes_per_s in a "
          "--machine file.");
    }

    const int64_t page = model_.state().page_tokens();
    out_.longest_context = std::min(
        model_.context_limit(),
        page * largest_passing(ceil_div(model_.context_limit(), page),
                               [&](int64_t pages) { return fits(pages * page, sequences); }));
    out_.most_sequences =
        largest_passing(kMostPlannedSequences, [&](int64_t count) { return fits(context, count); });
    return out_;
  }

 private:
  // The CPU's scratch stands in for a GPU's.
  Placement place(int64_t context, int64_t sequences) const {
    std::vector<int64_t> capacities;
    for (const int64_t bytes : machine_.gpu_memory) {
      const int64_t free = std::max<int64_t>(bytes - kDriverBytes, 1);
      capacities.push_back(std::min(options_.gpu_memory.value_or(free), free));
    }
    return place_on_gpus(model_,
                         {bytes_on_gpu_, scratch_.total() - scratch_.logits, context, sequences,
                          options_.spare_carries},
                         capacities);
  }

  bool fits(int64_t context, int64_t sequences) const try {
    if (!out_.uses_gpus) {
      return weights_ - std::min(experts_, room_elsewhere_) + out_.scratch +
                 state_in_memory(state_, context, sequences) <=
             out_.budget;
    }
    const Placement placement = place(context, sequences);
    return placement.host_expert_bytes + placement.host_log_bytes + scratch_.logits <= out_.budget;
  } catch (const BadInput&) {
    return false;
  }

  void fill_gpus() try {
    const Placement placement = place(*options_.context, options_.sequences);
    out_.uses_gpus = true;
    const std::vector<int>& gpu_of_layer = placement.route.gpu_of_layer;
    for (int gpu = 0; gpu < std::ssize(placement.gpus); ++gpu) {
      int64_t resident = 0, all = 0;
      for (const Placement::Experts& experts : placement.experts) {
        if (experts.gpu != gpu) continue;
        resident += experts.resident;
        all += experts.use.weights.gate.count;
      }
      add_home(fmt::format("GPU {}", gpu),
               fmt::format("{} layers and their state{}", std::ranges::count(gpu_of_layer, gpu),
                           all == 0 ? ""
                                    : fmt::format(", with {} of {} experts", format_count(resident),
                                                  format_count(all))),
               placement.gpus[gpu].bytes);
    }
    out_.experts_on_gpus = std::max(1 - share(placement.host_expert_bytes, experts_), 0.0);
    fill_host(placement.host_log_bytes + scratch_.logits, 0, placement.host_expert_bytes);
  } catch (const BadInput& error) {
    out_.remarks.push_back(fmt::format("Planned for the CPU, since {}", error.what()));
  }

  std::optional<CpuPlan> cpu_plan() const try {
    return plan_on_cpu({model_, stored_}, options_, *cpu_);
  } catch (const BadInput&) {
    return {};
  }

  void fill_one_cpu() {
    const std::optional<CpuPlan> plan = cpu_plan();
    if (!plan || !plan->streaming) {
      return fill_host(out_.scratch + out_.state, weights_ - experts_, experts_);
    }
    const StreamPlan& stream = *plan->streaming;
    out_.streams = true;
    out_.shortfall = weights_ + out_.scratch + out_.state - out_.budget;
    out_.chunk = plan->step.rows;
    out_.experts_on_disk = experts_ > 0 ? 1 - stream.share_of_experts_cached() : 0;
    const int64_t looked_up = stream.looked_up_bytes() - tables_;
    const int64_t shared = weights_ - experts_ - looked_up;
    out_.shared_on_disk = share(stream.streamed_shared_bytes(), shared);
    add_home("RAM", "state and scratch", plan->state_bytes + plan->scratch_bytes);
    add_home("RAM", "shared weights", shared - stream.streamed_shared_bytes());
    add_home("RAM", "a cache of what streams", stream.slots() * stream.slot_bytes());
    add_home("disk", "shared weights", stream.streamed_shared_bytes());
    add_home("disk", "routed experts", experts_);
    add_home("disk", "embeddings, a row of which a token reads", looked_up);
    out_.remarks.push_back(
        fmt::format("Weights stream from the disk within {}, and a chunk is {} tokens.",
                    format_bytes(out_.budget), format_count(out_.chunk)));
  }

  // As the ranks of a job would, one on each.
  void fill_machines() {
    const std::vector<cluster::ExpertLayer> layers = expert_layers(model_);
    const int64_t buffer = cluster::RemoteExperts::buffer_bytes(
        layers, options_.step.rows, static_cast<int>(machine_.machines));
    out_.scratch += buffer;
    const int64_t working = out_.scratch + out_.state;
    // Another rank has such a buffer too, and is allowed as much again for its scratch.
    std::vector<int64_t> rooms(machine_.machines, std::max<int64_t>(out_.budget - 2 * buffer, 0));
    room_elsewhere_ = (machine_.machines - 1) * rooms[0];
    rooms[0] = out_.budget - working - (weights_ - experts_);
    out_.shares = share_experts(layers, stored_, rooms);
    int64_t own = 0;
    for (size_t i = 0; i < layers.size(); ++i) {
      for (const WeightBank& bank : layers[i].weights.banks())
        own += out_.shares[i].held_by(0) * stored_bytes(stored_[bank.first.id]);
    }
    fill_host(working, weights_ - experts_, own);
    add_home("other machines", "routed experts", experts_ - own);
    if (machine_.network_bits_per_s == 0) {
      out_.remarks.emplace_back(
          "To count the time that bytes take between machines, give network_bits_per_s in the "
          "--machine file.");
    }
  }

  // RAM goes first to what cannot be read again from the model's files, and last to experts.
  void fill_host(int64_t working, int64_t shared, int64_t experts) {
    out_.shortfall = std::max<int64_t>(working + shared + experts - out_.budget, 0);
    int64_t room = out_.budget;
    const auto take = [&](const char* place, const char* holds, int64_t& bytes) {
      const int64_t taken = std::min(bytes, room);
      add_home(place, holds, taken);
      room -= taken;
      bytes -= taken;
    };
    take("RAM", "state and scratch", working);
    take("RAM", "shared weights", shared);
    take("RAM", "routed experts", experts);
    add_home("disk", "shared weights", shared);
    add_home("disk", "routed experts", experts);
    add_home("nowhere", "state and scratch", working);
    out_.shared_on_disk = share(shared, weights_ - experts_);
    out_.experts_on_disk = share(experts, experts_);
  }

  static double share(int64_t part, int64_t whole) { return whole > 0 ? 1.0 * part / whole : 0; }

  void add_home(const std::string& place, const std::string& holds, int64_t bytes) {
    if (bytes > 0) out_.homes.push_back({place, holds, bytes});
  }

  const Model& model_;
  const std::span<const StoredMatrix> stored_;
  const EngineOptions& options_;
  const MachineProfile& machine_;
  Budget unlimited_{INT64_MAX};
  const std::unique_ptr<Backend> cpu_;
  const StateDivision state_;
  ScratchPlan scratch_;
  std::vector<int64_t> bytes_on_gpu_;
  int64_t weights_ = 0, tables_ = 0, experts_ = 0;
  int64_t room_elsewhere_ = 0;  // for experts, on other machines
  Housing out_;
};

}  // namespace

Housing house(const Model& model, std::span<const StoredMatrix> stored,
              const EngineOptions& options, const MachineProfile& machine) {
  return Houser(model, stored, options, machine).house();
}

}  // namespace longskim
