// A bounded cache of a checkpoint's matrices, which keeps those that are used most often.
//
// Recency would be the wrong guide: a step walks through the layers in a cycle, so what was used
// longest ago is what is needed next.
#pragma once

#include <set>

#include "checkpoint/direct_reader.h"

namespace longskim {

// A matrix is wanted, then taken, then released. Nothing is allocated after the start.
class MatrixCache {
 public:
  static constexpr int64_t kLeastSlots = 8;

  enum class Origin { kKept, kReadAhead, kReadOnDemand };

  struct Taken {
    const StoredMatrix& matrix;  // until it is released
    Origin origin;
  };

  // Matrices go by their index in `mapped`. Each must fit a slot, by ReadRoom::bytes_for.
  MatrixCache(DirectReader& reader, std::span<const StoredMatrix> mapped, int64_t slots,
              int64_t slot_bytes, Budget& budget);
  ~MatrixCache();
  MatrixCache(const MatrixCache&) = delete;
  MatrixCache& operator=(const MatrixCache&) = delete;

  int64_t size() const { return std::ssize(entries_); }

  // How many may have been read for use and not yet released.
  int64_t window() const { return window_; }

  // Any number may be wanted. Urgency only ever rises.
  void want(int32_t index, Urgency urgency);
  bool is_wanted_ahead(int32_t index) const { return entries_[index].need == Need::kAhead; }

  // Starts reading what is wanted, in order, as far as there is room.
  void read_on();

  bool has_arrived(int32_t index) const;

  // Waits if need be. Only one that had not arrived may be out at a time. Throws ReadFailure.
  Taken take(int32_t index);

  // In any state. `uses` adds to its claim to stay.
  void release(int32_t index, float uses = 0);
  void release_all();

 private:
  enum class Need : uint8_t { kNone, kAhead, kNow };
  using Ranking = std::set<std::pair<float, int32_t>>;  // uses and slot

  struct Entry {
    StoredMatrix mapped;
    float uses = 0;  // remembered while it is not here
    int32_t slot = -1;
    Need need = Need::kNone;
  };

  struct Slot {
    DirectReader::Fetch fetch;
    int32_t entry = -1;
    Origin origin = Origin::kKept;
    bool was_taken = false;
    Ranking::node_type out_of_ranking;  // set while it is held against eviction
  };

  bool is_held(const Entry& entry) const {
    return entry.slot >= 0 && !slots_[entry.slot].out_of_ranking.empty();
  }
  std::vector<int32_t>& queue_of(Need need) { return need == Need::kNow ? now_ : ahead_; }
  void hold(int32_t index);
  void fade_uses();

  DirectReader& reader_;
  const int64_t slot_bytes_, window_;
  const ReadRoom room_;
  std::vector<Entry> entries_;
  std::vector<Slot> slots_;
  Ranking idle_;                      // the first is the next to go
  std::vector<int32_t> now_, ahead_;  // wanted, and not yet held
  int64_t unused_reads_ = 0;          // held slots that were read for their coming use
  double uses_since_fading_ = 0;
};

}  // namespace longskim
