#include "kernels/gpu/gpu_backend.h"

#include "base/stored_values.h"
#include "kernels/access.h"
#include "kernels/gpu/device.h"

namespace longskim::gpu {
namespace {

Address address_of(const void* pointer) {
  return static_cast<Address>(reinterpret_cast<uintptr_t>(pointer));
}

class DeviceAllocation final : public Allocation {
 public:
  DeviceAllocation(Device& device, int64_t bytes, Budget::Claim claim)
      : device_(device), claim_(std::move(claim)), address_(device.allocate(bytes)) {}
  ~DeviceAllocation() override { device_.release(address_); }

  Address address() const override { return address_; }

 private:
  Device& device_;
  Budget::Claim claim_;
  Address address_;
};

class GpuBackend final : public Backend {
 public:
  GpuBackend(Precision precision, Budget& budget)
      : budget_(budget), device_(cuda_module().open(0, precision)) {}

  std::string description() const override { return device_->info().name; }
  void submit(const Op& op) override { device_->submit(op); }

  std::unique_ptr<Allocation> allocate(int64_t bytes, std::string_view purpose) override {
    return std::make_unique<DeviceAllocation>(*device_, bytes, budget_.claim(bytes, purpose));
  }

  void place(int32_t weight_id, const StoredMatrix& stored, WeightUse use) override {
    if (use == WeightUse::kMatrix) {
      const int64_t value_bytes = storage_bytes(stored.storage, stored.rows * stored.cols);
      StoredMatrix copy = stored;
      if (stored.values) copy.values = keep(stored.values, value_bytes);
      if (stored.scales) copy.scales = keep(stored.scales, stored_bytes(stored) - value_bytes);
      device_->bind(weight_id, copy);
      return;
    }
    std::vector<float> values(stored.rows * stored.cols);
    for (int64_t row = 0; row < stored.rows; ++row) {
      for (int64_t col = 0; col < stored.cols; ++col) {
        values[use == WeightUse::kVector ? row * stored.cols + col : col * stored.rows + row] =
            value_at(stored, row, col);
      }
    }
    device_->bind(weight_id, {Storage::kF32, 1, std::ssize(values),
                              keep(values.data(), 4 * std::ssize(values))});
  }

  int64_t workspace_bytes(const Op& op) const override { return device_->workspace_bytes(op); }

  void reserve_workspace(int64_t bytes) override {
    if (bytes <= workspace_bytes_) return;
    workspace_ = {};
    workspace_ = allocate(bytes, "scratch");
    device_->set_workspace(workspace_->address(), workspace_bytes_ = bytes);
  }

  void upload(Address target, std::span<const std::byte> bytes) override {
    device_->copy(target, address_of(bytes.data()), std::ssize(bytes));
  }
  void download(Address source, std::span<std::byte> bytes) override {
    device_->copy(address_of(bytes.data()), source, std::ssize(bytes));
    device_->wait();
  }
  void wait() override { device_->wait(); }
  StageTimes take_stage_times() override { return device_->take_stage_times(); }

 private:
  const uint8_t* keep(const void* source, int64_t bytes) {
    const Address copy =
        weights_.emplace_back(std::make_unique<DeviceAllocation>(*device_, bytes, Budget::Claim()))
            ->address();
    device_->copy(copy, address_of(source), bytes);
    return access::pointer(copy);
  }

  Budget& budget_;
  const std::unique_ptr<Device> device_;
  std::vector<std::unique_ptr<Allocation>> weights_;
  std::unique_ptr<Allocation> workspace_;
  int64_t workspace_bytes_ = 0;
};

}  // namespace

std::unique_ptr<Backend> make_backend(Precision precision, Budget& budget) {
  return std::make_unique<GpuBackend>(precision, budget);
}

}  // namespace longskim::gpu
