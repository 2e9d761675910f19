// A machine as the planner sees it: measured, or typed into a file.
#pragma once

#include <filesystem>
#include <map>

#include "analysis/plan/work.h"

namespace longskim {

// Each a second. A multiplication and an addition are two operations.
struct Rates {
  double bytes = 0;
  double float_operations = 0;
  double int8_operations = 0;

  // The larger of the time to read and the time to multiply, which no kernel beats.
  double roofline_seconds(const Work& work) const;
};

// A kernel's values a second, by the uses of each. Never empty.
using KernelCurve = std::map<int64_t, double>;

struct MachineProfile {
  // From the kernel's curve, or the roofline if it has none.
  double cpu_seconds(const Work& work) const;

  std::string name;
  int64_t memory = 0;
  int64_t threads = 1;
  int64_t machines = 1;
  double network_bits_per_s = 0;  // of each machine's link; 0 if unknown
  double network_latency_s = 0;   // one way
  double disk_bytes_per_s = 0;    // 0 if unknown
  Rates cpu;
  Precision precision = Precision::kFast;  // that the kernels were timed in
  std::map<std::string, KernelCurve, std::less<>> kernels;
  std::vector<int64_t> gpu_memory;
  Rates gpu;
};

MachineProfile read_machine_profile(const std::filesystem::path& path);

// The parts that are measured: not the disk, nor GPUs.
void write_machine_profile(const std::filesystem::path& path, const MachineProfile& machine);

}  // namespace longskim
