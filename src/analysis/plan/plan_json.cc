#include <nlohmann/json.hpp>

#include "analysis/plan/presentation.h"
#include "analysis/stage_json.h"

namespace longskim {
namespace {

// Only a log with a stride has a fraction.
Json bytes_json(double bytes) {
  return bytes == std::floor(bytes) ? Json(static_cast<int64_t>(bytes)) : Json(bytes);
}

Json amount_json(const Amount& amount) {
  Json item = {{"name", amount.name}, {"bytes", bytes_json(amount.bytes)}};
  if (!amount.arithmetic.empty()) item["arithmetic"] = amount.arithmetic;
  return item;
}

template <class Item, class Convert>
Json list_json(const std::vector<Item>& items, const Convert& convert) {
  Json list = Json::array();
  for (const Item& item : items) list.push_back(convert(item));
  return list;
}

Json layer_json(const LayerKind& kind) {
  return {{"name", kind.name},     {"layers", kind.layers},     {"kept", kind.kept},
          {"scored", kind.scored}, {"attended", kind.attended}, {"window", kind.window}};
}

Json home_json(const Home& home) {
  return {{"place", home.place}, {"holds", home.holds}, {"bytes", home.bytes}};
}

Json speed_json(const SpeedAtDepth& speed) {
  return {{"depth", speed.depth},
          {"decode_tokens_per_s", 1 / speed.decode.total()},
          {"batch_tokens_per_s", speed.batch_tokens_per_s},
          {"prefill_tokens_per_s", 1 / speed.prefill.total()},
          {"prefill_seconds", speed.prefill_seconds},
          {"first_answer_seconds", speed.first_answer_seconds},
          {"exchange_bytes_per_token", speed.exchanged_bytes},
          {"undivided_share", speed.undivided_share},
          {"decode_stages", stage_json(speed.decode)},
          {"prefill_stages", stage_json(speed.prefill)}};
}

Json plan_json(const Plan& plan) {
  const Housing& housing = plan.housing;
  const auto carry_json = [&](const Amount& carry) {
    Json item = amount_json(carry);
    for (const int64_t length : plan.spread_lengths())
      item["bytes_per_token_at"][std::to_string(length)] = carry.bytes / length;
    return item;
  };
  Json all = {{"model", plan.model},
              {"machine", plan.machine},
              {"context", plan.context},
              {"sequences", plan.sequences},
              {"weight_bytes", bytes_json(total_bytes(plan.weights))},
              {"log_bytes_per_token", bytes_json(total_bytes(plan.logs))},
              {"carry_bytes_per_sequence", bytes_json(total_bytes(plan.carries))},
              {"scratch_bytes", housing.scratch},
              {"peak_bytes", housing.peak()},
              {"fits", housing.shortfall == 0},
              {"streams", housing.streams},
              {"chunk", housing.chunk},
              {"shortfall_bytes", housing.shortfall},
              {"longest_context", housing.longest_context},
              {"most_sequences", housing.most_sequences},
              {"weights", list_json(plan.weights, amount_json)},
              {"logs", list_json(plan.logs, amount_json)},
              {"carries", list_json(plan.carries, carry_json)},
              {"other_designs", list_json(plan.other_designs, amount_json)},
              {"layer_kinds", list_json(plan.layers, layer_json)},
              {"placement", list_json(housing.homes, home_json)},
              {"speeds", list_json(plan.speeds, speed_json)},
              {"remarks", housing.remarks}};
  if (const auto& cost = plan.cost) {
    all["cost"] = {{"turns", cost->turns},
                   {"input_tokens", cost->input_tokens},
                   {"cached_tokens", cost->cached_tokens},
                   {"output_tokens", cost->output_tokens},
                   {"without_hits", cost->without_hits},
                   {"with_hits", cost->with_hits}};
  }
  return all;
}

}  // namespace

std::string plans_as_json(std::span<const Plan> plans) {
  Json list;
  for (const Plan& plan : plans) list.push_back(plan_json(plan));
  return (plans.size() == 1 ? list[0] : list).dump(2, ' ', false, Json::error_handler_t::replace) +
         "\n";
}

}  // namespace longskim
