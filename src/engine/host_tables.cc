#include "engine/host_tables.h"

#include "base/stored_values.h"

namespace longskim {

bool HostTables::run(const Op& op, Backend& gpus) {
  constexpr int64_t kRowsAtOnce = 1024;
  const auto* lookup = std::get_if<ops::Lookup>(&op);
  if (!lookup || !tables_.contains(lookup->table.id)) return false;
  const StoredMatrix& table = tables_.at(lookup->table.id);
  const Tensor out = lookup->out.reshaped(table.cols);
  ids_.resize(out.rows);
  gpus.download(lookup->ids.reshaped(1).address, std::as_writable_bytes(std::span(ids_)));
  for (int64_t first = 0; first < out.rows; first += kRowsAtOnce) {
    rows_.clear();
    for (int64_t row = first; row < std::min(first + kRowsAtOnce, out.rows); ++row) {
      for (int64_t col = 0; col < table.cols; ++col)
        rows_.push_back(value_at(table, ids_[row], col));
    }
    gpus.upload(out.address + first * out.pitch, std::as_bytes(std::span(rows_)));
  }
  return true;
}

}  // namespace longskim
