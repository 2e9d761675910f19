#include "analysis/recall/presentation.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <set>

#include "analysis/recall/examination.h"
#include "analysis/recall/summary.h"
#include "base/units.h"
#include "checkpoint/hub/names.h"

namespace longskim::recall {
namespace {

constexpr size_t kMostListedFailures = 200;
constexpr size_t kMostStrips = 20;

std::string figure(const Json& value, int decimals = 0) {
  if (value.is_null()) return "-";
  return decimals == 0 ? format_count(std::llround(value.get<double>()))
                       : fmt::format("{:.{}f}", value.get<double>(), decimals);
}

std::string percent(const Json& share, int decimals = 0) {
  return share.is_null() ? "-" : figure(100 * share.get<double>(), decimals) + "%";
}

std::string score_of(const Json& tally) {
  return fmt::format("{}/{} ({}–{})", figure(tally["correct"]), figure(tally["answered"]),
                     figure(100 * tally["interval"][0].get<double>()),
                     percent(tally["interval"][1]));
}

// Its context and position aside.
std::string setting_of(const Json& row) {
  std::string name = row["task"];
  if (row["distractors"] != 0) name += fmt::format(", {} look-alikes", figure(row["distractors"]));
  if (!row["distance"].is_null()) name += fmt::format(", {} apart", figure(row["distance"]));
  if (!row["effort"].is_null()) name += ", effort " + row["effort"].get<std::string>();
  if (!row["top_k"].is_null()) name += ", top-k " + figure(row["top_k"]);
  return name;
}

const char* cause_of(const Json& record) {
  const auto* cause =
      std::ranges::find_if(kCauses, [&](auto c) { return record["cause"] == c.key; });
  return cause == kCauses.end() ? "Right" : cause->words;
}

ReportTable overview(const Json& result) {
  ReportTable table{"Right answers, with 95% intervals", "<>"};
  table.rows = {{"Task", "Context", "Right", "Completed", "Still right if withheld"}};
  for (const Json& row : result["settings"]) {
    table.rows.push_back({setting_of(row), figure(row["context"]), score_of(row),
                          percent(row["completion_rate"]), percent(row["accuracy_when_withheld"])});
  }
  std::vector<std::string> conditions;
  for (const char* key : {"fingerprint", "precision", "temperature", "max_tokens", "seed"}) {
    if (!result.contains(key)) continue;
    const Json& value = result[key];
    conditions.push_back(fmt::format(
        "{} {}", key,
        value.is_null()
            ? "unknown"
            : hub::printable(value.is_string() ? value.get<std::string>() : value.dump())));
  }
  table.remarks = {fmt::format("{}", fmt::join(conditions, ", "))};
  if (result["unanswered"] != 0) {
    table.remarks.push_back(figure(result["unanswered"]) +
                            " questions got no reply, and are left out.");
  }
  return table;
}

std::vector<ReportTable> heat_maps(const Json& cells) {
  std::vector<ReportTable> maps;
  std::set<int64_t> positions;
  for (const Json& cell : cells) positions.insert(cell["position"].get<int64_t>());
  for (const Json& cell : cells) {
    const std::string title = setting_of(cell) + ": by length and position of the evidence";
    if (maps.empty() || maps.back().title != title) {
      maps.push_back({title, ">", {{"Context"}}});
      for (const int64_t at : positions) maps.back().rows[0].push_back(fmt::format("{}%", at));
    }
    ReportTable& map = maps.back();
    if (map.rows.back()[0] != figure(cell["context"])) {
      map.rows.emplace_back(1 + positions.size(), "-")[0] = figure(cell["context"]);
    }
    const size_t column =
        1 + std::distance(positions.begin(), positions.find(cell["position"].get<int64_t>()));
    map.rows.back()[column] = score_of(cell);
    map.heat[{map.rows.size() - 1, column}] = cell["accuracy"];
  }
  return maps;
}

ReportTable causes(const Json& result) {
  ReportTable table{"Why answers were wrong", "<>", {{"Task", "Context"}}};
  std::vector<Cause> seen;
  for (const Cause& cause : kCauses) {
    if (result["failures"][cause.key] == 0) continue;
    seen.push_back(cause);
    table.rows[0].emplace_back(cause.words);
  }
  for (const Json& row : result["settings"]) {
    if (row["correct"] == row["answered"]) continue;
    table.rows.push_back({setting_of(row), figure(row["context"])});
    for (const Cause& cause : seen) table.rows.back().push_back(figure(row["failures"][cause.key]));
  }
  return table;
}

ReportTable costs(const Json& result) {
  const bool is_remote = result.contains("endpoint");
  ReportTable table{"Cost", "<>", {{"Task", "Context", "Tokens in", "Tokens out"}}};
  table.remarks = {"Tokens are those spent for each right answer."};
  std::vector<std::string>& header = table.rows[0];
  if (is_remote) {
    header.insert(header.end(), {"First reasoning: P50", "P95", "First answer: P50", "P95"});
    table.remarks[0] +=
        fmt::format(" Times are seconds, at concurrency {}.", figure(result["concurrency"]));
  } else {
    header.insert(header.end(), {"Prefill, tokens/s", "Decode, tokens/s"});
  }
  for (const Json& row : result["settings"]) {
    auto& cells = table.rows.emplace_back(std::vector{setting_of(row), figure(row["context"]),
                                                      figure(row["prompt_tokens_per_correct"]),
                                                      figure(row["reply_tokens_per_correct"])});
    if (!is_remote) {
      cells.push_back(figure(row["prefill_tokens_per_s"], 1));
      cells.push_back(figure(row["decode_tokens_per_s"], 1));
      continue;
    }
    for (const char* key : {"first_reasoning_seconds", "first_answer_seconds"}) {
      cells.insert(cells.end(), {figure(row[key]["p50"], 2), figure(row[key]["p95"], 2)});
    }
  }
  return table;
}

ReportTable layers(const Json& rows) {
  ReportTable table{"The evidence in each sparse layer", "><>"};
  table.rows = {{"Layer", "Answer", "Questions", "Median rank", "Selected", "Attention"}};
  for (const Json& row : rows) {
    table.rows.push_back({figure(row["layer"]), row["correct"] == true ? "right" : "wrong",
                          figure(row["questions"]), figure(row["median_rank"]),
                          percent(row["selected"]), percent(row["attention"], 1)});
  }
  table.remarks = {"Each is the best of any step, for the passage that fared worst."};
  return table;
}

ReportTable growth(const Json& rows) {
  ReportTable table{"Selected at least once, as the reply grows", ">"};
  table.rows = {{"Context", "Reply tokens", "Questions", "Of the prompt", "Experts"}};
  for (const Json& row : rows) {
    if (row["prompt_selected"].is_null() && row["experts_selected"] == 0) continue;
    table.rows.push_back({figure(row["context"]), figure(row["reply_tokens"]),
                          figure(row["questions"]), percent(row["prompt_selected"], 2),
                          figure(row["experts_selected"], 1)});
  }
  return table;
}

ReportTable failures(const Json& questions) {
  ReportTable table{"Wrong answers",
                    "><><",
                    {{"Number", "Task", "Context", "Question", "Expected", "Reply", "Cause"}}};
  for (const Json& record : questions) {
    if (field_at(record, "/correct") != false) continue;
    if (table.rows.size() > kMostListedFailures) {
      table.remarks = {"The rest are in the JSON."};
      break;
    }
    table.rows.push_back({figure(record["number"]), setting_of(record), figure(record["context"]),
                          record["question"], record["answers"][0],
                          hub::printable(record["reply"].get<std::string>()), cause_of(record)});
  }
  return table;
}

ReportStrip strip_of(const Json& record) {
  ReportStrip strip{fmt::format("{}. {} ({} tokens). {}.", figure(record["number"]),
                                record["question"].get<std::string>(),
                                figure(record["prompt_tokens"]), cause_of(record))};
  for (const Json& places : record["evidence_tokens"]) {
    for (const Json& span : places) {
      strip.marks.push_back(span[0].get<double>() / record["prompt_tokens"].get<double>());
    }
  }
  for (const Json& layer : record["layers"]) {
    std::vector<double> shades = layer["reads"];
    const double most = std::max(1.0, std::ranges::max(shades));
    for (double& shade : shades) shade = std::sqrt(shade / most);
    const Json evidence = weakest_evidence(layer);
    strip.bands.push_back({"Layer " + figure(layer["layer"]), shades,
                           fmt::format("rank {}, {} of attention", figure(evidence["rank"]),
                                       percent(evidence["attention"], 1))});
  }
  return strip;
}

// Up to half are of wrong answers, and each kind is spread over the sweep.
std::vector<ReportStrip> strips_of(const Json& questions) {
  std::vector<ReportStrip> strips;
  for (const bool correct : {false, true}) {
    std::vector<const Json*> traced;
    for (const Json& record : questions) {
      if (!field_at(record, "/layers").empty() && record["correct"] == correct)
        traced.push_back(&record);
    }
    const size_t count = std::min(traced.size(), kMostStrips / 2);
    for (size_t i = 0; i < count; ++i) {
      strips.push_back(strip_of(*traced[i * (traced.size() - 1) / std::max<size_t>(count - 1, 1)]));
    }
  }
  return strips;
}

}  // namespace

Report recall_report(const Json& result, bool in_detail) {
  Report report{fmt::format("{}: {} right", hub::printable(result["model"].get<std::string>()),
                            score_of(result))};
  report.tables = heat_maps(result["cells"]);
  report.tables.insert(report.tables.begin(), overview(result));
  report.tables.insert(report.tables.end(), {causes(result), layers(result["layers"]),
                                             growth(result["growth"]), costs(result)});
  if (in_detail) {
    report.tables.push_back(failures(result["questions"]));
    report.strips = strips_of(result["questions"]);
    report.strips_title =
        "What each layer read, from the start of the prompt to its end. Lines mark the evidence";
  }
  std::erase_if(report.tables, [](const ReportTable& table) { return table.rows.size() == 1; });
  return report;
}

}  // namespace longskim::recall
