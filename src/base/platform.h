// Every call and path that is Linux's own, or that POSIX leaves optional. Other systems get the
// nearest thing that POSIX requires, which for a hint may be nothing.
#pragma once

#ifdef __linux__
#include <sched.h>
#include <sys/auxv.h>
#endif

#include <bitset>
#include <cstddef>
#include <cstdint>
#include <ctime>
#include <span>
#include <string>
#include <vector>

struct stat;

namespace longskim::platform {

// Makes reads go past the system's cache. False if the file system cannot.
bool bypass_cache(int descriptor);

// Hints about the system's cache of a file. A length of 0 reaches to the file's end.
void read_ahead(int descriptor, int64_t offset, int64_t bytes);
void read_only_what_is_asked(int descriptor);
void drop_cached_pages(int descriptor, int64_t offset = 0, int64_t bytes = 0);

// These set errno if they fail. Where disk space cannot be set aside, the file is only lengthened.
[[nodiscard]] bool write_through(int descriptor);
[[nodiscard]] bool reserve_space(int descriptor, int64_t bytes);

timespec time_of_write(const struct stat& status);
timespec time_of_change(const struct stat& status);  // to the bytes, or to the file's own record

enum class PageUse {
  kStreamed,   // in huge pages
  kScattered,  // in small pages, with no reading ahead
  kFinished,   // of a shared mapping only: the pages leave it, and their bytes stay in the file
};

// A hint. `pages` starts at a page.
void advise(std::span<const std::byte> pages, PageUse use);

// A hint to the allocator. Many threads leave scattered free pages, which glibc would keep for
// good.
void give_back_free_memory();

// Puts writable zeros in the place of a mapping. A signal handler may call this.
bool replace_with_zeros(void* start, size_t bytes);

// Whether the other end has stopped sending. Off Linux, bytes still unread hide that.
bool has_hung_up(int socket);

// The text of `file` in the process's control group (v2), and in each group above that has it.
std::vector<std::string> control_group_settings(const char* file);

// The rest is inline, for the MPI module and the Arm kernel tests, which do not link this library.

using Processors = std::bitset<1024>;

// The logical processors that this thread may run on. None if the system does not say.
inline Processors allowed_processors() {
  Processors allowed;
#ifdef __linux__
  if (cpu_set_t mask; sched_getaffinity(0, sizeof mask, &mask) == 0) {
    for (size_t cpu = 0; cpu < allowed.size(); ++cpu) allowed[cpu] = CPU_ISSET(cpu, &mask);
  }
#endif
  return allowed;
}

inline bool has_arm_dot_product() {
#if defined(__linux__) && defined(__aarch64__)
  return (getauxval(AT_HWCAP) & HWCAP_ASIMDDP) != 0;
#elif defined(__ARM_FEATURE_DOTPROD)
  return true;
#else
  return false;
#endif
}

}  // namespace longskim::platform
