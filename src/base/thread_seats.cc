#include "base/thread_seats.h"

#include <hwloc.h>

#include "base/machine.h"

namespace longskim {
namespace {

constexpr int kFewestPinnedThreads = 8;

}  // namespace

std::vector<std::vector<int>> seats_for(hwloc_topology* allowed, int threads) {
  const int depth = hwloc_get_type_or_below_depth(allowed, HWLOC_OBJ_CORE);
  if (threads < kFewestPinnedThreads || threads != hwloc_get_nbobjs_by_depth(allowed, depth)) {
    return {};
  }
  std::vector<std::vector<int>> seats(threads);
  for (int thread = 0; thread < threads; ++thread) {
    const hwloc_const_cpuset_t set = hwloc_get_obj_by_depth(allowed, depth, thread)->cpuset;
    for (int cpu = hwloc_bitmap_first(set); cpu >= 0; cpu = hwloc_bitmap_next(set, cpu)) {
      seats[thread].push_back(cpu);
    }
  }
  return seats;
}

// Both are hints: a container may forbid them.
void take_seat(int thread, int threads) {
  const std::vector<std::vector<int>> seats = seats_for(allowed_topology(), threads);
  if (thread == 0 || seats.empty()) return;
  hwloc_bitmap_t set = hwloc_bitmap_alloc();
  for (const int cpu : seats[thread]) hwloc_bitmap_set(set, cpu);
  hwloc_set_cpubind(allowed_topology(), set, HWLOC_CPUBIND_THREAD);
  hwloc_bitmap_free(set);
}

void interleave_memory() {
  hwloc_topology* topology = allowed_topology();
  hwloc_bitmap_t nodes = hwloc_bitmap_alloc();
  hwloc_membind_policy_t policy{};
  constexpr int kFlags = HWLOC_MEMBIND_THREAD | HWLOC_MEMBIND_BYNODESET;
  if (hwloc_get_membind(topology, nodes, &policy, kFlags) == 0 &&
      policy == HWLOC_MEMBIND_FIRSTTOUCH) {
    hwloc_cpuset_to_nodeset(topology, hwloc_topology_get_topology_cpuset(topology), nodes);
    if (hwloc_bitmap_weight(nodes) > 1) {
      hwloc_set_membind(topology, nodes, HWLOC_MEMBIND_INTERLEAVE, kFlags);
    }
  }
  hwloc_bitmap_free(nodes);
}

}  // namespace longskim
