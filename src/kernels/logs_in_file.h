// Keeps pages of state in a mapped file, for logs of which a token reads only a selection.
//
// Each op's blocks are asked for all at once before it runs. They are counted, and past a limit
// they are written back and dropped, so the system's cache stays within the budget.
#pragma once

#include <mutex>

#include "base/watched_file.h"
#include "kernels/forwarding_backend.h"

namespace longskim {

class LogsInFile final : public ForwardingBackend {
 public:
  // What goes to the file: anything that is allocated at this place.
  static constexpr Place kPlace{.pinned = true};

  struct Size {
    int64_t pages;
    int64_t page_bytes;
    int64_t largest_log_bytes;  // within a page

    // The most that is ever in memory.
    int64_t cached_bytes() const;
  };

  // The file has no name, and takes all its room in `folder` at once.
  LogsInFile(Backend& next, const std::filesystem::path& folder, const Size& size, Budget& budget);

  // These three throw BadInput once the disk has failed, after which nothing can be served.
  void submit(const Op& op) override;
  void download(Address source, std::span<std::byte> bytes) override;
  void upload(Address target, std::span<const std::byte> bytes) override;

  std::unique_ptr<Allocation> allocate_at(Place place, int64_t bytes,
                                          std::string_view purpose) override;
  bool uploads_in_parallel() const override { return false; }
  StageTimes take_stage_times() override;

 private:
  class Page;
  struct Unmap {
    size_t bytes;
    void operator()(std::byte* start) const;
  };

  bool holds(const void* data) const;
  void expect(const void* data, int64_t bytes);
  void expect_rows(const ops::Attend& op);
  void expect_rows(const ops::Append& op);
  void after_use();

  const Size size_;
  const Budget::Claim cached_;
  const File file_;
  const std::unique_ptr<std::byte, Unmap> mapping_;
  const MappingGuard guard_;
  std::mutex mutex_;  // any thread may let go of a page
  std::vector<int64_t> free_pages_;
  std::vector<bool> is_cached_;  // by block
  int64_t cached_blocks_ = 0;
  bool has_lost_writes_ = false;
  double seconds_ = 0;
};

}  // namespace longskim
