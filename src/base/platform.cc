#include "base/platform.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <unistd.h>
#ifdef __GLIBC__
#include <malloc.h>
#endif

#include <cerrno>
#include <filesystem>
#include <fstream>

namespace longskim::platform {

void give_back_free_memory() {
#ifdef __GLIBC__
  malloc_trim(0);
#endif
}

#ifdef __APPLE__
timespec time_of_write(const struct stat& status) { return status.st_mtimespec; }
timespec time_of_change(const struct stat& status) { return status.st_ctimespec; }
#else
timespec time_of_write(const struct stat& status) { return status.st_mtim; }
timespec time_of_change(const struct stat& status) { return status.st_ctim; }
#endif

#ifdef __linux__

bool bypass_cache(int descriptor) { return fcntl(descriptor, F_SETFL, O_DIRECT) == 0; }

void read_ahead(int descriptor, int64_t offset, int64_t bytes) {
  posix_fadvise(descriptor, offset, bytes, POSIX_FADV_WILLNEED);
}

void read_only_what_is_asked(int descriptor) { posix_fadvise(descriptor, 0, 0, POSIX_FADV_RANDOM); }

void drop_cached_pages(int descriptor, int64_t offset, int64_t bytes) {
  posix_fadvise(descriptor, offset, bytes, POSIX_FADV_DONTNEED);
}

bool write_through(int descriptor) { return fdatasync(descriptor) == 0; }

bool reserve_space(int descriptor, int64_t bytes) {
  errno = posix_fallocate(descriptor, 0, bytes);
  return errno == 0;
}

void advise(std::span<const std::byte> pages, PageUse use) {
  const auto give = [&](int advice) {
    madvise(const_cast<std::byte*>(pages.data()), pages.size(), advice);
  };
  switch (use) {
    case PageUse::kStreamed:
      return give(MADV_HUGEPAGE);
    case PageUse::kScattered:
      give(MADV_NOHUGEPAGE);
      return give(MADV_RANDOM);
    case PageUse::kFinished:
      return give(MADV_DONTNEED);
  }
}

bool replace_with_zeros(void* start, size_t bytes) {
  return mmap(start, bytes, PROT_READ | PROT_WRITE,
              MAP_FIXED | MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0) != MAP_FAILED;
}

bool has_hung_up(int socket) {
  pollfd watched{socket, POLLRDHUP, 0};
  return poll(&watched, 1, 0) > 0;
}

std::vector<std::string> control_group_settings(const char* file) {
  std::filesystem::path group;
  std::ifstream groups("/proc/self/cgroup");
  for (std::string line; std::getline(groups, line);) {
    if (line.starts_with("0::/")) group = line.substr(4);
  }
  std::vector<std::string> settings;
  for (;; group = group.parent_path()) {
    std::ifstream setting("/sys/fs/cgroup" / group / file);
    if (std::string line; std::getline(setting, line)) settings.push_back(line);
    if (group.empty()) return settings;
  }
}

#else

bool bypass_cache(int /*descriptor*/) { return false; }

void read_ahead(int /*descriptor*/, int64_t /*offset*/, int64_t /*bytes*/) {}

void read_only_what_is_asked(int /*descriptor*/) {}

void drop_cached_pages(int /*descriptor*/, int64_t /*offset*/, int64_t /*bytes*/) {}

bool write_through(int descriptor) { return fsync(descriptor) == 0; }

bool reserve_space(int descriptor, int64_t bytes) { return ftruncate(descriptor, bytes) == 0; }

void advise(std::span<const std::byte> pages, PageUse use) {
  if (use == PageUse::kStreamed) return;
  posix_madvise(const_cast<std::byte*>(pages.data()), pages.size(),
                use == PageUse::kScattered ? POSIX_MADV_RANDOM : POSIX_MADV_DONTNEED);
}

bool replace_with_zeros(void* start, size_t bytes) {
  return mmap(start, bytes, PROT_READ | PROT_WRITE, MAP_FIXED | MAP_PRIVATE | MAP_ANON, -1, 0) !=
         MAP_FAILED;
}

bool has_hung_up(int socket) {
  pollfd watched{socket, POLLIN, 0};
  char next = 0;
  return poll(&watched, 1, 0) > 0 && recv(socket, &next, 1, MSG_PEEK) <= 0;
}

std::vector<std::string> control_group_settings(const char* /*file*/) { return {}; }

#endif

}  // namespace longskim::platform
