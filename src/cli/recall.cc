#include "analysis/recall/local_respondent.h"
#include "analysis/recall/presentation.h"
#include "analysis/recall/remote_respondent.h"
#include "analysis/recall/sweep.h"
#include "base/console.h"
#include "base/file.h"
#include "cli/chat_format_flag.h"
#include "cli/commands.h"
#include "cli/model_flags.h"
#include "cli/output_file.h"

namespace longskim {
namespace {

struct RecallArguments {
  ModelFlags model;
  std::optional<std::string> chat_format, url, hosted_model, html;
  recall::SweepOptions sweep;
  std::optional<double> temperature, min_accuracy;
  std::optional<uint64_t> seed;
  bool json = false;
};

void check_recall_flags(const RecallArguments& arguments) {
  if (arguments.model.name().empty() != arguments.url.has_value()) {
    throw BadInput("expected either MODEL or --url. See --help.");
  }
  if (arguments.url &&
      (arguments.chat_format || !arguments.sweep.top_ks.empty() || arguments.sweep.trace)) {
    throw BadInput("--url: expected none of --chat-format, --top-k and --trace with it");
  }
  if (!arguments.url && (arguments.hosted_model || arguments.sweep.concurrency > 1)) {
    throw BadInput("expected --url with --model or --concurrency");
  }
}

int recall_command(const RecallArguments& arguments) {
  check_recall_flags(arguments);
  const auto page = output_file("--html", arguments.html);
  recall::SweepOptions sweep = arguments.sweep;
  sweep.reply.temperature = arguments.temperature.value_or(0);
  sweep.reply.seed = arguments.seed.value_or(0);
  sweep.cache_folder = arguments.model.disk_options().folder;
  const Json result = recall::run_sweep(sweep, [&](std::optional<int64_t> top_k) {
    if (arguments.url)
      return recall::remote_respondent(*arguments.url, arguments.hosted_model, sweep.reply);
    const ModelFlags& flags = arguments.model;
    EngineOptions engine = flags.engine_options();
    engine.step = {.rows = engine.step.rows};  // no drafts, since each step is watched
    return recall::local_respondent(
        {flags.name(), flags.folder(), engine, flags.disk_options(), arguments.chat_format, top_k},
        sweep.reply);
  });

  fmt::print("{}", arguments.json
                       ? result.dump(2, ' ', false, Json::error_handler_t::replace) + "\n"
                       : recall::recall_report(result, /*in_detail=*/false).text());
  if (page) write_file(*page, recall::recall_report(result, /*in_detail=*/true).html());
  if (result["unanswered"] != 0) {
    notice(fmt::format("{} questions got no reply. The same command will ask them again.",
                       result["unanswered"].dump()));
    return 3;
  }
  if (result["accuracy"] >= arguments.min_accuracy.value_or(0)) return 0;
  notice(fmt::format("the accuracy, {:.3f}, is below --min-accuracy",
                     result["accuracy"].get<double>()));
  return 1;
}

}  // namespace

Action declare_recall(Flags& flags) {
  const auto arguments = std::make_shared<RecallArguments>();
  recall::SweepOptions& sweep = arguments->sweep;
  flags.texts("--task", sweep.tasks,
              "needle, which is the default; distractors, correction, chain, repository, agent");
  flags.sizes("--context", sweep.contexts, 128, Model::kMaxContext,
              "Lengths of prompt. By default, 4K");
  flags.sizes("--position", sweep.positions, 0, 100,
              "Where the evidence lies, in percent. By default, 0,25,50,75,100");
  flags.size("--trials", sweep.trials, 1, 10'000, "Questions at each position. By default, 4");
  flags.size("--needles", sweep.needles, 1, 256,
             "The most questions about one document. By default, as many as fit, up to 128");
  flags.sizes("--distractors", sweep.distractors, 0, 64, "Look-alike facts for each question");
  flags.sizes("--distance", sweep.distances, 1, Model::kMaxContext,
              "Tokens between a question's passages. By default, they are spread out");
  flags.size("--hops", sweep.hops, 1, 8, "Links in a chain. By default, 2");
  flags.text("--questions", sweep.own_questions, "Your own documents and questions, as JSON Lines");
  flags.texts("--effort", sweep.efforts, "How hard to think. By default, as the model does");
  flags.sizes("--top-k", sweep.top_ks, 1, 1 << 16,
              "Rows that a sparse layer selects. By default, as the model's config says");
  flags.size("--max-tokens", sweep.reply.max_tokens, 1, Model::kMaxContext,
             "The longest reply, thinking included");
  flags.number("--temperature", arguments->temperature, 0, 100, "By default, 0");
  flags.seed("--seed", arguments->seed, "Of the documents, and of sampling. By default, 0");
  flags.number("--min-accuracy", arguments->min_accuracy, 0, 1, "Exit with 1 below this share");
  flags.toggle("--json", arguments->json, "Print one JSON value");
  flags.text("--html", arguments->html, "Also write a page with heat maps to this file");
  flags.text("--trace", sweep.trace, "Write every selection and its scores to this file");
  flags.text("--url", arguments->url,
             "An OpenAI-compatible endpoint, in place of MODEL. The key is OPENAI_API_KEY");
  flags.text("--model", arguments->hosted_model, "Its name for the model");
  flags.size("--concurrency", sweep.concurrency, 1, 256, "Requests sent to it at once");
  arguments->model.engine.has_context_flag = false;
  arguments->model.declare_optional(flags);
  declare_chat_format(flags, arguments->chat_format);
  return [arguments] { return recall_command(*arguments); };
}

}  // namespace longskim
