#include "analysis/bench.h"

#include <fmt/core.h>
#include <nlohmann/json.hpp>

#include "analysis/plan/kernel_timing.h"
#include "analysis/stage_json.h"
#include "base/machine.h"
#include "base/units.h"
#include "cli/commands.h"
#include "cli/model_flags.h"

namespace longskim {
namespace {

struct BenchArguments {
  ModelFlags model;
  BenchOptions bench{.depths = {0}};
  int64_t sequences = 1;
  bool json = false;
  std::optional<std::string> machine_file;
};

void print_json(const BenchReport& report, const BenchArguments& arguments) {
  Json rows = Json::array();
  for (const BenchRow& row : report.rows) {
    rows.push_back({{"depth", row.depth},
                    {"start_position", row.start},
                    {"prefill_tokens_per_s", row.prefill_tokens_per_s},
                    {"decode_tokens_per_s", row.decode_tokens_per_s},
                    {"peak_bytes", row.peak_bytes},
                    {"exchange_bytes_per_token", row.exchange_bytes_per_token},
                    {"prefill_hit_rate", row.prefill_traffic.hit_rate()},
                    {"decode_hit_rate", row.decode_traffic.hit_rate()},
                    {"prefill_bytes_read", row.prefill_traffic.bytes_read},
                    {"decode_bytes_read", row.decode_traffic.bytes_read},
                    {"prefill_stages", stage_json(row.prefill_stages)},
                    {"decode_stages", stage_json(row.decode_stages)}});
  }
  const Json all = {{"processor", processor_name()},
                    {"kernels", report.kernels},
                    {"weight_bytes", report.weight_bytes},
                    {"prefill", arguments.bench.prefill},
                    {"decode", arguments.bench.decode},
                    {"sequences", arguments.sequences},
                    {"rows", rows}};
  fmt::print("{}\n", all.dump(2));
}

void print_stages(const BenchReport& report, const char* phase, StageTimes BenchRow::*stages,
                  int64_t tokens) {
  if (tokens == 0) return;
  fmt::print("\n{}, ms a token\n{:>8}", phase, "depth");
  for (const std::string_view name : kStageNames) fmt::print(" {:>8}", name);
  for (const BenchRow& row : report.rows) {
    fmt::print("\n{:>8}", row.depth);
    for (const double seconds : (row.*stages).seconds)
      fmt::print(" {:>8.3f}", 1000 * seconds / tokens);
  }
  fmt::print("\n");
}

void print_disk_traffic(const BenchReport& report) {
  const BenchRow& first = report.rows[0];
  if (first.prefill_traffic.bytes_read + first.decode_traffic.bytes_read +
          first.decode_traffic.uses ==
      0) {
    return;
  }
  fmt::print("\nFrom the disk\n{:>8} {:>17} {:>12} {:>17} {:>12}\n", "depth", "prefill hit rate",
             "read", "decode hit rate", "read");
  for (const BenchRow& row : report.rows) {
    fmt::print("{:>8}", row.depth);
    for (const DiskTraffic& traffic : {row.prefill_traffic, row.decode_traffic})
      fmt::print(" {:>17.3f} {:>12}", traffic.hit_rate(), format_bytes(traffic.bytes_read));
    fmt::print("\n");
  }
}

void print_table(const BenchReport& report, const BenchArguments& arguments) {
  fmt::print("{}: {}\n\n", processor_name(), report.kernels);
  fmt::print("{:>8} {:>14} {:>14} {:>12}\n", "depth", "prefill tok/s", "decode tok/s",
             "peak memory");
  for (const BenchRow& row : report.rows) {
    fmt::print("{:>8} {:>14.1f} {:>14.2f} {:>12}\n", row.depth, row.prefill_tokens_per_s,
               row.decode_tokens_per_s, format_bytes(row.peak_bytes));
  }
  if (const double bytes = report.rows[0].exchange_bytes_per_token; bytes > 0)
    fmt::print("\nRanks exchange {} a token.\n", format_bytes(static_cast<int64_t>(bytes)));
  print_disk_traffic(report);
  print_stages(report, "Prefill", &BenchRow::prefill_stages,
               arguments.bench.prefill * arguments.sequences);
  print_stages(report, "Decode", &BenchRow::decode_stages,
               arguments.bench.decode * arguments.sequences);
}

}  // namespace

Action declare_bench(Flags& flags) {
  const auto arguments = std::make_shared<BenchArguments>();
  arguments->model.declare(flags);
  BenchOptions& bench = arguments->bench;
  flags.sizes("--depth", bench.depths, 0, Model::kMaxContext,
              "Tokens already in the context, as in 4K,1M. By default, 0");
  flags.size("--prefill", bench.prefill, 0, Model::kMaxContext,
             "Prompt tokens to time at each depth");
  flags.size("--decode", bench.decode, 0, Model::kMaxContext, "Decoding steps to time after them");
  flags.size("--sequences", arguments->sequences, 1, 4096, "How many decode side by side");
  flags.toggle("--real-prefill", bench.real_prefill,
               "Reach each depth by running the model, not by filling its logs with random rows");
  flags.toggle("--json", arguments->json, "Print one JSON value");
  flags.text("--save-machine", arguments->machine_file,
             "Also time each CPU kernel, and write a file for `plan --machine`");
  return [arguments] {
    EngineOptions options = arguments->model.engine_options();
    options.sequences = arguments->sequences;
    const BenchReport report = run_bench(arguments->model.folder(), options, arguments->bench);
    (arguments->json ? print_json : print_table)(report, *arguments);
    if (arguments->machine_file) {
      write_machine_profile(*arguments->machine_file, measure_this_machine(options));
    }
    return 0;
  };
}

}  // namespace longskim
