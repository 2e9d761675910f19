// A file that is in use for a long time, mapped or read directly, and may fail or change meanwhile.
#pragma once

#include <atomic>

#include "base/error.h"
#include "base/file.h"
#include "base/mapping_guard.h"

namespace longskim {

// What was computed from the file since its last good check must be dropped.
class ReadFailure : public BadInput {
  using BadInput::BadInput;
};

// A direct read's offset, length and target are multiples of this.
inline constexpr int64_t kDiskBlockBytes = 4096;

// Any thread may call.
class WatchedFile {
 public:
  explicit WatchedFile(const std::filesystem::path& path);

  // Always safe to read, and right if check() passes afterwards.
  std::span<const std::byte> bytes() const { return mapping_.bytes(); }

  // Throws ReadFailure, now and ever after, if a mapped page could not be read, or the file has
  // been cut short or written to. A file that was only renamed, replaced or removed is intact.
  void check() const;

  // Past the system's cache. The last block may pass the end of the file. Throws ReadFailure.
  void read(int64_t offset, std::span<std::byte> target) const;

  // Of a part of bytes(): touching it will bring in one small page, not megabytes.
  static void expect_scattered_reads(std::span<const std::byte> part);

  // Gives back the cached pages that no other process has mapped.
  void forget_pages() const;

 private:
  int64_t time_of_last_write() const;

  const MappedFile mapping_;
  const MappingGuard guard_;
  File file_;
  const int64_t written_at_;
  mutable std::atomic<bool> has_changed_{false};
};

}  // namespace longskim
