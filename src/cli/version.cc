#include "cli/version.h"

#include "base/error.h"
#include "base/machine.h"
#include "kernels/backend.h"
#include "kernels/gpu/device.h"

namespace longskim {
namespace {

std::string describe_gpus() try {
  const gpu::Module& module = gpu::cuda_module();
  std::string lines;
  for (int index = 0; index < module.device_count(); ++index) {
    lines += fmt::format("\nGPU {}, for --device cuda: {}", index,
                         module.open(index, Precision::kFast)->info().name);
  }
  return lines;
} catch (const Error& error) {
  return fmt::format("\nGPU: none, since {}", error.what());
}

}  // namespace

std::string describe_version() {
  return fmt::format("longskim {}\nCPU: {}, {} kernels, {} thread{}{}", LONGSKIM_VERSION,
                     processor_name(), available_kernels()[0], usable_cores(),
                     usable_cores() > 1 ? "s" : "", describe_gpus());
}

}  // namespace longskim
