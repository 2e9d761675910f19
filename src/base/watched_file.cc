#include "base/watched_file.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <system_error>

#include "base/platform.h"

namespace longskim {

WatchedFile::WatchedFile(const std::filesystem::path& path)
    : mapping_(path), guard_(bytes()), file_(path, O_RDONLY), written_at_(time_of_last_write()) {
  file_.bypass_cache();
}

int64_t WatchedFile::time_of_last_write() const {
  struct stat status {};
  if (fstat(file_.descriptor(), &status) != 0) file_.fail("examine");
  const timespec time = platform::time_of_write(status);
  return time.tv_sec * 1'000'000'000 + time.tv_nsec;
}

// The size is looked at even if no page has failed: the rest of a page that was cut reads as zeros.
void WatchedFile::check() const {
  constexpr const char* kRemedy = "Restore the file, and start again.";
  if (const int64_t size = file_.size(); size < std::ssize(bytes())) {
    has_changed_ = true;
    throw ReadFailure("{} shrank from {} to {} bytes while in use. {}", file_.path().string(),
                      bytes().size(), size, kRemedy);
  }
  if (has_changed_ || time_of_last_write() != written_at_) {
    has_changed_ = true;
    throw ReadFailure("{} was changed while in use. {}", file_.path().string(), kRemedy);
  }
  if (guard_.has_failed()) {
    throw ReadFailure("cannot read {}: a mapped page failed. Check the disk, and start again.",
                      file_.path().string());
  }
}

void WatchedFile::read(int64_t offset, std::span<std::byte> target) const {
  const int64_t wanted = std::min(std::ssize(target), std::ssize(bytes()) - offset);
  for (int64_t done = 0; done < wanted;) {
    const int64_t count = file_.try_read_at(offset + done, target.subspan(done));
    const int cause = count < 0 ? errno : EIO;
    if (count > 0) {
      done += count;
    } else if (cause != EINTR) {
      check();
      throw ReadFailure("cannot read {} at byte {}: {}", file_.path().string(), offset + done,
                        std::generic_category().message(cause));
    }
  }
}

void WatchedFile::expect_scattered_reads(std::span<const std::byte> part) {
  const size_t before = reinterpret_cast<uintptr_t>(part.data()) % sysconf(_SC_PAGESIZE);
  platform::advise({part.data() - before, before + part.size()}, platform::PageUse::kScattered);
}

void WatchedFile::forget_pages() const {
  platform::advise(bytes(), platform::PageUse::kFinished);
  platform::drop_cached_pages(file_.descriptor());
}

}  // namespace longskim
