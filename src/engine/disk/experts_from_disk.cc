#include "engine/disk/experts_from_disk.h"

#include <algorithm>
#include <array>
#include <cmath>

#include "engine/disk/waiting.h"

namespace longskim {
namespace {

// A prompt says which experts its reply will want, but must not outvote the reply itself.
constexpr float kMostTokensCounted = 32;

double share_chosen(const RoutedLayer& layer, int64_t rows) {
  return 1 - std::pow(1 - 1.0 * layer.chosen / layer.banks[0].count, rows);
}

}  // namespace

ExpertsFromDisk::ExpertsFromDisk(const StreamPlan& plan, std::span<const int32_t> first_entry,
                                 MatrixCache& cache, Backend& backend)
    : plan_(plan),
      first_entry_(first_entry),
      cache_(cache),
      backend_(backend),
      layers_(plan.routed_layers()),
      forecast_(backend, RouterLimits(layers_)),
      tokens_of_expert_(RouterLimits(layers_).experts) {
  for (auto* list : {&chosen_, &guessed_, &pending_, &wave_})
    list->reserve(tokens_of_expert_.size());
  for (auto* list : {&guesses_, &new_guesses_}) list->reserve(3 * tokens_of_expert_.size());
}

void ExpertsFromDisk::anticipate(const Op& op) {
  const auto* norm = std::get_if<ops::Norm>(&op);
  if (!norm || !may_guess()) return;
  const auto layer = std::ranges::find(layers_, norm->weight.id, &RoutedLayer::attention_norm_id);
  if (layer == layers_.end()) return;
  if (const Tensor guess = forecast_.guess_from(norm->x, *layer)) read_guessed(*layer, guess);
}

void ExpertsFromDisk::observe(const Op& op) {
  forecast_.observe(op);
  if (const auto* shares = std::get_if<ops::ShareExperts>(&op)) start_layer(shares->choices);
}

// Lists each once, in the order of appearance.
void ExpertsFromDisk::count_choices(const Tensor& choices, std::vector<int32_t>& experts) {
  experts.clear();
  std::ranges::fill(tokens_of_expert_, 0);
  std::array<int32_t, 1024> buffer;
  const Tensor all = choices ? choices.reshaped(1) : Tensor{};
  for (int64_t first = 0; first < all.rows; first += std::ssize(buffer)) {
    const auto piece = std::span(buffer).first(std::min(std::ssize(buffer), all.rows - first));
    backend_.download(all.address + first * all.pitch, std::as_writable_bytes(piece));
    for (const int32_t expert : piece) {
      if (tokens_of_expert_[expert]++ == 0) experts.push_back(expert);
    }
  }
}

void ExpertsFromDisk::start_layer(const Tensor& choices) {
  const auto layer = std::ranges::find(layers_, forecast_.router_id(), [](const RoutedLayer& each) {
    return each.project.weight.id;
  });
  count_choices(choices, chosen_);
  std::ranges::sort(chosen_);  // as they lie in the file
  for (const WeightBank& bank : layer->banks) {
    for (const int32_t expert : chosen_) cache_.want(entry_of(bank, expert), Urgency::kNow);
  }
  replace_guesses();  // by none
  if (!layer->has_next) return;
  read_ahead(layer[1], choices.rows);
  count_choices(choices, guessed_);  // for the counts, which guessing wrote over
}

void ExpertsFromDisk::read_ahead(const RoutedLayer& next, int64_t rows) {
  if (rows > RoutingForecast::kMostRows && share_chosen(next, rows) > 0.9) {
    for (const WeightBank& bank : next.banks) {
      for (int32_t expert = 0; expert < bank.count; ++expert) {
        new_guesses_.push_back(entry_of(bank, expert));
      }
    }
    replace_guesses();
  } else if (may_guess()) {
    read_guessed(next, forecast_.guess_from_last_router(next));
  }
}

void ExpertsFromDisk::read_guessed(const RoutedLayer& layer, const Tensor& choices) {
  count_choices(choices, guessed_);
  for (const int32_t expert : guessed_) {
    for (const WeightBank& bank : layer.banks) new_guesses_.push_back(entry_of(bank, expert));
  }
  replace_guesses();
}

void ExpertsFromDisk::replace_guesses() {
  for (const int32_t entry : guesses_) {
    if (cache_.is_wanted_ahead(entry) && std::ranges::count(new_guesses_, entry) == 0) {
      cache_.release(entry);
    }
  }
  guesses_.swap(new_guesses_);
  new_guesses_.clear();
  for (const int32_t entry : guesses_) cache_.want(entry, Urgency::kAhead);
  cache_.read_on();
}

void ExpertsFromDisk::bring_in(const WeightBank& bank, int32_t expert) {
  const MatrixCache::Taken taken =
      wait_for(entry_of(bank, expert), cache_, backend_, traffic_.waited_seconds);
  ++traffic_.uses;
  traffic_.hits += taken.origin == MatrixCache::Origin::kKept;
  traffic_.foreseen += taken.origin == MatrixCache::Origin::kReadAhead;
  if (taken.origin != MatrixCache::Origin::kKept) {
    traffic_.missed_bytes += stored_bytes(taken.matrix);
  }
  backend_.place(bank.first.id + expert, taken.matrix, WeightUse::kMatrix);
  wave_.push_back(expert);
}

// The op passes over experts that are not placed, and no row depends on which others run with it.
void ExpertsFromDisk::multiply(const ops::ExpertMatmul& op) {
  const WeightBank& bank = op.weights;
  const float worth = std::min(1.0F, kMostTokensCounted / op.choices.rows);
  const auto end_wave = [&] {
    for (const int32_t expert : wave_) {
      backend_.place(bank.first.id + expert, {}, WeightUse::kMatrix);
      cache_.release(entry_of(bank, expert), worth * tokens_of_expert_[expert]);
    }
    wave_.clear();
  };
  try {
    for (pending_ = chosen_; !pending_.empty(); cache_.read_on()) {
      // Half the window stays with the disk.
      std::erase_if(pending_, [&](int32_t expert) {
        if (2 * std::ssize(wave_) >= cache_.window()) return false;
        if (!cache_.has_arrived(entry_of(bank, expert))) return false;
        bring_in(bank, expert);
        return true;
      });
      if (wave_.empty()) {
        bring_in(bank, pending_.front());
        pending_.erase(pending_.begin());
      }
      backend_.submit(op);
      end_wave();
    }
  } catch (const ReadFailure&) {
    end_wave();
    throw;
  }
}

double ExpertsFromDisk::bytes_used(int64_t rows, std::span<const StoredMatrix> stored) const {
  double bytes = 0;
  for (const RoutedLayer& layer : plan_.routed_in_a_step()) {
    for (const WeightBank& bank : layer.banks)
      bytes += share_chosen(layer, rows) * bank.count * stored_bytes(stored[bank.first.id]);
  }
  return bytes;
}

}  // namespace longskim
