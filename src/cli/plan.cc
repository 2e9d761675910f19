#include <fmt/format.h>

#include "analysis/plan/presentation.h"
#include "base/file.h"
#include "cli/commands.h"
#include "cli/engine_flags.h"
#include "cli/output_file.h"
#include "models/presets.h"

namespace longskim {
namespace {

struct PlanArguments {
  std::vector<std::string> models;
  EngineFlags engine;
  int64_t sequences = 1;
  std::optional<std::string> machine, html;
  std::vector<double> prices;
  bool json = false;
  PlanOptions plan;
};

int plan(const PlanArguments& arguments) {
  const auto page = output_file("--html", arguments.html);
  PlanOptions options = arguments.plan;
  options.engine = arguments.engine.options();
  options.engine.sequences = arguments.sequences;
  if (arguments.machine) options.machine = read_machine_profile(*arguments.machine);
  if (const std::vector<double>& prices = arguments.prices; prices.size() == 3) {
    options.prices = {prices[0], prices[1], prices[2]};
  } else if (!prices.empty()) {
    throw BadInput("--price: found {} numbers, expected three: IN,OUT,CACHED", prices.size());
  }
  std::vector<NamedConfig> models;
  models.reserve(arguments.models.size());
  for (const std::string& model : arguments.models) models.push_back(find_config(model));

  const std::vector<Plan> plans = make_plans(models, options);
  fmt::print("{}", arguments.json ? plans_as_json(plans)
                                  : plan_report(plans, /*in_detail=*/plans.size() == 1).text());
  if (page) write_file(*page, plan_report(plans, /*in_detail=*/true).html());
  return 0;
}

}  // namespace

Action declare_plan(Flags& flags) {
  const auto arguments = std::make_shared<PlanArguments>();
  flags.required(
      "MODEL", arguments->models,
      fmt::format("A folder, a hub name or a preset ({}). Several are shown side by side",
                  fmt::join(preset_names(), ", ")));
  arguments->engine.declare(flags);
  flags.size("--sequences", arguments->sequences, 1, 4096, "How many are that long at once");
  flags.text("--machine", arguments->machine,
             "A file that describes a machine. By default, this one is measured");
  flags.size("--reasoning", arguments->plan.reasoning_tokens, 0, Model::kMaxContext,
             "Tokens before an answer");
  flags.numbers("--price", arguments->prices, 0, 1e9,
                "A hosted API's prices for a million tokens: IN,OUT,CACHED");
  flags.size("--turns", arguments->plan.turns, 1, 100000, "Of the conversation that is priced");
  flags.toggle("--json", arguments->json, "Print one JSON value");
  flags.text("--html", arguments->html, "Also write a page with plots to this file");
  return [arguments] { return plan(*arguments); };
}

}  // namespace longskim
