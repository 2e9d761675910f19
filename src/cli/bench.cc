#include "analysis/bench.h"

#include "analysis/bench_report.h"
#include "analysis/plan/kernel_timing.h"
#include "base/file.h"
#include "cli/commands.h"
#include "cli/model_flags.h"
#include "cli/output_file.h"

namespace longskim {
namespace {

struct BenchArguments {
  ModelFlags model;
  BenchOptions bench{.depths = {0}};
  int64_t sequences = 1;
  bool json = false;
  std::optional<std::string> machine_file, html;
  std::vector<std::string> beside;
};

int run_benchmarks(const BenchArguments& arguments) {
  const auto page = output_file("--html", arguments.html);
  const auto machine_file = output_file("--save-machine", arguments.machine_file);
  EngineOptions options = arguments.model.engine_options();
  options.sequences = arguments.sequences;
  std::vector<std::string> names = {arguments.model.name()};
  names.insert(names.end(), arguments.beside.begin(), arguments.beside.end());
  std::vector<BenchReport> reports;
  reports.reserve(names.size());
  for (const std::string& name : names) {
    reports.emplace_back(run_bench(arguments.model.folder_of(name), options, arguments.bench))
        .model = name;
  }
  fmt::print("{}", arguments.json ? bench_as_json(reports) : bench_report(reports).text());
  if (page) write_file(*page, bench_report(reports).html());
  if (machine_file) write_machine_profile(*machine_file, measure_this_machine(options));
  return 0;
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
  flags.text("--html", arguments->html, "Also write a page with plots to this file");
  flags.repeated("--beside", arguments->beside, "Another model to time in the same way");
  flags.text("--save-machine", arguments->machine_file,
             "Also time each CPU kernel, and write a file for `plan --machine`");
  return [arguments] { return run_benchmarks(*arguments); };
}

}  // namespace longskim
