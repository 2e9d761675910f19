// Look-ups in tables that stay on the disk: embeddings, and n-gram tables.
#pragma once

#include "checkpoint/direct_reader.h"
#include "engine/disk/stream_plan.h"

namespace longskim {

class RowsFromDisk {
 public:
  // All must outlive this.
  RowsFromDisk(const StreamPlan& plan, DirectReader& reader, Backend& backend, Budget& budget);
  ~RowsFromDisk();
  RowsFromDisk(const RowsFromDisk&) = delete;
  RowsFromDisk& operator=(const RowsFromDisk&) = delete;

  void look_up(const ops::Lookup& op, const StoredMatrix& mapped);

 private:
  DirectReader& reader_;
  Backend& backend_;
  const int64_t row_room_;
  const ReadRoom room_;
  std::vector<DirectReader::Fetch> fetches_;  // a ring
};

}  // namespace longskim
