// Runs products with routed experts that pass through the cache. Reading starts as soon as a layer
// has chosen. Experts that are here run first, and the others as they arrive.
#pragma once

#include "checkpoint/matrix_cache.h"
#include "engine/disk/routing_forecast.h"
#include "engine/disk/stream_plan.h"

namespace longskim {

// An expert's matrix counts once in each step that uses it.
struct ExpertTraffic {
  int64_t uses = 0;
  int64_t hits = 0;           // those that had been kept from an earlier step
  int64_t foreseen = 0;       // misses whose reading began before the layer chose
  int64_t missed_bytes = 0;   // without what was read ahead in vain
  double waited_seconds = 0;  // for the disk

  double hit_rate() const { return uses > 0 ? 1.0 * hits / uses : 1; }
};

class ExpertsFromDisk {
 public:
  // `first_entry` is where each weight starts in the cache. All must outlive this.
  ExpertsFromDisk(const StreamPlan& plan, std::span<const int32_t> first_entry, MatrixCache& cache,
                  Backend& backend);

  // To be shown every op: before it runs, and afterwards.
  void anticipate(const Op& op);
  void observe(const Op& op);

  void multiply(const ops::ExpertMatmul& op);

  // Of one step of so many tokens, if every expert were as likely as any other.
  double bytes_used(int64_t rows, std::span<const StoredMatrix> stored) const;

  const ExpertTraffic& traffic() const { return traffic_; }

 private:
  // While shared weights stream too, the disk has surer work than guesses.
  bool may_guess() const { return plan_.streamed_shared_bytes() == 0; }
  int32_t entry_of(const WeightBank& bank, int32_t expert) const {
    return first_entry_[bank.first.id + expert];
  }
  void count_choices(const Tensor& choices, std::vector<int32_t>& experts);
  void start_layer(const Tensor& choices);
  void read_ahead(const RoutedLayer& next, int64_t rows);
  void read_guessed(const RoutedLayer& layer, const Tensor& choices);
  void replace_guesses();
  void bring_in(const WeightBank& bank, int32_t expert);

  const StreamPlan& plan_;
  const std::span<const int32_t> first_entry_;
  MatrixCache& cache_;
  Backend& backend_;
  const std::span<const RoutedLayer> layers_;
  RoutingForecast forecast_;
  ExpertTraffic traffic_;

  std::vector<int32_t> tokens_of_expert_;
  std::vector<int32_t> chosen_, guessed_, pending_, wave_;  // experts
  std::vector<int32_t> guesses_, new_guesses_;              // entries of the cache
};

}  // namespace longskim
