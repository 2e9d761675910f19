#include "analysis/lock/probes.h"
#include "base/console.h"
#include "checkpoint/hub/names.h"
#include "cli/commands.h"
#include "cli/output_file.h"
#include "cli/subject_flags.h"

namespace longskim {
namespace {

struct PinArguments {
  SubjectFlags subject;
  std::string path;
  std::optional<std::string> probes;
  int64_t samples = 32;
  Lock lock;
};

// Only a lock is written over.
void check_what_is_replaced(const std::filesystem::path& path, const PinArguments& arguments,
                            const Subject& subject, size_t probes) try {
  if (!exists(path) || file_size(path) == 0) return;
  const Lock old = read_lock(path);
  const std::string model = subject.hosted_model.value_or(subject.model);
  if (!model.empty() && model != old.model) {
    notice(
        fmt::format("{} pins {}, and will be replaced", arguments.path, hub::printable(old.model)));
  }
  if (old.probes.size() > probes && !arguments.probes)
    notice(arguments.path + " had probes of your own. Give --probes again to keep them.");
} catch (const BadInput& error) {
  throw BadInput("--lock: found a file that is not a lock ({}). Remove it, or name another.",
                 error.what());
}

int pin_model(const PinArguments& arguments) {
  const Subject subject = arguments.subject.subject();
  if (subject.files_only && arguments.probes) {
    throw BadInput("--probes: expected none with --files-only");
  }
  const std::filesystem::path path = output_file("--lock", arguments.path).value();
  Lock lock = arguments.lock;
  lock.probes = new_probes(arguments.probes);
  check_what_is_replaced(path, arguments, subject, lock.probes.size());
  lock = pin(subject, lock, arguments.samples);
  write_lock(path, lock);
  fmt::print("{}: pinned {} files and {} probes\n", arguments.path, lock.contents.files.size(),
             lock.probes.size());
  return 0;
}

}  // namespace

Action declare_pin(Flags& flags) {
  const auto arguments = std::make_shared<PinArguments>();
  arguments->subject.declare(flags);
  flags.required("--lock", arguments->path, "The file to write");
  flags.text("--probes", arguments->probes, "A JSON Lines file of your own prompts");
  flags.size("--max-tokens", arguments->lock.max_tokens, 1, 65536, "Of each probe's reply");
  flags.size("--samples", arguments->samples, 8, Lock::kMostSamples,
             "Replies to each probe, from an endpoint that only samples");
  return [arguments] { return pin_model(*arguments); };
}

}  // namespace longskim
