#include "kernels/cpu/cpu_backend.h"

#include <fmt/core.h>

#include "base/platform.h"
#include "kernels/cpu/tuned.h"
#include "kernels/host_backend.h"
#include "kernels/reference/reference.h"

namespace longskim::cpu {
namespace {

class CpuBackend final : public HostBackend {
 public:
  CpuBackend(const KernelTable& table, Precision precision, int threads, Budget& budget)
      : HostBackend(precision, budget),
        table_(table),
        pool_(threads, ThreadPool::Seating::kPinned) {}

  std::string description() const override {
    return fmt::format("{}, {} thread{}", table_.name, pool_.size(), pool_.size() > 1 ? "s" : "");
  }

  bool uploads_in_parallel() const override { return true; }

  void rest() override { pool_.rest(); }

  int64_t workspace_bytes(const Op& any) const override {
    Workspace measure;
    std::visit(
        [&](const auto& op) {
          if constexpr (requires { plan(op, 1, measure); }) plan(op, pool_.size(), measure);
        },
        any);
    return measure.used();
  }

 private:
  double run(const Op& any) override {
    Team team{table_, context(), pool_, Workspace(workspace())};
    std::visit(
        [&](const auto& op) {
          if constexpr (requires { run_tuned(op, team); }) {
            run_tuned(op, team);
          } else {
            const Tensor extent = reference::extent(op);
            team.for_each_row(extent.rows, extent.cols,
                              [&](int64_t row) { reference::run(op, context(), row); });
          }
        },
        any);
    return team.fused_share;
  }

  const KernelTable& table_;
  ThreadPool pool_;
};

}  // namespace

std::vector<const KernelTable*> supported_tables() {
  std::vector<const KernelTable*> tables;
#if defined(__x86_64__)
  // Every processor with AVX2 and FMA has F16C too.
  const bool avx2 = __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma");
  const bool avx512 = avx2 && __builtin_cpu_supports("avx512bw") &&
                      __builtin_cpu_supports("avx512dq") && __builtin_cpu_supports("avx512vl") &&
                      __builtin_cpu_supports("avx512vnni");
  if (avx512 && __builtin_cpu_supports("avx512bf16")) tables.push_back(&kAvx512Bf16Kernels);
  if (avx512) tables.push_back(&kAvx512Kernels);
  if (avx2) tables.push_back(&kAvx2Kernels);
#elif defined(__aarch64__)
  if (platform::has_arm_dot_product()) tables.push_back(&kNeonKernels);
#endif
  return tables;
}

const KernelTable* find_table(std::string_view name) {
  for (const KernelTable* table : supported_tables()) {
    if (name == "auto" || name == table->name) return table;
  }
  return nullptr;
}

std::unique_ptr<Backend> make_backend(const KernelTable& table, Precision precision, int threads,
                                      Budget& budget) {
  return std::make_unique<CpuBackend>(table, precision, threads, budget);
}

}  // namespace longskim::cpu
