#include "base/thread_seats.h"

#include <hwloc.h>

#include "support/files.h"

namespace longskim {
namespace {

std::vector<std::vector<int>> seats_on(const char* machine, int threads) {
  hwloc_topology_t topology = nullptr;
  hwloc_topology_init(&topology);
  EXPECT_EQ(hwloc_topology_set_synthetic(topology, machine), 0);
  hwloc_topology_load(topology);
  std::vector<std::vector<int>> seats = seats_for(topology, threads);
  hwloc_topology_destroy(topology);
  return seats;
}

TEST(ThreadSeats, EachThreadOfAServerGetsACoreWithItsSiblings) {
  const auto seats = seats_on("package:2 numa:1 core:8 pu:2", 16);
  ASSERT_EQ(seats.size(), 16);
  for (int thread = 0; thread < 16; ++thread) {
    EXPECT_THAT(seats[thread], testing::ElementsAre(2 * thread, 2 * thread + 1));
  }
}

TEST(ThreadSeats, ThreadsThatMayShareTheMachineAreNotPinned) {
  EXPECT_THAT(seats_on("package:2 core:8 pu:2", 12), testing::IsEmpty());
  EXPECT_THAT(seats_on("package:2 core:8 pu:2", 32), testing::IsEmpty());
  EXPECT_THAT(seats_on("core:4 pu:2", 4), testing::IsEmpty());
}

}  // namespace
}  // namespace longskim
