// Files, read, mapped and written. Every failure is a BadInput that names the path and the cause.
#pragma once

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <functional>
#include <span>
#include <string>
#include <string_view>

namespace longskim {

// Owns a file descriptor.
class File {
 public:
  // `flags` and `mode` are those of open(2).
  File(std::filesystem::path path, int flags, int mode = 0666);
  ~File();
  File(const File&) = delete;
  File& operator=(const File&) = delete;

  int descriptor() const { return descriptor_; }
  const std::filesystem::path& path() const { return path_; }
  int64_t size() const;
  void write_at(int64_t offset, std::string_view bytes) const;

  // From here on, reads leave nothing in the system's cache, so they push no weights out. They go
  // past it, which is faster, where the file system allows. They must be in whole, aligned pages.
  void bypass_cache();

  // As pread(2): the count of bytes, or -1 with errno set.
  int64_t try_read_at(int64_t offset, std::span<std::byte> target) const;

  // Gives `consume` the whole file in order. Several threads read ahead, and call it in turn.
  void read_in_blocks(const std::function<void(std::string_view)>& consume) const;

  // Writes the file through to the disk and lets go of its cached pages. Writing leaves small pages
  // in the cache, while a mapping reads the file back as huge ones, which stream faster.
  void settle() const;

  // Throws for the current errno: "cannot <action> <path>: <cause>".
  [[noreturn]] void fail(std::string_view action) const;

 private:
  std::filesystem::path path_;
  int descriptor_;
  bool drops_pages_read_ = false;
};

// Reads to the end, so pipes work too. A file past `max_bytes` is refused.
std::string read_file(const std::filesystem::path& path, int64_t max_bytes);

// Reads a file into `room`, past the system's cache. The room must be kDirectReadSlack longer than
// the file, or only its start is read.
inline constexpr int64_t kDirectReadSlack = 8192;
std::span<const std::byte> read_directly(const std::filesystem::path& path,
                                         std::span<std::byte> room);

// Replaces `path` by rename, so a reader sees the old bytes or the new ones.
void write_file(const std::filesystem::path& path, std::string_view bytes);

// Renaming onto a link, a pipe or a device would replace it, not write to it. So for a path that
// the user names, this follows links, and refuses all but a file or a new name.
std::filesystem::path replaceable(const std::filesystem::path& path);

// A read-only mapping of a whole file.
class MappedFile {
 public:
  explicit MappedFile(const std::filesystem::path& path);
  ~MappedFile();
  MappedFile(const MappedFile&) = delete;
  MappedFile& operator=(const MappedFile&) = delete;

  std::span<const std::byte> bytes() const { return bytes_; }

 private:
  std::span<const std::byte> bytes_;
};

}  // namespace longskim
