// One model's folder of checksummed files, in a store of capped size that processes may share.
//
// A file is "longskim", a 64-bit version, the payload, and the XXH3 of the folder's and the file's
// names and the payload. It is written under another name and renamed, and never changes. Since the
// checksum is what vouches for it, nothing is synced or locked.
#pragma once

#include <condition_variable>
#include <deque>
#include <functional>
#include <memory>
#include <set>
#include <thread>
#include <vector>

#include "base/file.h"

namespace longskim {

class CacheFiles {
 public:
  // `limit` bytes are for all the folders beside this one together.
  CacheFiles(std::filesystem::path folder, int64_t limit);
  ~CacheFiles();

  // Calls `use` with the sorted names: those found at the start, and those written since.
  auto with_names(const auto& use) const {
    const std::lock_guard lock(mutex_);
    return use(names_);
  }
  bool has(const std::string& name) const;

  // Whether the file was there and whole, and `use` took its payload. A damaged one is removed.
  using Use = std::function<bool(std::span<const std::byte>)>;
  bool read(const std::string& name, const Use& use);

  // The same, for many files of a known size. `room` is kSlack longer than the payload.
  static constexpr int64_t kSlack = kDirectReadSlack + 64;
  bool read_into(std::span<std::byte> room, const std::string& name, const Use& use);

  // These queue work for the writing thread. A file is the pieces from `first` to `last`, and one
  // that is left unfinished is dropped.
  void write(const std::string& name, std::string piece, bool first, bool last);
  void mark_used(std::vector<std::string> names);  // the later ones will be removed sooner

  bool has_room() const;
  void drain();

 private:
  class Draft;

  bool pass_on(const std::string& name, const std::function<std::span<const std::byte>()>& fetch,
               const Use& use);
  void enqueue(int64_t bytes, std::function<void()> task);
  void work();
  void write_now(const std::string& name, std::string_view piece, bool first, bool last);
  void trim();
  void forget(const std::string& name);

  const std::filesystem::path folder_;
  const int64_t limit_;

  mutable std::mutex mutex_;
  std::condition_variable changed_;
  std::set<std::string> names_;
  std::deque<std::pair<int64_t, std::function<void()>>> tasks_;  // the first is being run
  int64_t queued_bytes_ = 0;
  bool closing_ = false;

  // The writing thread's own.
  std::unique_ptr<Draft> draft_;
  int64_t stored_bytes_ = 0;
  bool has_complained_ = false;
  std::thread writer_;
};

}  // namespace longskim
