#include "kernels/gpu/expert_stream.h"

#include <algorithm>

namespace longskim::gpu {

ExpertStream::ExpertStream(GpuBackend& gpu, Conveyor& conveyor,
                           std::span<const StoredMatrix> weights, int64_t slot_bytes)
    : gpu_(gpu),
      conveyor_(conveyor),
      weights_(weights),
      slot_bytes_(slot_bytes),
      next_id_(static_cast<int32_t>(weights.size())) {
  for (Slot& slot : slots_) {
    slot = {gpu.allocate(slot_bytes, "streamed experts"), gpu.device().make_event(/*timed=*/false)};
  }
}

ExpertStream::Kind ExpertStream::kind_of(const WeightBank& bank) const {
  const StoredMatrix& matrix = weights_[bank.first.id];
  return {matrix.storage, matrix.scale_storage, matrix.block.cols,
          matrix.rows,    matrix.cols,          bank.count};
}

int32_t ExpertStream::experts_in_slot(const WeightBank& bank) const {
  const int64_t fit = slot_bytes_ / placed_bytes(weights_[bank.first.id], WeightUse::kMatrix);
  return static_cast<int32_t>(std::min<int64_t>(fit, bank.count));
}

// A slot's matrices get a run of ids, with a whole bank of absent ones on either side. A window on
// that run is then a bank in which any consecutive experts are the slot's, and nothing is rebound.
void ExpertStream::prepare(const WeightBank& bank) {
  const StoredMatrix& matrix = weights_[bank.first.id];
  const int64_t pitch = placed_bytes(matrix, WeightUse::kMatrix);
  const int32_t present = experts_in_slot(bank);
  for (Slot& slot : slots_) {
    if (!slot.first_ids.emplace(kind_of(bank), next_id_ + bank.count).second) return;
    for (int32_t i = -bank.count; i < present + bank.count; ++i) {
      gpu_.device().bind(next_id_++, i >= 0 && i < present
                                         ? placed_at(slot.memory->address() + i * pitch, matrix)
                                         : absent(matrix));
    }
  }
}

WeightBank ExpertStream::fetch(const WeightBank& bank, int32_t& first) {
  Device& device = gpu_.device();
  device.record(*slots_[latest_].used, Lane::kOps);
  latest_ = (latest_ + 1) % kSlots;
  const Slot& slot = slots_[latest_];
  const int32_t count = std::min(experts_in_slot(bank), bank.count - first);
  device.await(*slot.used, Lane::kWeights);
  gpu_.begin_waiting_for_experts();
  conveyor_.send(weights_.subspan(bank.first.id + first, count), slot.memory->address());
  conveyor_.hold_ops_until_arrival();
  gpu_.end_waiting_for_experts();

  WeightBank window = bank;
  window.first.id = slot.first_ids.at(kind_of(bank)) - first;
  first += count;
  return window;
}

}  // namespace longskim::gpu
