#include "base/file.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <condition_variable>
#include <cstring>
#include <memory>

#include "base/arithmetic.h"
#include "base/error.h"
#include "base/interrupt.h"
#include "base/machine.h"
#include "base/platform.h"
#include "base/together.h"
#include "base/units.h"

namespace longskim {

File::File(std::filesystem::path path, int flags, int mode)
    : path_(std::move(path)), descriptor_(open(path_.c_str(), flags | O_CLOEXEC, mode)) {
  if (descriptor_ < 0) fail("open");
}

File::~File() { close(descriptor_); }

void File::fail(std::string_view action) const {
  const int cause = errno;
  if (cause == EINTR) throw Interrupted();
  throw BadInput("cannot {} {}: {}", action, path_.string(), std::strerror(cause));
}

int64_t File::size() const {
  struct stat status {};
  if (fstat(descriptor_, &status) != 0) fail("examine");
  return status.st_size;
}

void File::write_at(int64_t offset, std::string_view bytes) const {
  while (!bytes.empty()) {
    const ssize_t written = pwrite(descriptor_, bytes.data(), bytes.size(), offset);
    if (written < 0) fail("write");
    bytes.remove_prefix(written);
    offset += written;
  }
}

void File::bypass_cache() {
  drops_pages_read_ = !platform::bypass_cache(descriptor_);
  // Nothing would drop the pages that the system read ahead.
  if (drops_pages_read_) platform::read_only_what_is_asked(descriptor_);
}

int64_t File::try_read_at(int64_t offset, std::span<std::byte> target) const {
  const ssize_t count = pread(descriptor_, target.data(), target.size(), offset);
  if (drops_pages_read_ && count > 0) platform::drop_cached_pages(descriptor_, offset, count);
  return count;
}

void File::read_in_blocks(const std::function<void(std::string_view)>& consume) const {
  constexpr int64_t kBlockBytes = 4 << 20;
  constexpr int64_t kMostReaders = 4;  // with two, one slow read leaves `consume` idle
  // A direct read into huge pages takes fewer requests of the disk.
  struct alignas(kHugePageBytes) Block {
    std::array<char, kBlockBytes> bytes;
  };
  const int64_t end = size();
  const int64_t readers = std::min(kMostReaders, ceil_div(end, kBlockBytes));
  std::mutex mutex;
  std::condition_variable_any turn;
  int64_t consumed = 0;
  run_together(readers, readers, [&](int64_t first, const std::stop_token& stop) {
    const auto block = std::make_unique_for_overwrite<Block>();
    prefer_huge_pages(block.get(), kBlockBytes);
    for (int64_t offset = first * kBlockBytes; offset < end; offset += readers * kBlockBytes) {
      const int64_t count = try_read_at(offset, as_writable_bytes(std::span(block->bytes)));
      if (count < 0) fail("read");
      if (count != std::min(kBlockBytes, end - offset)) {
        throw BadInput("{} changed while it was read. Try again.", path_.string());
      }
      std::unique_lock lock(mutex);
      if (!turn.wait(lock, stop, [&] { return consumed == offset; })) return;
      consume({block->bytes.data(), static_cast<size_t>(count)});
      consumed += count;
      turn.notify_all();
    }
  });
}

void File::settle() const {
  if (!platform::write_through(descriptor_)) fail("write");
  platform::drop_cached_pages(descriptor_);
}

std::string read_file(const std::filesystem::path& path, int64_t max_bytes) {
  const File file(path, O_RDONLY);
  const auto check_size = [&](int64_t size) {
    if (size <= max_bytes) return;
    throw BadInput("{}: found {} bytes or more, expected at most {}", path.string(), size,
                   format_bytes(max_bytes));
  };
  check_size(file.size());
  std::string bytes;
  std::array<char, 1 << 16> block;
  while (const ssize_t count = read(file.descriptor(), block.data(), block.size())) {
    if (count < 0) file.fail("read");
    bytes.append(block.data(), count);
    check_size(std::ssize(bytes));
  }
  return bytes;
}

std::span<const std::byte> read_directly(const std::filesystem::path& path,
                                         std::span<std::byte> room) {
  constexpr size_t kBlock = kDirectReadSlack / 2;
  room = room.subspan(-reinterpret_cast<uintptr_t>(room.data()) % kBlock);
  File file(path, O_RDONLY);
  file.bypass_cache();
  const int64_t count = file.try_read_at(0, room.first(room.size() / kBlock * kBlock));
  if (count < 0) file.fail("read");
  return room.first(count);
}

void write_file(const std::filesystem::path& path, std::string_view bytes) {
  const File draft(fmt::format("{}.{}.incomplete", path.string(), getpid()),
                   O_WRONLY | O_CREAT | O_TRUNC);
  try {
    draft.write_at(0, bytes);
    if (rename(draft.path().c_str(), path.c_str()) != 0) draft.fail("rename");
  } catch (const Error&) {
    unlink(draft.path().c_str());
    throw;
  }
}

std::filesystem::path replaceable(const std::filesystem::path& path) {
  if (exists(path) && !is_regular_file(path)) {
    throw BadInput("{}: found a folder, pipe or device, expected a file to write", path.string());
  }
  return weakly_canonical(path);
}

MappedFile::MappedFile(const std::filesystem::path& path) {
  if (exists(path) && !is_regular_file(path)) {
    throw BadInput("{}: found a folder, pipe or device, expected a file", path.string());
  }
  const File file(path, O_RDONLY);
  const int64_t size = file.size();
  if (size == 0) return;  // mmap refuses an empty range
  void* const start = mmap(nullptr, size, PROT_READ, MAP_SHARED, file.descriptor(), 0);
  if (start == MAP_FAILED) file.fail("map");
  prefer_huge_pages(start, size);
  bytes_ = {static_cast<const std::byte*>(start), static_cast<size_t>(size)};
}

MappedFile::~MappedFile() {
  if (!bytes_.empty()) munmap(const_cast<std::byte*>(bytes_.data()), bytes_.size());
}

}  // namespace longskim
