#include "base/machine.h"

#include <hwloc.h>
#include <unistd.h>

#include <algorithm>
#include <sstream>

#include "base/arithmetic.h"
#include "base/error.h"
#include "base/platform.h"

namespace longskim {
namespace {

hwloc_topology* load_topology() {
  hwloc_topology_t topology = nullptr;
  LONGSKIM_CHECK(hwloc_topology_init(&topology) == 0);
  hwloc_topology_set_flags(topology, HWLOC_TOPOLOGY_FLAG_IS_THISSYSTEM);
  if (hwloc_topology_load(topology) != 0) throw Error("hwloc cannot describe this machine");
  hwloc_bitmap_t allowed = hwloc_bitmap_alloc();
  if (hwloc_get_cpubind(topology, allowed, HWLOC_CPUBIND_PROCESS) == 0) {
    hwloc_topology_restrict(topology, allowed, 0);
  }
  hwloc_bitmap_free(allowed);
  return topology;
}

}  // namespace

hwloc_topology* allowed_topology() {
  static hwloc_topology* const topology = load_topology();
  return topology;
}

// In both of these, "max" fails the read.
int usable_cores() {
  const int depth = hwloc_get_type_or_below_depth(allowed_topology(), HWLOC_OBJ_CORE);
  int64_t cores = std::max<int>(1, hwloc_get_nbobjs_by_depth(allowed_topology(), depth));
  for (const std::string& setting : platform::control_group_settings("cpu.max")) {
    int64_t quota = 0;
    int64_t period = 0;
    if (std::istringstream(setting) >> quota >> period) {
      cores = std::min(cores, ceil_div(quota, period));
    }
  }
  return static_cast<int>(cores);
}

int64_t usable_memory() {
  int64_t bytes = sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGE_SIZE);
  for (const std::string& setting : platform::control_group_settings("memory.max")) {
    if (int64_t limit = 0; std::istringstream(setting) >> limit) bytes = std::min(bytes, limit);
  }
  return bytes;
}

std::string processor_name() {
  hwloc_obj_t package = hwloc_get_obj_by_type(allowed_topology(), HWLOC_OBJ_PACKAGE, 0);
  const char* model = package ? hwloc_obj_get_info_by_name(package, "CPUModel") : nullptr;
  return model ? model : "unknown processor";
}

int64_t bytes_beyond_caches(int64_t threads, int64_t memory) {
  return std::min(std::clamp<int64_t>(threads, 4, 64) << 26,
                  std::max<int64_t>(memory / 8, 64 << 20));
}

void prefer_huge_pages(const void* start, int64_t bytes) {
  const auto address = reinterpret_cast<int64_t>(start);
  const int64_t begin = round_up(address, kHugePageBytes);
  const int64_t end = (address + bytes) / kHugePageBytes * kHugePageBytes;
  if (begin >= end) return;
  platform::advise({reinterpret_cast<const std::byte*>(begin), static_cast<size_t>(end - begin)},
                   platform::PageUse::kStreamed);
}

}  // namespace longskim
