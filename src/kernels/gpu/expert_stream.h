// Passes experts that live in host memory through two slots on a GPU. One slot fills while the
// other is multiplied, and both fill while the GPU is busy with the rest of a layer.
#pragma once

#include <tuple>

#include "kernels/gpu/conveyor.h"

namespace longskim::gpu {

class ExpertStream {
 public:
  static constexpr int kSlots = 2;

  // `weights` is by id, and ids beyond it are the stream's to use. All three must outlive it.
  ExpertStream(GpuBackend& gpu, Conveyor& conveyor, std::span<const StoredMatrix> weights,
               int64_t slot_bytes);

  // For each bank that will be streamed, before the first step, since it binds weights.
  void prepare(const WeightBank& bank);

  // Starts to fetch as many experts from `first` on as fit in a slot, and moves `first` past them.
  // Returns a bank in which just those are present, for ops queued before the next call.
  WeightBank fetch(const WeightBank& bank, int32_t& first);

 private:
  using Kind = std::tuple<Storage, Storage, int16_t, int64_t, int64_t, int32_t>;

  struct Slot {
    std::unique_ptr<Allocation> memory;
    std::unique_ptr<Event> used;
    std::map<Kind, int32_t> first_ids;
  };

  Kind kind_of(const WeightBank& bank) const;
  int32_t experts_in_slot(const WeightBank& bank) const;

  GpuBackend& gpu_;
  Conveyor& conveyor_;
  const std::span<const StoredMatrix> weights_;
  const int64_t slot_bytes_;
  std::array<Slot, kSlots> slots_;
  int latest_ = 0;
  int32_t next_id_;
};

}  // namespace longskim::gpu
