#include "engine/disk/rows_from_disk.h"

#include <algorithm>
#include <array>

#include "base/stored_values.h"

namespace longskim {

RowsFromDisk::RowsFromDisk(const StreamPlan& plan, DirectReader& reader, Backend& backend,
                           Budget& budget)
    : reader_(reader),
      backend_(backend),
      row_room_(plan.row_room()),
      room_(budget, plan.rows_at_once() * row_room_, "rows of tables"),
      fetches_(plan.rows_at_once()) {}

RowsFromDisk::~RowsFromDisk() {
  for (DirectReader::Fetch& fetch : fetches_) reader_.settle(fetch);
}

void RowsFromDisk::look_up(const ops::Lookup& op, const StoredMatrix& mapped) {
  const int64_t ring = std::ssize(fetches_);
  std::array<float, 256> values;
  for (int64_t row = 0, started = 0; row < op.out.rows; ++row) {
    for (; started < std::min(row + ring, op.out.rows); ++started) {
      int32_t id = 0;
      backend_.download(op.ids.address + started * op.ids.pitch,
                        std::as_writable_bytes(std::span(&id, 1)));
      reader_.start(fetches_[started % ring], rows_of(mapped, id, 1),
                    room_.at(started % ring * row_room_), Urgency::kNow);
    }
    const StoredMatrix& stored = reader_.wait(fetches_[row % ring]);
    for (int64_t first = 0; first < op.out.cols; first += std::ssize(values)) {
      const int64_t count = std::min(std::ssize(values), op.out.cols - first);
      for (int64_t i = 0; i < count; ++i) values[i] = value_at(stored, 0, first + i);
      backend_.upload(op.out.row_range(row, 1).columns(first, count).address,
                      std::as_bytes(std::span(values).first(count)));
    }
  }
}

}  // namespace longskim
