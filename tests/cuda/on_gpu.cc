#include "cuda/on_gpu.h"

#include "kernels/gpu/device.h"

namespace longskim {

INSTANTIATE_TEST_SUITE_P(, OnGpu, testing::Values(Precision::kExact, Precision::kFast),
                         [](const auto& tested) {
                           return tested.param == Precision::kFast ? "fast" : "exact";
                         });

GTEST_ALLOW_UNINSTANTIATED_PARAMETERIZED_TEST(OnGpu);  // whole models have fixtures of their own

bool on_hardware() {
  static const bool real =
      !gpu::cuda_module().open(0, Precision::kFast)->info().name.starts_with("emulated");
  return real;
}

}  // namespace longskim
