#include "checkpoint/matrix_cache.h"

#include <algorithm>
#include <utility>

namespace longskim {
namespace {

constexpr float kUsesOfEmptySlot = -1;

// Enough for a token's experts in one layer and the next. A long prompt passes through this many
// slots, and leaves the rest as they were.
constexpr int64_t kUsualWindow = 64;

// Counts are halved after so many uses for each slot: some hundreds of tokens.
constexpr int64_t kUsesBetweenFadings = 64;

}  // namespace

MatrixCache::MatrixCache(DirectReader& reader, std::span<const StoredMatrix> mapped, int64_t slots,
                         int64_t slot_bytes, Budget& budget)
    : reader_(reader),
      slot_bytes_(slot_bytes),
      window_(std::max({slots / 8, std::min(slots / 4, kUsualWindow), kLeastSlots / 2})),
      room_(budget, slots * slot_bytes, "the cache of weights"),
      slots_(slots) {
  LONGSKIM_CHECK(slots >= kLeastSlots);
  entries_.reserve(mapped.size());
  for (const StoredMatrix& matrix : mapped) {
    LONGSKIM_CHECK(ReadRoom::bytes_for(matrix) <= slot_bytes);
    entries_.push_back({matrix});
  }
  for (int32_t slot = 0; slot < slots; ++slot) idle_.emplace(kUsesOfEmptySlot, slot);
  now_.reserve(mapped.size());
  ahead_.reserve(mapped.size());
}

MatrixCache::~MatrixCache() {
  for (Slot& slot : slots_) reader_.give_up(slot.fetch);
  for (Slot& slot : slots_) reader_.settle(slot.fetch);
}

void MatrixCache::hold(int32_t index) {
  Entry& entry = entries_[index];
  LONGSKIM_CHECK(!idle_.empty());
  const auto ranked = entry.slot >= 0 ? idle_.find({entry.uses, entry.slot}) : idle_.begin();
  const int32_t number = ranked->second;
  Slot& slot = slots_[number];
  slot.out_of_ranking = idle_.extract(ranked);
  if (entry.slot < 0) {
    if (slot.entry >= 0) entries_[slot.entry].slot = -1;
    slot.entry = index;
    entry.slot = number;
    const bool is_ahead = entry.need == Need::kAhead;
    slot.origin = is_ahead ? Origin::kReadAhead : Origin::kReadOnDemand;
    reader_.start(slot.fetch, entry.mapped, room_.at(number * slot_bytes_),
                  is_ahead ? Urgency::kAhead : Urgency::kNow);
  }
  unused_reads_ += slot.origin != Origin::kKept;
}

void MatrixCache::want(int32_t index, Urgency urgency) {
  Entry& entry = entries_[index];
  const Need need = urgency == Urgency::kNow ? Need::kNow : Need::kAhead;
  if (need <= entry.need) return;
  const Need before = std::exchange(entry.need, need);
  if (is_held(entry)) return reader_.hurry(slots_[entry.slot].fetch);
  if (before == Need::kAhead) std::erase(ahead_, index);
  // One that is here and needed is held at once, unless that would leave reads no room.
  const bool has_room = std::ssize(idle_) > 1 + std::max<int64_t>(window_ - unused_reads_, 0);
  if (need == Need::kNow && entry.slot >= 0 && has_room) return hold(index);
  queue_of(need).push_back(index);
}

// One slot is always left idle, so that take() can go on whatever else is wanted.
void MatrixCache::read_on() {
  for (std::vector<int32_t>* queue : {&now_, &ahead_}) {
    auto next = queue->begin();
    while (next != queue->end() && idle_.size() > 1 && unused_reads_ < window_) hold(*next++);
    queue->erase(queue->begin(), next);
  }
}

bool MatrixCache::has_arrived(int32_t index) const {
  const Entry& entry = entries_[index];
  return is_held(entry) && reader_.has_ended(slots_[entry.slot].fetch);
}

MatrixCache::Taken MatrixCache::take(int32_t index) {
  want(index, Urgency::kNow);
  if (!is_held(entries_[index])) {
    std::erase(now_, index);
    hold(index);
  }
  Slot& slot = slots_[entries_[index].slot];
  const StoredMatrix& matrix = reader_.wait(slot.fetch);
  slot.was_taken = true;
  return {matrix, slot.origin};
}

void MatrixCache::release(int32_t index, float uses) {
  Entry& entry = entries_[index];
  const Need need = std::exchange(entry.need, Need::kNone);
  if (need == Need::kNone) return;
  if (!is_held(entry)) {
    std::erase(queue_of(need), index);
    return;
  }
  Slot& slot = slots_[entry.slot];
  unused_reads_ -= slot.origin != Origin::kKept;
  if (std::exchange(slot.was_taken, false)) slot.origin = Origin::kKept;
  entry.uses += uses;
  const bool is_whole = reader_.give_up(slot.fetch);
  slot.out_of_ranking.value().first = is_whole ? entry.uses : kUsesOfEmptySlot;
  idle_.insert(std::exchange(slot.out_of_ranking, {}));
  if (!is_whole) entry.slot = slot.entry = -1;

  uses_since_fading_ += uses;
  const int64_t span = std::max(std::ssize(slots_), std::ssize(entries_) / 8);
  if (uses_since_fading_ > kUsesBetweenFadings * span) fade_uses();
}

void MatrixCache::release_all() {
  for (int32_t index = 0; index < std::ssize(entries_); ++index) release(index);
}

// So that the cache follows a change of subject.
void MatrixCache::fade_uses() {
  uses_since_fading_ = 0;
  for (Entry& entry : entries_) entry.uses /= 2;
  Ranking faded;
  while (!idle_.empty()) {
    Ranking::node_type node = idle_.extract(idle_.begin());
    const int32_t entry = slots_[node.value().second].entry;
    if (entry >= 0) node.value().first = entries_[entry].uses;
    faded.insert(faded.end(), std::move(node));
  }
  idle_.swap(faded);
}

}  // namespace longskim
