// Copies matrices out of a checkpoint's files, past the system's cache, many reads at a time.
// Plain threads do the reading, since containers often forbid io_uring.
#pragma once

#include <array>
#include <condition_variable>
#include <exception>
#include <mutex>
#include <thread>
#include <vector>

#include "base/budget.h"
#include "base/stage_timer.h"
#include "base/stored_matrix.h"
#include "checkpoint/checkpoint.h"

namespace longskim {

// `first` starts a block of scales, unless `count` is 1.
StoredMatrix rows_of(const StoredMatrix& matrix, int64_t first, int64_t count);

// Memory that a direct read can fill.
class ReadRoom {
 public:
  static int64_t charge_for(int64_t bytes) { return bytes + kDiskBlockBytes; }

  // What a matrix needs, wherever in a file it lies. A multiple of kDiskBlockBytes.
  static int64_t bytes_for(const StoredMatrix& matrix);

  ReadRoom(Budget& budget, int64_t bytes, std::string_view purpose)
      : buffer_(budget, charge_for(bytes), purpose) {}

  std::byte* at(int64_t offset) const {
    return buffer_.data<std::byte>() +
           -reinterpret_cast<uintptr_t>(buffer_.data()) % kDiskBlockBytes + offset;
  }

 private:
  Buffer buffer_;
};

enum class Urgency {
  kAhead,  // only while the disk has nothing else to do
  kNow,
};

// One thread calls. Nothing is allocated after the start.
class DirectReader {
 public:
  // The reading of one matrix. It and its room must stay until settle() or wait() has returned.
  class Fetch {
    friend DirectReader;

    struct Extent {
      const WatchedFile* file;
      int64_t offset, piece_bytes;
      std::span<std::byte> target;  // what no thread has taken yet
    };

    bool has_more() const { return !extents_[0].target.empty() || !extents_[1].target.empty(); }

    StoredMatrix copy_;
    std::array<Extent, 2> extents_{};  // the values and the scales
    int running_ = 0;
    std::exception_ptr failure_;
    Fetch* next_ = nullptr;  // in its queue
  };

  struct Totals {
    int64_t bytes = 0;
    double busy_seconds = 0;
  };

  explicit DirectReader(const Checkpoint& checkpoint);
  ~DirectReader() { stop(); }

  // `mapped` lies in the checkpoint's mappings, which are not touched.
  void start(Fetch& fetch, const StoredMatrix& mapped, std::byte* room, Urgency urgency);
  void hurry(Fetch& fetch);

  bool has_ended(const Fetch& fetch) const;

  // The copy. Throws ReadFailure.
  const StoredMatrix& wait(Fetch& fetch);

  // Drops the reads that have not begun. False if the copy will therefore not be whole.
  bool give_up(Fetch& fetch);

  // Gives up, and waits for the reads that had begun.
  void settle(Fetch& fetch);

  Totals totals() const;

 private:
  struct Queue {
    Fetch* first = nullptr;
    Fetch* last = nullptr;

    void append(Fetch& fetch);
    bool remove(Fetch& fetch);
  };

  bool drop(Fetch& fetch);
  Queue* queue_to_serve();
  void work();
  void stop();

  const Checkpoint& checkpoint_;
  mutable std::mutex mutex_;
  std::condition_variable ordered_, ended_;
  Queue now_, ahead_;
  int running_ = 0;
  Stopwatch busy_;
  Totals totals_;
  bool is_stopping_ = false;
  std::vector<std::thread> threads_;
};

}  // namespace longskim
