#include "kernels/gpu/gpu_group.h"

#include <algorithm>
#include <numeric>
#include <utility>

#include "kernels/op_handles.h"

namespace longskim::gpu {

// It goes by the address of its first copy.
class GpuGroup::Mirrored final : public Allocation {
 public:
  Mirrored(GpuGroup& group, int64_t bytes, std::string_view purpose)
      : mirrors_(group.mirrors_), bytes_(bytes) {
    for (const auto& member : group.members_) {
      copies_.push_back(member->backend.allocate(bytes, purpose));
    }
    mirrors_.push_back(this);
  }
  ~Mirrored() override { std::erase(mirrors_, this); }

  Address address() const override { return copies_[0]->address(); }
  bool holds(Address inside) const { return inside >= address() && inside < address() + bytes_; }

  Address on(int gpu, Address inside) const {
    return copies_[gpu]->address() +
           (static_cast<int64_t>(inside) - static_cast<int64_t>(address()));
  }

 private:
  std::vector<const Mirrored*>& mirrors_;
  const int64_t bytes_;
  std::vector<std::unique_ptr<Allocation>> copies_;
};

void GpuGroup::add(std::unique_ptr<Device> device, int64_t most_bytes, Budget& host_budget) {
  members_.push_back(std::make_unique<Member>(std::move(device), most_bytes, host_budget));
}

std::string GpuGroup::description() const {
  std::string names;
  for (const auto& member : members_) {
    names += (names.empty() ? "" : " and ") + member->backend.description();
  }
  return names;
}

std::unique_ptr<Allocation> GpuGroup::allocate_at(Place place, int64_t bytes,
                                                  std::string_view purpose) {
  if (place.gpu == Place::kEveryGpu) return std::make_unique<Mirrored>(*this, bytes, purpose);
  return gpu(place.gpu).memory(place.pinned).allocate(bytes, purpose);
}

const GpuGroup::Mirrored* GpuGroup::mirror_of(Address address) const {
  const auto found =
      std::ranges::find_if(mirrors_, [&](const Mirrored* each) { return each->holds(address); });
  return found == mirrors_.end() ? nullptr : *found;
}

GpuGroup::Location GpuGroup::locate(Address address) const {
  if (const Mirrored* mirror = mirror_of(address)) return {turn_, mirror->on(turn_, address)};
  for (int index = 0; index < std::ssize(members_); ++index) {
    if (members_[index]->backend.holds(address)) return {index, address};
  }
  return {turn_, address};  // of an empty tensor
}

void GpuGroup::submit(const Op& op) {
  if (members_.size() == 1) return gpu(0).submit(op);
  struct Locator final : HandleVisitor {
    explicit Locator(const GpuGroup& whole) : group(whole) {}

    void on_tensor(Tensor& tensor) override {
      const Location location = group.locate(tensor.address);
      tensor.address = location.address;
      if (gpu != group.turn_) gpu = location.gpu;
    }

    const GpuGroup& group;
    int gpu = -1;
  } locator(*this);
  Op located = op;
  visit_handles(located, locator);
  if (locator.gpu >= 0) gpu(locator.gpu).submit(located);
}

void GpuGroup::order(int earlier, int later) {
  Event& event = *members_[earlier]->handover;
  gpu(earlier).device().record(event, Lane::kOps);
  gpu(later).device().await(event, Lane::kOps);
}

// The driver takes the bytes through the host where it must, so no peer access is needed.
void GpuGroup::hand_over(int next, const Tensor& live) {
  const int last = std::exchange(turn_, next);
  if (next == last || !live) return;
  const Mirrored& mirror = *mirror_of(live.address);
  order(last, next);
  gpu(next).device().copy(mirror.on(next, live.address), mirror.on(last, live.address),
                          live.rows * live.pitch, Lane::kOps);
  order(next, last);
}

void GpuGroup::upload(Address target, std::span<const std::byte> bytes) {
  const Mirrored* mirror = mirror_of(target);
  if (!mirror) return gpu(locate(target).gpu).upload(target, bytes);
  for (int index = 0; index < std::ssize(members_); ++index) {
    gpu(index).upload(mirror->on(index, target), bytes);
  }
}

// Waiting for the others too lets their staging addresses repeat from step to step.
void GpuGroup::download(Address source, std::span<std::byte> bytes) {
  const Location location = locate(source);
  gpu(location.gpu).download(location.address, bytes);
  if (members_.size() > 1) wait();
}

void GpuGroup::place(int32_t weight_id, const StoredMatrix& stored, WeightUse use) {
  for (const auto& member : members_) member->backend.place(weight_id, stored, use);
}

int64_t GpuGroup::workspace_bytes(const Op& op) const {
  int64_t most = 0;
  for (const auto& member : members_) most = std::max(most, member->backend.workspace_bytes(op));
  return most;
}

void GpuGroup::reserve_workspace(int64_t bytes) {
  for (const auto& member : members_) member->backend.reserve_workspace(bytes);
}

void GpuGroup::wait() {
  flush();
  for (const auto& member : members_) member->backend.wait();
}

void GpuGroup::flush() {
  for (const auto& member : members_) member->backend.flush();
}

// In a long prompt, one GPU starts on a chunk while the next is still busy with the chunk before.
// Their times are then scaled down to the time that passed.
StageTimes GpuGroup::take_stage_times() {
  StageTimes all;
  for (const auto& member : members_) {
    const StageTimes own = member->backend.take_stage_times();
    std::ranges::transform(all.seconds, own.seconds, all.seconds.begin(), std::plus());
  }
  const double passed = since_times_taken_.lap();
  const double total = std::reduce(all.seconds.begin(), all.seconds.end());
  if (members_.size() > 1 && total > passed) {
    for (double& seconds : all.seconds) seconds *= passed / total;
  }
  return all;
}

}  // namespace longskim::gpu
