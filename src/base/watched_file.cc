#include "base/watched_file.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <system_error>

namespace longskim {

WatchedFile::WatchedFile(const std::filesystem::path& path)
    : mapping_(path), guard_(bytes()), file_(path, O_RDONLY), written_at_(time_of_last_write()) {
  file_.bypass_cache();
  is_direct_ = (fcntl(file_.descriptor(), F_GETFL) & O_DIRECT) != 0;
}

int64_t WatchedFile::time_of_last_write() const {
  struct stat status {};
  if (fstat(file_.descriptor(), &status) != 0) file_.fail("examine");
  return status.st_mtim.tv_sec * 1'000'000'000 + status.st_mtim.tv_nsec;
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
    const ssize_t count =
        pread(file_.descriptor(), target.data() + done, target.size() - done, offset + done);
    const int cause = count < 0 ? errno : ENODATA;
    if (count > 0) {
      done += count;
    } else if (cause != EINTR) {
      check();
      throw ReadFailure("cannot read {} at byte {}: {}", file_.path().string(), offset + done,
                        std::generic_category().message(cause));
    }
  }
  if (!is_direct_) {
    posix_fadvise(file_.descriptor(), offset, std::ssize(target), POSIX_FADV_DONTNEED);
  }
}

void WatchedFile::expect_scattered_reads(std::span<const std::byte> part) {
  const auto address = reinterpret_cast<uintptr_t>(part.data());
  const uintptr_t before = address % sysconf(_SC_PAGESIZE);
  for (const int advice : {MADV_NOHUGEPAGE, MADV_RANDOM}) {
    madvise(reinterpret_cast<void*>(address - before), before + part.size(), advice);
  }
}

void WatchedFile::forget_pages() const {
  madvise(const_cast<std::byte*>(bytes().data()), bytes().size(), MADV_DONTNEED);
  posix_fadvise(file_.descriptor(), 0, 0, POSIX_FADV_DONTNEED);
}

}  // namespace longskim
