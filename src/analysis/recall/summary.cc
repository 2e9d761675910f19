#include "analysis/recall/summary.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <map>
#include <numeric>

#include "analysis/recall/examination.h"

namespace longskim::recall {
namespace {

// A column of a table of records, less its nulls. True counts as 1.
class Column {
 public:
  Column(std::span<const Json> records, const char* key) {
    for (const Json& record : records) {
      const auto found = record.find(key);
      if (found == record.end() || found->is_null()) continue;
      values_.push_back(found->is_boolean() ? found->get<bool>() : found->get<double>());
    }
    std::ranges::sort(values_);
  }

  double sum() const { return std::accumulate(values_.begin(), values_.end(), 0.0); }
  Json mean() const { return values_.empty() ? Json() : Json(sum() / values_.size()); }

  // By nearest rank.
  Json percentile(size_t percent) const {
    return values_.empty() ? Json() : Json(values_[(percent * values_.size() + 99) / 100 - 1]);
  }

 private:
  std::vector<double> values_;
};

Json ratio(double part, double whole) { return whole > 0 ? Json(part / whole) : Json(); }

// Wilson's score interval, at 95%.
Json interval_of(double correct, double count) {
  constexpr double kZ = 1.959964;
  const double centre = correct + kZ * kZ / 2;
  const double reach = kZ * std::sqrt(correct * (count - correct) / count + kZ * kZ / 4);
  return {std::max(0.0, (centre - reach) / (count + kZ * kZ)),
          std::min(1.0, (centre + reach) / (count + kZ * kZ))};
}

Json tally(std::span<const Json> records) {
  const auto sum = [&](const char* key) { return Column(records, key).sum(); };
  const auto correct = static_cast<int64_t>(sum("correct"));
  Json result = {{"answered", records.size()},
                 {"correct", correct},
                 {"accuracy", ratio(correct, records.size())},
                 {"interval", interval_of(correct, records.size())},
                 {"completion_rate", Column(records, "completed").mean()},
                 {"accuracy_when_withheld", Column(records, "correct_when_withheld").mean()},
                 {"prompt_tokens_per_correct", ratio(sum("spent_prompt_tokens"), correct)},
                 {"reply_tokens_per_correct", ratio(sum("reply_tokens"), correct)},
                 {"prefill_tokens_per_s", ratio(sum("prefilled_tokens"), sum("prefill_seconds"))},
                 {"decode_tokens_per_s", ratio(sum("decoded_tokens"), sum("decode_seconds"))}};
  for (const char* key : {"first_reasoning_seconds", "first_answer_seconds"}) {
    const Column times(records, key);
    result[key] = {{"p50", times.percentile(50)}, {"p95", times.percentile(95)}};
  }
  for (const Cause& cause : kCauses) {
    result["failures"][cause.key] = std::ranges::count_if(
        records, [&](const Json& record) { return record["cause"] == cause.key; });
  }
  return result;
}

// A row for each combination of the keys' values, in the order of those, with what `reduce` makes
// of its records.
Json grouped(std::span<const Json> records, const std::vector<const char*>& keys,
             Json (*reduce)(std::span<const Json>)) {
  std::map<Json, std::vector<Json>> groups;
  for (const Json& record : records) {
    Json values;
    for (const char* key : keys) values.push_back(record[key]);
    groups[values].push_back(record);
  }
  Json rows = Json::array();
  for (const auto& entry : groups) {
    Json& row = rows.emplace_back(reduce(entry.second));
    for (const char* key : keys) row[key] = entry.second[0][key];
  }
  return rows;
}

Json of_layer(std::span<const Json> sightings) {
  return {{"questions", sightings.size()},
          {"median_rank", Column(sightings, "rank").percentile(50)},
          {"selected", Column(sightings, "selected").mean()},
          {"attention", Column(sightings, "attention").mean()}};
}

Json of_growth(std::span<const Json> points) {
  return {{"questions", points.size()},
          {"prompt_selected", Column(points, "prompt_selected").mean()},
          {"experts_selected", Column(points, "experts_selected").mean()}};
}

}  // namespace

Json weakest_evidence(const Json& layer) {
  Json weakest = layer["evidence"][0];
  for (const Json& passage : layer["evidence"]) {
    const bool is_ranked = !weakest["rank"].is_null() && !passage["rank"].is_null();
    weakest["rank"] = is_ranked ? std::max(weakest["rank"], passage["rank"]) : Json();
    for (const char* key : {"selected", "attention"}) {
      weakest[key] = std::min(weakest[key], passage[key]);
    }
  }
  return weakest;
}

Json summarize(std::span<const Json> records) {
  std::vector<Json> answered, sightings, points;
  for (const Json& record : records) {
    if (record.contains("error")) continue;
    answered.push_back(record);
    for (const Json& layer : field_at(record, "/layers")) {
      sightings.emplace_back(weakest_evidence(layer))
          .update({{"layer", layer["layer"]}, {"correct", record["correct"]}});
    }
    for (Json point : field_at(record, "/growth")) {
      if (!std::has_single_bit(point["reply_tokens"].get<uint64_t>())) continue;
      point["context"] = record["context"];
      points.push_back(std::move(point));
    }
  }
  std::vector<const char*> keys(std::begin(kSettingKeys), std::end(kSettingKeys));
  Json result = tally(answered);
  result["settings"] = grouped(answered, keys, tally);
  keys.push_back("position");
  result["cells"] = grouped(answered, keys, tally);
  result["layers"] = grouped(sightings, {"layer", "correct"}, of_layer);
  result["growth"] = grouped(points, {"context", "reply_tokens"}, of_growth);
  result["questions"] = std::vector(records.begin(), records.end());
  return result;
}

}  // namespace longskim::recall
