// One or more GPUs as one back end. They take turns: a step passes from each to the next. An op
// runs on the GPU whose turn it is, unless all its tensors are in the memory of one.
#pragma once

#include "kernels/gpu/gpu_backend.h"

namespace longskim::gpu {

class GpuGroup final : public Backend {
 public:
  // The host's budget must outlive the group.
  void add(std::unique_ptr<Device> device, int64_t most_bytes, Budget& host_budget);

  // Lets go of the later GPUs, before anything is allocated.
  void keep_first(int count) { members_.resize(count); }

  GpuBackend& gpu(int index) { return members_[index]->backend; }
  Budget& budget(int index) { return members_[index]->budget; }

  std::string description() const override;
  void submit(const Op& op) override;
  void hand_over(int gpu, const Tensor& live) override;
  std::unique_ptr<Allocation> allocate(int64_t bytes, std::string_view purpose) override {
    return allocate_at({Place::kEveryGpu}, bytes, purpose);
  }
  std::unique_ptr<Allocation> allocate_at(Place place, int64_t bytes,
                                          std::string_view purpose) override;
  void upload(Address target, std::span<const std::byte> bytes) override;
  void download(Address source, std::span<std::byte> bytes) override;

  // These concern every GPU.
  void place(int32_t weight_id, const StoredMatrix& stored, WeightUse use) override;
  int64_t workspace_bytes(const Op& op) const override;
  void reserve_workspace(int64_t bytes) override;
  void wait() override;
  void flush() override;
  StageTimes take_stage_times() override;

 private:
  class Mirrored;

  struct Member {
    Member(std::unique_ptr<Device> device, int64_t most_bytes, Budget& host_budget)
        : budget(most_bytes, "--gpu-memory"), backend(std::move(device), budget, host_budget) {}

    Budget budget;
    GpuBackend backend;
    const std::unique_ptr<Event> handover = backend.device().make_event(/*timed=*/false);
  };

  struct Location {
    int gpu;
    Address address;
  };

  const Mirrored* mirror_of(Address address) const;
  Location locate(Address address) const;
  void order(int earlier, int later);

  std::vector<std::unique_ptr<Member>> members_;
  std::vector<const Mirrored*> mirrors_;
  int turn_ = 0;
  Stopwatch since_times_taken_;
};

}  // namespace longskim::gpu
