// Where the threads that run a model sit on a large machine, and where their memory lies.
#pragma once

#include <vector>

struct hwloc_topology;

namespace longskim {

// For each thread, the logical processors of one core, by the system's numbers. Empty unless the
// threads fill every core that the process may use: fewer would meet another process's there. On a
// small machine, pinning gains nothing and keeps threads from making way for other programs.
std::vector<std::vector<int>> seats_for(hwloc_topology* allowed, int threads);

// Pins the calling thread to its seat, if it has one. Thread 0 starts other threads, which would
// inherit its seat, so it is left to find the core that stays free.
void take_seat(int thread, int threads);

// With several memory nodes, spreads the pages that this thread and its later children touch first
// evenly over them, so that any thread streams weights at the rate of all. A policy that the user
// has set, as with numactl, stands.
void interleave_memory();

}  // namespace longskim
