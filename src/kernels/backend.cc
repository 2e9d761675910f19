#include "kernels/backend.h"

#include <fmt/format.h>

#include "base/stored_values.h"
#include "kernels/cpu/cpu_backend.h"
#include "kernels/gpu/gpu_backend.h"
#include "kernels/host_backend.h"
#include "kernels/reference/reference.h"

namespace longskim {
namespace {

constexpr std::string_view kReference = "reference";

class ReferenceBackend final : public HostBackend {
 public:
  using HostBackend::HostBackend;

  std::string description() const override { return "reference kernels (slow), 1 thread"; }
  int64_t workspace_bytes(const Op& /*op*/) const override { return 0; }

 private:
  double run(const Op& any) override {
    std::visit(
        [&](const auto& op) {
          const int64_t items = reference::extent(op).rows;
          for (int64_t item = 0; item < items; ++item) reference::run(op, context(), item);
        },
        any);
    return 0;
  }
};

}  // namespace

void widen_vector(const StoredMatrix& stored, WeightUse use, float* out) {
  for (int64_t row = 0; row < stored.rows; ++row) {
    for (int64_t col = 0; col < stored.cols; ++col) {
      out[use == WeightUse::kVector ? row * stored.cols + col : col * stored.rows + row] =
          value_at(stored, row, col);
    }
  }
}

std::vector<std::string> available_kernels() {
  std::vector<std::string> names;
  for (const cpu::KernelTable* table : cpu::supported_tables()) names.emplace_back(table->name);
  names.emplace_back(kReference);
  return names;
}

std::unique_ptr<Backend> make_backend(std::string_view kernels, Precision precision, int threads,
                                      Budget& budget) {
  if (kernels == "cuda") {
    return std::make_unique<gpu::GpuBackend>(gpu::cuda_module().open(0, precision), budget, budget);
  }
  if (const cpu::KernelTable* table = cpu::find_table(kernels)) {
    return cpu::make_backend(*table, precision, threads, budget);
  }
  if (kernels == "auto" || kernels == kReference) {
    return std::make_unique<ReferenceBackend>(precision, budget);
  }
  throw BadInput("--kernels: found '{}', expected auto or one that this processor can run: {}",
                 kernels, fmt::join(available_kernels(), ", "));
}

}  // namespace longskim
