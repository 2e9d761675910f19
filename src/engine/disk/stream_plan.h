// Which weights stay in memory and which are read from the files as they are needed.
#pragma once

#include "engine/disk/routing_forecast.h"
#include "engine/survey.h"

namespace longskim {

enum class Keeping : uint8_t {
  kAsPlaced,  // a vector, a table of ids, or something that is not in the files, as int8 is
  kResident,  // read once, at the start
  kExpert,    // through the cache, whole
  kInStrips,  // through the cache, some rows at a time
  kInRows,    // a table that is only looked up: just the rows that a step names
};

class StreamPlan {
 public:
  // Starts with the least memory that works. `stored` is by Weight::id, and need have no
  // addresses. Weights that are `elsewhere` (which may be empty) are neither counted nor read.
  StreamPlan(const Model& model, std::span<const StoredMatrix> stored,
             const std::vector<bool>& elsewhere);

  int64_t bytes() const;

  // More bytes that would make every shared weight resident.
  int64_t bytes_for_shared() const { return bytes_for_shared_; }

  // Gives `bytes` more to shared weights, and what is left to the cache.
  void spend(int64_t bytes);

  Keeping keeping(int32_t id) const { return keeping_[id]; }
  int64_t strip_rows(int32_t id) const;

  // Matrices that are not experts, in the order of their first use.
  std::span<const int32_t> shared() const { return shared_; }

  int64_t slots() const { return slots_; }
  int64_t slot_bytes() const { return slot_bytes_; }
  int64_t resident_room() const { return resident_room_; }
  int64_t row_room() const { return row_room_; }
  int64_t rows_at_once() const;

  // Those of a step, and then those of a draft.
  std::span<const RoutedLayer> routed_layers() const { return routed_layers_; }
  std::span<const RoutedLayer> routed_in_a_step() const {
    return routed_layers().first(in_a_step_);
  }

  int64_t expert_bytes() const { return expert_bytes_; }
  int64_t streamed_shared_bytes() const { return streamed_shared_bytes_; }
  int64_t looked_up_bytes() const { return looked_up_bytes_; }

  // Of all the weights that are not kAsPlaced, less the tables that stay on the host.
  int64_t bytes_read_directly() const { return bytes_read_directly_; }

  // As if every expert were as likely as any other.
  double share_of_experts_cached() const;

 private:
  void note_uses(std::span<const Op> ops);
  void note_use(const Op& op);
  void note_product(const Weight& weight, int64_t rows_together);

  std::span<const StoredMatrix> stored_;
  std::vector<Keeping> keeping_;
  std::vector<int64_t> rows_together_;  // a strip is a multiple of this many
  std::vector<int32_t> shared_;
  int64_t placed_bytes_ = 0, resident_room_ = 0, bytes_for_shared_ = 0;
  int64_t slots_, slot_bytes_ = 0, row_room_ = 0;
  int64_t expert_matrices_ = 0, expert_room_ = 0;
  std::vector<RoutedLayer> routed_layers_;
  size_t in_a_step_ = 0;
  int64_t expert_bytes_ = 0, streamed_shared_bytes_ = 0, looked_up_bytes_ = 0;
  int64_t bytes_read_directly_ = 0;
};

}  // namespace longskim
