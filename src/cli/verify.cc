#include <fmt/core.h>

#include "base/console.h"
#include "base/units.h"
#include "cli/commands.h"
#include "cli/subject_flags.h"
#include "engine/weights.h"
#include "models/model.h"

namespace longskim {
namespace {

// A config that cannot be used is bad input. Weights that do not match it are a failed check.
int verify_layout(const std::filesystem::path& folder) {
  const Config config = read_model_config(folder);
  make_model(config, Precision::kFast, Drafts::kWith);
  try {
    const Checkpoint checkpoint(folder);
    const auto model = model_with_drafts(config, Precision::kFast, checkpoint);
    const Weights weights(model->tensors(), checkpoint);
    int64_t bytes = 0;
    for (const auto& named : checkpoint.tensors()) bytes += named.second->bytes();
    fmt::print("{}: {} tensors, {}. Names, types, shapes and file sizes are as expected.\n",
               folder.string(), checkpoint.tensors().size(), format_bytes(bytes));
    return 0;
  } catch (const BadInput& fault) {
    notice(fault.what());
    return 1;
  }
}

struct VerifyArguments {
  SubjectFlags subject;
  std::optional<std::string> lock;
  std::optional<double> false_alarm_rate;
};

int verify(const VerifyArguments& arguments) {
  const Subject subject = arguments.subject.subject();
  if (!arguments.lock) {
    if (subject.url || subject.files_only) {
      throw BadInput("expected --lock with --url or --files-only. `longskim pin` writes one.");
    }
    return verify_layout(subject.folder());
  }
  const Findings findings =
      check(subject, read_lock(*arguments.lock), arguments.false_alarm_rate.value_or(0.001));
  fmt::print("{}: {}\n", *arguments.lock,
             findings.changes.empty() ? "the model is as pinned" : "the model has changed");
  for (const std::string& change : findings.changes) fmt::print("  {}\n", change);
  for (const std::string& remark : findings.remarks) fmt::print("  note: {}\n", remark);
  return findings.changes.empty() ? 0 : 1;
}

}  // namespace

Action declare_verify(Flags& flags) {
  const auto arguments = std::make_shared<VerifyArguments>();
  arguments->subject.declare(flags);
  flags.text("--lock", arguments->lock, "A file that `pin` wrote");
  flags.number("--false-alarm-rate", arguments->false_alarm_rate, 1e-4, 0.2,
               "For an endpoint that only samples. By default, 0.001");
  return [arguments] { return verify(*arguments); };
}

}  // namespace longskim
