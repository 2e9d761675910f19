#include "engine/disk/streamed_weights.h"

#include <algorithm>
#include <iterator>
#include <utility>

#include "base/arithmetic.h"
#include "base/console.h"
#include "base/interrupt.h"

namespace longskim {

DiskTraffic DiskTraffic::since(const DiskTraffic& earlier) const {
  return {{uses - earlier.uses, hits - earlier.hits, foreseen - earlier.foreseen,
           missed_bytes - earlier.missed_bytes, waited_seconds - earlier.waited_seconds},
          bytes_read - earlier.bytes_read,
          reading_seconds - earlier.reading_seconds};
}

StreamedWeights::StreamedWeights(Backend& cpu, const Checkpoint& checkpoint, Weights& weights,
                                 StreamPlan plan, Budget& budget)
    : ForwardingBackend(cpu),
      plan_(std::move(plan)),
      mapped_(weights.stored().begin(), weights.stored().end()),
      first_entry_(mapped_.size(), -1),
      resident_(budget, plan_.resident_room(), "weights"),
      reader_(checkpoint),
      cache_(reader_, cut_into_entries(), plan_.slots(), plan_.slot_bytes(), budget),
      experts_(plan_, first_entry_, cache_, cpu),
      strips_(plan_, first_entry_, strip_count_, cache_, cpu),
      rows_(plan_, reader_, cpu, budget) {
  for (int32_t id = 0; id < std::ssize(mapped_); ++id) {
    if (plan_.keeping(id) == Keeping::kAsPlaced) continue;
    weights.leave_out(id);
    cpu.place(id, {}, WeightUse::kMatrix);
  }
  // The few weights that are read where they are mapped must not pull their neighbours in.
  for (const SafetensorsFile& file : checkpoint.files()) {
    WatchedFile::expect_scattered_reads(file.contents().bytes());
    file.contents().forget_pages();
  }
  read_resident();
}

std::vector<StoredMatrix> StreamedWeights::cut_into_entries() {
  std::vector<StoredMatrix> entries;
  for (const int32_t id : plan_.shared()) {
    if (plan_.keeping(id) != Keeping::kInStrips) continue;
    first_entry_[id] = static_cast<int32_t>(entries.size());
    const StoredMatrix& matrix = mapped_[id];
    const int64_t rows = plan_.strip_rows(id);
    for (int64_t first = 0; first < matrix.rows; first += rows) {
      entries.push_back(rows_of(matrix, first, std::min(rows, matrix.rows - first)));
    }
  }
  strip_count_ = static_cast<int32_t>(entries.size());
  for (int32_t id = 0; id < std::ssize(mapped_); ++id) {
    if (plan_.keeping(id) != Keeping::kExpert) continue;
    first_entry_[id] = static_cast<int32_t>(entries.size());
    entries.push_back(mapped_[id]);
  }
  return entries;
}

// Copied, not mapped: the system reads megabytes around a mapped page, and may drop it again.
void StreamedWeights::read_resident() {
  std::vector<int32_t> ids;
  std::ranges::copy_if(plan_.shared(), std::back_inserter(ids),
                       [&](int32_t id) { return plan_.keeping(id) == Keeping::kResident; });
  std::vector<DirectReader::Fetch> fetches(ids.size());
  ProgressBar progress("Reading weights", ProgressBar::Unit::kBytes, plan_.resident_room());
  try {
    for (int64_t i = 0, offset = 0; i < std::ssize(ids); ++i) {
      reader_.start(fetches[i], mapped_[ids[i]], resident_.at(offset), Urgency::kNow);
      offset += ReadRoom::bytes_for(mapped_[ids[i]]);
    }
    for (size_t i = 0; i < ids.size(); ++i) {
      throw_if_interrupted();
      next_.place(ids[i], reader_.wait(fetches[i]), WeightUse::kMatrix);
      progress.update(reader_.totals().bytes);
    }
  } catch (const std::exception&) {
    for (DirectReader::Fetch& fetch : fetches) reader_.give_up(fetch);
    for (DirectReader::Fetch& fetch : fetches) reader_.settle(fetch);
    throw;
  }
}

void StreamedWeights::place(int32_t weight_id, const StoredMatrix& stored, WeightUse use) {
  if (plan_.keeping(weight_id) == Keeping::kAsPlaced) next_.place(weight_id, stored, use);
}

// False for an op whose weights are in memory.
bool StreamedWeights::stream(const Op& op) {
  const auto is_kept = [&](const Weight& weight, Keeping keeping) {
    return plan_.keeping(weight.id) == keeping;
  };
  if (const auto* experts = std::get_if<ops::ExpertMatmul>(&op)) {
    experts_.multiply(*experts);
  } else if (const auto* product = std::get_if<ops::Matmul>(&op);
             product && is_kept(product->weight, Keeping::kInStrips)) {
    strips_.multiply(*product);
  } else if (const auto* transposed = std::get_if<ops::MatmulTransposed>(&op);
             transposed && is_kept(transposed->weight, Keeping::kInStrips)) {
    strips_.multiply(*transposed);
  } else if (const auto* lookup = std::get_if<ops::Lookup>(&op);
             lookup && (is_kept(lookup->table, Keeping::kInRows) ||
                        is_kept(lookup->table, Keeping::kInStrips))) {
    rows_.look_up(*lookup, mapped_[lookup->table.id]);
  } else {
    return false;
  }
  return true;
}

void StreamedWeights::submit(const Op& op) try {
  experts_.anticipate(op);
  if (!stream(op)) next_.submit(op);
  experts_.observe(op);
} catch (const ReadFailure&) {
  cache_.release_all();
  throw;
}

StageTimes StreamedWeights::take_stage_times() {
  StageTimes times = next_.take_stage_times();
  const auto add = [&](Stage stage, double so_far) {
    times[stage] += so_far - std::exchange(waits_taken_[stage], so_far);
  };
  add(Stage::kExperts, experts_.traffic().waited_seconds);
  add(Stage::kProject, strips_.waited_seconds());
  return times;
}

DiskTraffic StreamedWeights::traffic() const {
  const DirectReader::Totals totals = reader_.totals();
  return {experts_.traffic(), totals.bytes, totals.busy_seconds};
}

double StreamedWeights::disk_bytes_per_s() try {
  constexpr int64_t kEnoughToTime = 128 << 20;
  const int64_t count =
      std::min(cache_.size(), ceil_div(kEnoughToTime - reader_.totals().bytes, plan_.slot_bytes()));
  for (int32_t entry = 0; entry < count; ++entry) cache_.want(entry, Urgency::kNow);
  for (int32_t entry = 0; entry < count; ++entry) {
    cache_.read_on();
    cache_.take(entry);
    cache_.release(entry);
  }
  const DirectReader::Totals totals = reader_.totals();
  return totals.bytes / totals.busy_seconds;
} catch (const ReadFailure&) {
  cache_.release_all();
  throw;
}

double StreamedWeights::bytes_read_by(int64_t rows, bool with_cache_filled) const {
  const double missing = with_cache_filled ? 1 - plan_.share_of_experts_cached() : 1;
  return plan_.streamed_shared_bytes() + missing * experts_.bytes_used(rows, mapped_);
}

}  // namespace longskim
