#include <fmt/format.h>

#include <cmath>
#include <functional>
#include <map>

#include "analysis/plan/presentation.h"
#include "base/units.h"

namespace longskim {
namespace {

using Cells = std::vector<std::string>;

std::string bytes_cell(double bytes) { return format_bytes(std::llround(bytes)); }

// "1,048,576 B", "688.5 B"
std::string exact_bytes_cell(double bytes) {
  return bytes == std::floor(bytes) ? format_count(bytes) + " B" : fmt::format("{:.1f} B", bytes);
}

std::string rate_cell(double rate) {
  return rate >= 100 ? format_count(std::llround(rate)) : fmt::format("{:.3g}", rate);
}

// Each remark once, after the names of the models that it is about, unless that is all of them.
Cells remarks_on(std::span<const Plan> plans) {
  Cells remarks;
  std::map<std::string, Cells> models_of;
  const auto add = [&](const Plan& plan, const std::string& remark) {
    if (!models_of.contains(remark)) remarks.push_back(remark);
    models_of[remark].push_back(plan.model);
  };
  for (const Plan& plan : plans) {
    if (plan.housing.uses_gpus) {
      add(plan, "Planned for --device cuda. A GPU's part is taken to run at its limit.");
    }
    for (const std::string& remark : plan.housing.remarks) add(plan, remark);
  }
  for (std::string& remark : remarks) {
    const Cells& models = models_of[remark];
    if (models.size() == plans.size()) continue;
    remark = fmt::format("{}: {}", fmt::join(models, ", "), remark);
  }
  return remarks;
}

// Why a peak above the RAM can fit.
std::string help_in_fitting(const Housing& housing) {
  if (housing.uses_gpus) return ", with the GPUs";
  return housing.shares.empty() ? "" : ", on each machine";
}

ReportTable summary_table(std::span<const Plan> plans) {
  ReportTable table{"Summary", "<>"};
  const auto add = [&](const std::string& name,
                       const std::function<std::string(const Plan&)>& cell) {
    Cells& row = table.rows.emplace_back(Cells{name});
    for (const Plan& plan : plans) row.push_back(cell(plan));
  };
  const Plan& first = plans[0];
  add("", [](auto& p) { return p.model; });
  add("context", [](auto& p) { return format_count(p.context); });
  add("download", [](auto& p) { return bytes_cell(total_bytes(p.weights)); });
  add("logs, a token", [](auto& p) { return exact_bytes_cell(total_bytes(p.logs)); });
  add("carries, a sequence", [](auto& p) { return bytes_cell(total_bytes(p.carries)); });
  add(fmt::format("peak memory, {} sequence{}", first.sequences, first.sequences > 1 ? "s" : ""),
      [](auto& p) { return bytes_cell(p.housing.peak()); });
  add(fmt::format("fits in {} of RAM", format_bytes(first.housing.budget)), [](auto& p) {
    if (p.housing.shortfall == 0) return "yes" + help_in_fitting(p.housing);
    return "no: " + bytes_cell(p.housing.shortfall) +
           (p.housing.streams ? " short; streams" : " short");
  });
  add("longest context that fits in RAM",
      [](auto& p) { return format_count(p.housing.longest_context); });
  add("most sequences that fit in RAM",
      [](auto& p) { return format_count(p.housing.most_sequences); });
  const auto caveat = [](const Plan& p) {
    return p.housing.ignores_disk || !p.housing.starts() ? " if it fitted" : "";
  };
  add("decode when full, tokens/s",
      [&](auto& p) { return rate_cell(1 / p.speeds.back().decode.total()) + caveat(p); });
  add("prefill of the context",
      [&](auto& p) { return format_duration(p.speeds.back().prefill_seconds) + caveat(p); });
  if (first.cost) {
    add(fmt::format("cost of {} turns", first.cost->turns),
        [](auto& p) { return fmt::format("{:.2f}", p.cost->without_hits); });
    add("with prefix hits", [](auto& p) { return fmt::format("{:.2f}", p.cost->with_hits); });
  }
  table.remarks = {first.rates_are_measured
                       ? "Speeds are estimates, from timing the kernels on this processor."
                       : "Speeds are upper limits, from the machine's rates."};
  std::ranges::copy(remarks_on(plans), std::back_inserter(table.remarks));
  return table;
}

ReportTable weights_table(const Plan& plan) {
  ReportTable table{"Weights", "<>", {{"", "size", "exactly"}}};
  std::vector<Amount> kinds = plan.weights;
  kinds.push_back({"download", total_bytes(plan.weights)});
  for (const Amount& kind : kinds)
    table.rows.push_back({kind.name, bytes_cell(kind.bytes), exact_bytes_cell(kind.bytes)});
  return table;
}

ReportTable logs_table(const char* title, const std::vector<Amount>& logs, int64_t context) {
  ReportTable table{title, "<>><", {{"", "a token", "at " + format_count(context), "arithmetic"}}};
  for (const Amount& log : logs) {
    table.rows.push_back(
        {log.name, exact_bytes_cell(log.bytes), bytes_cell(log.bytes * context), log.arithmetic});
  }
  return table;
}

ReportTable carries_table(const Plan& plan) {
  const std::vector<int64_t> lengths = plan.spread_lengths();
  ReportTable table{"Carries, and the same spread over a context",
                    "<>" + std::string(lengths.size(), '>') + "<",
                    {{"", "a sequence"}}};
  for (const int64_t length : lengths) table.rows[0].push_back("÷ " + format_count(length));
  table.rows[0].emplace_back("arithmetic");
  for (const Amount& carry : plan.carries) {
    Cells& row = table.rows.emplace_back(Cells{carry.name, bytes_cell(carry.bytes)});
    for (const int64_t length : lengths)
      row.push_back(fmt::format("{:.1f} B", carry.bytes / length));
    row.push_back(carry.arithmetic);
  }
  return table;
}

ReportTable history_table(const Plan& plan) {
  ReportTable table{"Rows of history in each layer, at " + format_count(plan.context),
                    "<>",
                    {{"", "layers", "kept", "scored", "attended to"}}};
  for (const LayerKind& kind : plan.layers) {
    table.rows.push_back(
        {kind.name, format_count(kind.layers), format_count(kind.kept), format_count(kind.scored),
         format_count(kind.attended) + (kind.window > 0 ? " + " + format_count(kind.window) : "")});
  }
  return table;
}

ReportTable memory_table(const Housing& housing) {
  return {"Memory",
          "<><",
          {{"", "size", ""},
           {"weights in use", bytes_cell(housing.weights)},
           {"state", bytes_cell(housing.state)},
           {"scratch", bytes_cell(housing.scratch)},
           {"the program", bytes_cell(housing.program), "an allowance, outside --memory"},
           {"peak", bytes_cell(housing.peak())}}};
}

ReportTable homes_table(const Housing& housing) {
  ReportTable table{"Where it would live", "<><", {{"", "size", "what"}}};
  for (const Home& home : housing.homes)
    table.rows.push_back({home.place, bytes_cell(home.bytes), home.holds});
  return table;
}

ReportTable speed_table(const Plan& plan) {
  ReportTable table{"Speed",
                    ">",
                    {{"depth", "decode tok/s", "prefill tok/s", "prefill from 0", "first answer"}},
                    {fmt::format("The first answer token follows {} tokens of reasoning.",
                                 format_count(plan.reasoning_tokens))}};
  if (const SpeedAtDepth& deepest = plan.speeds.back(); deepest.exchanged_bytes > 0) {
    table.remarks.push_back(
        fmt::format("A token exchanges {} between machines. When the context is full, {:.0f}% of "
                    "the bytes that it reads stay on rank 0, however many there are.",
                    bytes_cell(deepest.exchanged_bytes), 100 * deepest.undivided_share));
  }
  if (plan.sequences > 1) table.rows[0].push_back(fmt::format("decode of {}", plan.sequences));
  for (const SpeedAtDepth& speed : plan.speeds) {
    table.rows.push_back({format_count(speed.depth), rate_cell(1 / speed.decode.total()),
                          rate_cell(1 / speed.prefill.total()),
                          format_duration(speed.prefill_seconds),
                          format_duration(speed.first_answer_seconds)});
    if (plan.sequences > 1) table.rows.back().push_back(rate_cell(speed.batch_tokens_per_s));
  }
  return table;
}

ReportTable stage_table(const char* phase, const Plan& plan, StageTimes SpeedAtDepth::*stages) {
  ReportTable table{fmt::format("{}, ms a token", phase), ">", {{"depth"}}};
  for (const SpeedAtDepth& speed : plan.speeds) table.rows.push_back({format_count(speed.depth)});
  for (size_t stage = 0; stage < kStageNames.size(); ++stage) {
    if ((plan.speeds.back().*stages).seconds[stage] == 0) continue;
    table.rows[0].emplace_back(kStageNames[stage]);
    for (size_t row = 1; const SpeedAtDepth& speed : plan.speeds)
      table.rows[row++].push_back(fmt::format("{:.2f}", 1000 * (speed.*stages).seconds[stage]));
  }
  return table;
}

ReportTable cost_table(const HostedCost& cost) {
  return {fmt::format("A hosted conversation that fills the context in {} turns", cost.turns),
          "<>",
          {{"", "input", "cached", "output", "cost"},
           {"no prefix hits", format_count(cost.input_tokens), "0",
            format_count(cost.output_tokens), fmt::format("{:.2f}", cost.without_hits)},
           {"with hits", format_count(cost.input_tokens - cost.cached_tokens),
            format_count(cost.cached_tokens), format_count(cost.output_tokens),
            fmt::format("{:.2f}", cost.with_hits)}}};
}

std::vector<ReportTable> tables_of(const Plan& plan) {
  std::vector<ReportTable> tables = {
      weights_table(plan),
      logs_table("Logs", plan.logs, plan.context),
      carries_table(plan),
      logs_table("Logs in other designs, in bf16", plan.other_designs, plan.context),
      history_table(plan),
      memory_table(plan.housing),
      homes_table(plan.housing),
      speed_table(plan),
      stage_table("Decode", plan, &SpeedAtDepth::decode),
      stage_table("Prefill", plan, &SpeedAtDepth::prefill)};
  if (plan.cost) tables.push_back(cost_table(*plan.cost));
  std::erase_if(tables, [](const ReportTable& table) { return table.rows.size() == 1; });
  return tables;
}

}  // namespace

Report plan_report(std::span<const Plan> plans, bool in_detail) {
  Report report{"A plan for " + plans[0].machine,
                {summary_table(plans)},
                {{"Decode against depth, tokens a second"}, {"Prefill against length, seconds"}}};
  for (const Plan& plan : plans) {
    for (ReportPlot& plot : report.plots) plot.lines.push_back({plan.model});
    for (const SpeedAtDepth& speed : plan.speeds) {
      report.plots[0].lines.back().points.emplace_back(speed.depth, 1 / speed.decode.total());
      report.plots[1].lines.back().points.emplace_back(speed.depth, speed.prefill_seconds);
    }
    if (!in_detail) continue;
    for (ReportTable& table : tables_of(plan)) {
      if (plans.size() > 1) table.title = plan.model + ": " + table.title;
      report.tables.push_back(std::move(table));
    }
  }
  return report;
}

}  // namespace longskim
