#include "engine/on_ranks.h"

#include <fmt/format.h>

#include <algorithm>

#include "base/thread_seats.h"
#include "base/units.h"
#include "checkpoint/hub/digest.h"
#include "engine/cache/identity.h"
#include "engine/survey.h"

namespace longskim {
namespace {

using cluster::ExpertLayer;
using cluster::Fault;
using cluster::Offer;
using cluster::Order;
using cluster::Range;
using cluster::Ranks;

int64_t bytes_of_expert(const ExpertLayer& layer, int32_t expert,
                        std::span<const StoredMatrix> stored) {
  int64_t bytes = 0;
  for (const WeightBank& bank : layer.weights.banks())
    bytes += stored_bytes(stored[bank.first.id + expert]);
  return bytes;
}

// Calls visit(id) for each weight of those experts.
template <class Visit>
void for_each_weight(const ExpertLayer& layer, Range experts, const Visit& visit) {
  for (const WeightBank& bank : layer.weights.banks()) {
    for (int32_t expert = experts.first; expert < experts.end; ++expert)
      visit(bank.first.id + expert);
  }
}

// What must be the same on every rank. The number of threads, which follows a comma, need not.
Offer describe_rank(const Checkpoint& checkpoint, const Backend& backend) {
  const std::string kernels = backend.description();
  Offer offer;
  offer.weights = decltype(offer.weights)(
      hub::sha256(read_model_config(checkpoint.folder()).dump() + sketch_of_weights(checkpoint)));
  offer.kernels = decltype(offer.kernels)(
      fmt::format("{} of longskim {}", kernels.substr(0, kernels.find(',')), LONGSKIM_VERSION));
  return offer;
}

std::string name_of(const Ranks& ranks, int rank) {
  return fmt::format("rank {} on {}", rank, ranks.host(rank));
}

// From kOpen to kClose. The ranks hold one model at a time.
class OpenRanks {
 public:
  explicit OpenRanks(Ranks& ranks) : ranks_(ranks) { tell_all(ranks, Order{Order::Kind::kOpen}); }
  ~OpenRanks() { tell_all(ranks_, Order{Order::Kind::kClose}); }
  OpenRanks(const OpenRanks&) = delete;
  OpenRanks& operator=(const OpenRanks&) = delete;

 private:
  Ranks& ranks_;
};

class OnRanks final : public Installation {
 public:
  explicit OnRanks(const InstallOrder& order)
      : Installation(order.model.state()),
        order_(order),
        own_options_(order.options),
        ranks_(*order.options.ranks),
        layers_(expert_layers(order.model)) {
    if (layers_.empty()) {
      throw BadInput("the model has no routed experts for {} ranks to share. Start one process.",
                     ranks_.count());
    }
    const EngineOptions& options = order.options;
    Buffer buffer(order.budget,
                  cluster::RemoteExperts::buffer_bytes(layers_, options.step.rows, ranks_.count()),
                  "the exchange");
    std::vector<cluster::LayerShares> shares =
        share_experts(layers_, order.weights.stored(), agree_on_rooms());
    const std::vector<std::string> held = bytes_held(shares);
    for (size_t i = 0; i < layers_.size(); ++i) {
      for_each_weight(layers_[i], {shares[i].starts[1], shares[i].starts.back()},
                      [&](int32_t id) { order.weights.leave_out(id); });
    }
    own_options_.step_may_grow = false;  // the other ranks have planned for this step
    own_ =
        install_on_cpu({order.model, order.checkpoint, order.weights, own_options_, order.budget});
    hand_out(shares);

    route = own_->route;
    step = own_->step;
    context = own_->context;
    context_bound = own_->context_bound;
    description = fmt::format("{}, {} ranks with {} of experts", own_->description, ranks_.count(),
                              fmt::join(held, " + "));
    route.experts =
        &remote_.emplace(ranks_, layers_, std::move(shares), step.rows, std::move(buffer),
                         own_->backend(), route.experts ? *route.experts : local_);
  }

  Backend& backend() override { return own_->backend(); }

  StageTimes take_stage_times() override {
    StageTimes times = own_->take_stage_times();
    const StageTimes waits = remote_->take_stage_times();
    for (size_t i = 0; i < waits.seconds.size(); ++i) times.seconds[i] += waits.seconds[i];
    return times;
  }

  int64_t exchanged_bytes() const override { return remote_->exchanged_bytes(); }

 private:
  // The bytes that each rank has for experts.
  std::vector<int64_t> agree_on_rooms() {
    const EngineOptions& options = order_.options;
    const auto backend = make_backend(options.kernels, options.precision,
                                      static_cast<int>(*options.threads), order_.budget);
    const Offer own = describe_rank(order_.checkpoint, *backend);
    std::vector<int64_t> rooms = {own_room(*backend)};

    open_.emplace(ranks_);
    tell_all(ranks_, cluster::Terms{options.precision == Precision::kExact,
                                    static_cast<bool>(order_.model.drafting()), options.in_int8,
                                    options.step.rows});
    for (const Offer& offer : cluster::hear_each<Offer>(ranks_)) {
      const int rank = static_cast<int>(rooms.size());
      check(rank, offer.fault);
      if (offer.weights.view() != own.weights.view()) {
        throw BadInput("{} has other weights or another config.json. Give every rank the same.",
                       name_of(ranks_, rank));
      }
      if (offer.kernels.view() != own.kernels.view()) {
        throw BadInput(
            "{} has the kernels {}, but rank 0 has {}. Use one build, and --kernels that every "
            "machine has.",
            name_of(ranks_, rank), offer.kernels.view(), own.kernels.view());
      }
      rooms.push_back(offer.room);
    }
    return rooms;
  }

  // With no --context, room for the longest is kept for as long as others can take the experts.
  int64_t own_room(const Backend& backend) const {
    const EngineOptions& options = order_.options;
    const Model& model = order_.model;
    int64_t room =
        order_.budget.available() - order_.weights.mapped_bytes() - order_.weights.copied_bytes() -
        plan_scratch(model, backend, options.step).total() - options.spare_scratch -
        options.sequences *
            model.state().sequence_bytes(options.context.value_or(model.context_limit()));
    for (const ExpertLayer& layer : layers_) {
      for (int32_t expert = 0; expert < layer.weights.gate.count; ++expert)
        room += bytes_of_expert(layer, expert, order_.weights.stored());
    }
    return room;
  }

  std::vector<std::string> bytes_held(std::span<const cluster::LayerShares> shares) const {
    std::vector<std::string> held;
    for (int rank = 0; rank < ranks_.count(); ++rank) {
      int64_t bytes = 0;
      for (size_t i = 0; i < layers_.size(); ++i) {
        for_each_weight(layers_[i], {shares[i].starts[rank], shares[i].starts[rank + 1]},
                        [&](int32_t id) { bytes += stored_bytes(order_.weights.stored()[id]); });
      }
      held.push_back(format_bytes(bytes));
    }
    return held;
  }

  void hand_out(std::span<const cluster::LayerShares> shares) {
    std::vector<Range> ranges;
    for (int rank = 1; rank < ranks_.count(); ++rank) {
      for (const cluster::LayerShares& layer : shares)
        ranges.push_back({layer.starts[rank], layer.starts[rank + 1]});
    }
    tell_all(ranks_, Order{Order::Kind::kHold});
    tell_each(ranks_, std::move(ranges));
    for (int rank = 1; const Fault& fault : cluster::hear_each<Fault>(ranks_)) check(rank++, fault);
  }

  void check(int rank, const Fault& fault) const {
    if (!fault.view().empty()) throw BadInput("{}: {}", name_of(ranks_, rank), fault.view());
  }

  const InstallOrder order_;
  EngineOptions own_options_;
  Ranks& ranks_;
  const std::vector<ExpertLayer> layers_;
  std::optional<OpenRanks> open_;
  std::unique_ptr<Installation> own_;
  LocalExperts local_;
  std::optional<cluster::RemoteExperts> remote_;
};

// A model as a rank other than 0 has it.
class HeldExperts {
 public:
  HeldExperts(Ranks& ranks, const RankSettings& settings, const cluster::Terms& terms)
      : precision_(terms.is_exact ? Precision::kExact : Precision::kFast),
        threads_(static_cast<int>(*settings.options.threads)),
        model_(make_model(read_model_config(settings.folder), precision_,
                          terms.has_drafts ? Drafts::kWith : Drafts::kWithout)),
        checkpoint_(settings.folder),
        weights_(model_->tensors(), checkpoint_),
        layers_(expert_layers(*model_)),
        budget_(*settings.options.memory),
        backend_(make_backend(settings.options.kernels, precision_, threads_, budget_)),
        worker_(ranks, layers_, terms.most_rows, *backend_, budget_, local_) {
    if (terms.in_int8) weights_.describe_in_int8(*model_);
  }

  Offer offer() const {
    Offer offer = describe_rank(checkpoint_, *backend_);
    offer.room = budget_.available();
    return offer;
  }

  size_t layer_count() const { return layers_.size(); }

  void hold(std::span<const Range> ranges) {
    std::vector<bool> is_held(weights_.stored().size());
    for (size_t i = 0; i < layers_.size(); ++i)
      for_each_weight(layers_[i], ranges[i], [&](int32_t id) { is_held[id] = true; });
    for (int32_t id = 0; id < std::ssize(is_held); ++id) {
      if (!is_held[id]) weights_.leave_out(id);
    }
    mapped_ = budget_.claim(weights_.mapped_bytes(), "weights");
    weights_.make_int8_copies(checkpoint_, threads_);
    weights_.place(*backend_);
    weights_.preload();
  }

  void run(const Order& order) {
    worker_.run(order);
    checkpoint_.check_files();
    worker_.send_result();
  }

 private:
  const Precision precision_;
  const int threads_;
  const std::unique_ptr<Model> model_;
  const Checkpoint checkpoint_;
  Weights weights_;
  const std::vector<ExpertLayer> layers_;
  Budget budget_;
  Budget::Claim mapped_;
  const std::unique_ptr<Backend> backend_;
  LocalExperts local_;
  cluster::ExpertWorker worker_;
};

template <class Work>
Fault fault_in(const Work& work) try {
  work();
  return {};
} catch (const std::exception& error) {
  return Fault(error.what());
}

}  // namespace

std::unique_ptr<Installation> install_on_ranks(const InstallOrder& order) {
  return std::make_unique<OnRanks>(order);
}

void dismiss_ranks(Ranks& ranks) { tell_all(ranks, Order{Order::Kind::kEnd}); }

void run_experts_for(Ranks& ranks, const std::function<RankSettings()>& settings) {
  interleave_memory();
  for (std::optional<HeldExperts> held;;) {
    switch (const auto order = cluster::hear<Order>(ranks); order.kind) {
      case Order::Kind::kOpen: {
        const auto terms = cluster::hear<cluster::Terms>(ranks);
        Offer offer;
        offer.fault = fault_in([&] { offer = held.emplace(ranks, settings(), terms).offer(); });
        answer(ranks, offer);
        break;
      }
      case Order::Kind::kHold: {
        std::vector<Range> ranges(held->layer_count());
        ranks.scatter(cluster::as_words(std::span(ranges)), {}, Ranks::Wait::kIdle);
        answer(ranks, fault_in([&] { held->hold(ranges); }));
        break;
      }
      case Order::Kind::kRun:
        if (const Fault fault = fault_in([&] { held->run(order); }); !fault.view().empty())
          ranks.abort(fmt::format("{}: {}", name_of(ranks, ranks.own()), fault.view()));
        break;
      case Order::Kind::kClose:
        held.reset();
        break;
      case Order::Kind::kEnd:
        return;
    }
  }
}

std::vector<ExpertLayer> expert_layers(const Model& model) {
  std::vector<ExpertLayer> layers;
  for (const LayerUse& layer : Survey(model).layers) {
    for (const ExpertUse& use : layer.experts) {
      const auto is_same = [&](const ExpertLayer& seen) {
        return seen.weights.gate == use.weights.gate;
      };
      if (std::ranges::none_of(layers, is_same)) layers.push_back({use.weights, use.chosen});
    }
  }
  return layers;
}

std::vector<cluster::LayerShares> share_experts(std::span<const ExpertLayer> layers,
                                                std::span<const StoredMatrix> stored,
                                                std::span<const int64_t> rooms) {
  std::vector<cluster::ExpertPool> pools;
  for (const ExpertLayer& layer : layers) {
    cluster::ExpertPool& pool =
        pools.emplace_back(cluster::ExpertPool{layer.weights.gate.count, 0});
    for (int32_t expert = 0; expert < pool.count; ++expert)
      pool.bytes_each = std::max(pool.bytes_each, bytes_of_expert(layer, expert, stored));
  }
  return cluster::share_out(pools, rooms);
}

}  // namespace longskim
