// What this machine offers the process.
#pragma once

#include <cstdint>
#include <string>

struct hwloc_topology;

namespace longskim {

// The part of the machine that the process could run on when it first asked. Not to be changed.
hwloc_topology* allowed_topology();

// Physical cores that the process may run on, within its control group's quota (cgroup v2).
int usable_cores();

// Bytes of RAM, or the control group's limit if that is lower.
int64_t usable_memory();

std::string processor_name();

// Of a buffer that so many cores cannot hold in their caches, as they cannot a model. It stays well
// within `memory`.
int64_t bytes_beyond_caches(int64_t threads, int64_t memory);

inline constexpr int64_t kHugePageBytes = 2 << 20;

// A hint that changes no content. Ranges too small for a huge page are left alone.
void prefer_huge_pages(const void* start, int64_t bytes);

}  // namespace longskim
