// Stands in front of the CPU's back end, and reads each op's weights from the files in time for it.
#pragma once

#include "engine/disk/experts_from_disk.h"
#include "engine/disk/rows_from_disk.h"
#include "engine/disk/strips_from_disk.h"
#include "engine/weights.h"
#include "kernels/forwarding_backend.h"

namespace longskim {

// Since the start.
struct DiskTraffic : ExpertTraffic {
  int64_t bytes_read = 0;
  double reading_seconds = 0;  // with a read under way

  DiskTraffic since(const DiskTraffic& earlier) const;
};

class StreamedWeights final : public ForwardingBackend {
 public:
  // Reads the resident weights. All but the plan must outlive this.
  StreamedWeights(Backend& cpu, const Checkpoint& checkpoint, Weights& weights, StreamPlan plan,
                  Budget& budget);

  // Throws ReadFailure. The next step starts afresh.
  void submit(const Op& op) override;

  // Passes on only the weights that this does not read.
  void place(int32_t weight_id, const StoredMatrix& stored, WeightUse use) override;

  // A wait for the disk counts towards the op that waited.
  StageTimes take_stage_times() override;

  const StreamPlan& plan() const { return plan_; }
  DiskTraffic traffic() const;

  // As measured so far, if need be by reading some weights now.
  double disk_bytes_per_s();

  // What a step of so many tokens reads, if every expert is as likely as any other.
  double bytes_read_by(int64_t rows, bool with_cache_filled) const;

 private:
  std::vector<StoredMatrix> cut_into_entries();
  void read_resident();
  bool stream(const Op& op);

  const StreamPlan plan_;
  const std::vector<StoredMatrix> mapped_;  // by id, as are the next
  std::vector<int32_t> first_entry_;
  int32_t strip_count_ = 0;
  const ReadRoom resident_;
  DirectReader reader_;
  MatrixCache cache_;
  ExpertsFromDisk experts_;
  StripsFromDisk strips_;
  RowsFromDisk rows_;
  StageTimes waits_taken_;
};

}  // namespace longskim
