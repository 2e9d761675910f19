// The fixture of tests that run on a GPU, or on the emulator that stands in for one.
#pragma once

#include "kernels/rig.h"

namespace longskim {

inline const KernelSet kGpu{"cuda", Precision::kFast};

// Runs in both precisions. Fails if no CUDA module finds a device.
class OnGpu : public testing::TestWithParam<Precision> {
 protected:
  static KernelSet gpu() { return {"cuda", GetParam()}; }
  static KernelSet reference() { return {"reference", GetParam()}; }
  static bool fast() { return GetParam() == Precision::kFast; }

  Random random_{1};
};

// False under the emulator, which is too slow for real sizes.
bool on_hardware();

}  // namespace longskim
