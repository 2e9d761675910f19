#include "analysis/bench_report.h"

#include <algorithm>
#include <cmath>

#include "analysis/stage_json.h"
#include "base/machine.h"
#include "base/units.h"

namespace longskim {
namespace {

struct Phase {
  const char* name;
  BenchPhase BenchRow::*of;
};

constexpr Phase kPhases[] = {{"prefill", &BenchRow::prefill}, {"decode", &BenchRow::decode}};

Json json_of(const BenchReport& report) {
  Json rows = Json::array();
  for (const BenchRow& row : report.rows) {
    Json fields = {{"depth", row.depth},
                   {"start_position", row.start},
                   {"peak_bytes", row.peak_bytes},
                   {"exchange_bytes_per_token", row.exchange_bytes_per_token}};
    for (const auto& [name, of] : kPhases) {
      fields[fmt::format("{}_tokens_per_s", name)] = (row.*of).tokens_per_s();
      fields[fmt::format("{}_stages", name)] = stage_json((row.*of).stages);
      fields[fmt::format("{}_hit_rate", name)] = (row.*of).disk.hit_rate();
      fields[fmt::format("{}_bytes_read", name)] = (row.*of).disk.bytes_read;
      if (row.limits) fields[fmt::format("{}_roofline", name)] = stage_json((row.*of).roofline);
    }
    if (row.limits) {
      fields["limits"] = {{"bytes_per_s", row.limits->bytes},
                          {"float_operations_per_s", row.limits->float_operations},
                          {"int8_operations_per_s", row.limits->int8_operations}};
    }
    rows.push_back(fields);
  }
  return {{"model", report.model},
          {"processor", processor_name()},
          {"kernels", report.kernels},
          {"weight_bytes", report.weight_bytes},
          {"prefill", report.options.prefill},
          {"decode", report.options.decode},
          {"sequences", report.sequences},
          {"rows", rows}};
}

ReportTable speeds_table(const BenchReport& report) {
  ReportTable table{report.model, ">", {{"depth", "prefill tok/s", "decode tok/s", "peak memory"}}};
  for (const BenchRow& row : report.rows) {
    table.rows.push_back(
        {format_count(row.depth), fmt::format("{:.1f}", row.prefill.tokens_per_s()),
         fmt::format("{:.2f}", row.decode.tokens_per_s()), format_bytes(row.peak_bytes)});
  }
  const BenchRow& first = report.rows[0];
  if (first.limits) {
    table.remarks.push_back(fmt::format(
        "These threads can read {:.1f} GB/s, and multiply at {:.0f} GFLOP/s or {:.0f} int8 GOP/s.",
        first.limits->bytes / 1e9, first.limits->float_operations / 1e9,
        first.limits->int8_operations / 1e9));
  }
  if (const double bytes = first.exchange_bytes_per_token; bytes > 0) {
    table.remarks.push_back(
        fmt::format("Ranks exchange {} a token.", format_bytes(std::llround(bytes))));
  }
  return table;
}

ReportTable disk_table(const BenchReport& report) {
  ReportTable table{"From the disk", ">"};
  table.rows = {{"depth", "prefill hit rate", "read", "decode hit rate", "read"}};
  for (const BenchRow& row : report.rows) {
    auto& cells = table.rows.emplace_back(1, format_count(row.depth));
    for (const DiskTraffic& disk : {row.prefill.disk, row.decode.disk}) {
      cells.push_back(fmt::format("{:.3f}", disk.hit_rate()));
      cells.push_back(format_bytes(disk.bytes_read));
    }
  }
  return table;
}

std::vector<double> milliseconds_a_token(const BenchPhase& phase) {
  std::vector<double> all;
  all.reserve(phase.stages.seconds.size());
  for (const double seconds : phase.stages.seconds) all.push_back(1000 * seconds / phase.tokens);
  return all;
}

ReportTable stages_table(const BenchReport& report, const Phase& phase) {
  ReportTable table{fmt::format("Milliseconds a token, in {}", phase.name), ">", {{"depth"}}};
  table.rows[0].insert(table.rows[0].end(), kStageNames.begin(), kStageNames.end());
  for (const BenchRow& row : report.rows) {
    auto& cells = table.rows.emplace_back(1, format_count(row.depth));
    for (const double time : milliseconds_a_token(row.*phase.of))
      cells.push_back(fmt::format("{:.3f}", time));
  }
  return table;
}

ReportTable shares_table(const BenchReport& report) {
  ReportTable table{"Speed as a share of the limit", "<>"};
  table.rows = {{"phase", "depth", "project", "experts", "recur", "index + select",
                 "gather + attend", "all"}};
  const auto share = [](double least, double taken) {
    return least > 0 && taken > 0 ? fmt::format("{:.2f}", least / taken) : "-";
  };
  for (const auto& [name, of] : kPhases) {
    for (const BenchRow& row : report.rows) {
      if (!row.limits || (row.*of).tokens == 0) continue;
      StageTimes taken = (row.*of).stages, least = (row.*of).roofline;
      taken[Stage::kIndex] += std::exchange(taken[Stage::kSelect], 0);
      taken[Stage::kAttend] += std::exchange(taken[Stage::kGather], 0);
      auto& cells =
          table.rows.emplace_back(std::vector<std::string>{name, format_count(row.depth)});
      for (const Stage stage :
           {Stage::kProject, Stage::kExperts, Stage::kRecur, Stage::kIndex, Stage::kAttend}) {
        cells.push_back(share(least[stage], taken[stage]));
      }
      cells.push_back(share(least.total(), taken.total()));
    }
  }
  table.remarks = {
      "The limit assumes that weights and state come from memory, so a small model can pass it.",
      "So can `index` on a CPU, which skips heads that cannot change a selection."};
  return table;
}

void add_figures(Report& page, std::span<const BenchReport> models, const Phase& phase) {
  ReportPlot plot{fmt::format("Tokens a second against depth, in {}", phase.name)};
  ReportBars chart{fmt::format("Milliseconds a token, in {}", phase.name),
                   {kStageNames.begin(), kStageNames.end()}};
  for (const BenchReport& report : models) {
    ReportPlot::Line& line = plot.lines.emplace_back(ReportPlot::Line{report.model});
    for (const BenchRow& row : report.rows) {
      line.points.emplace_back(std::max<int64_t>(row.depth, 1), (row.*phase.of).tokens_per_s());
      chart.bars.push_back(
          {fmt::format("{} {}", models.size() > 1 ? report.model : "", format_count(row.depth)),
           milliseconds_a_token(row.*phase.of)});
    }
    std::ranges::sort(line.points);
  }
  page.plots.push_back(std::move(plot));
  page.bars.push_back(std::move(chart));
}

}  // namespace

std::string bench_as_json(std::span<const BenchReport> models) {
  Json all = json_of(models[0]);
  for (const BenchReport& other : models.subspan(1)) all["beside"].push_back(json_of(other));
  return all.dump(2, ' ', false, Json::error_handler_t::replace) + "\n";
}

Report bench_report(std::span<const BenchReport> models) {
  Report page{fmt::format("{}: {}", processor_name(), models[0].kernels)};
  std::vector<Phase> timed;
  std::ranges::copy_if(kPhases, std::back_inserter(timed), [&](const Phase& phase) {
    return (models[0].rows[0].*phase.of).tokens > 0;
  });
  for (const Phase& phase : timed) add_figures(page, models, phase);
  for (const BenchReport& report : models) {
    page.tables.push_back(speeds_table(report));
    if (report.streams) page.tables.push_back(disk_table(report));
    for (const Phase& phase : timed) page.tables.push_back(stages_table(report, phase));
    if (report.rows[0].limits) page.tables.push_back(shares_table(report));
  }
  return page;
}

}  // namespace longskim
