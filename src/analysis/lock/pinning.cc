#include "analysis/lock/pinning.h"

#include <algorithm>

#include "analysis/lock/contents.h"
#include "analysis/lock/probes.h"
#include "analysis/lock/remote_probes.h"
#include "analysis/lock/reply_comparison.h"
#include "analysis/lock/sample_comparison.h"
#include "base/console.h"
#include "base/interrupt.h"
#include "checkpoint/checkpoint.h"
#include "checkpoint/hub/names.h"
#include "text/chat/format.h"

namespace longskim {
namespace {

bool is_on_hub(const Subject& subject) { return !std::filesystem::is_directory(subject.model); }

std::string format_in(const std::filesystem::path& folder) {
  return recognize_chat_format(folder).value_or("raw");
}

Lock pin_endpoint(const Subject& subject, Lock lock, size_t samples) {
  const Endpoint endpoint(*subject.url, subject.hosted_model);
  lock.model = endpoint.model();
  if (auto probes = ask_greedily(endpoint, lock, kPinnedLikeliest)) {
    lock.probes = std::move(*probes);
    return lock;
  }
  notice(fmt::format("{} gives no greedy replies with log-probabilities, so {} will be sampled",
                     endpoint.origin(), samples * lock.probes.size()));
  lock.probes = ask_for_samples(endpoint, lock, samples);
  size_t empty = 0;
  for (const Probe& probe : lock.probes) empty += std::ranges::count(probe.samples, "");
  if (2 * empty > samples * lock.probes.size()) {
    throw Unreachable(
        "most replies of {} were empty. If the model reasons unseen, raise --max-tokens from {}.",
        endpoint.origin(), lock.max_tokens);
  }
  return lock;
}

Findings check_endpoint(const Subject& subject, const Lock& lock, double false_alarm_rate) {
  if (lock.probes.empty()) throw BadInput("the lock has no probes, so it cannot check a --url");
  const Endpoint endpoint(*subject.url, subject.hosted_model || lock.contents.config
                                            ? subject.hosted_model
                                            : lock.model);
  Findings findings;
  if (lock.is_sampled()) {
    compare_samples(lock.probes, ask_for_samples(endpoint, lock, lock.probes[0].samples.size()),
                    false_alarm_rate, findings);
  } else if (const auto probes = ask_greedily(endpoint, lock, kCheckedLikeliest)) {
    compare_replies(lock.probes, *probes, /*both_exact=*/false, findings);
  } else {
    throw Unreachable(
        "the lock has greedy replies with log-probabilities, and {} gives none to compare. Pin "
        "that endpoint to record samples.",
        endpoint.origin());
  }
  return findings;
}

void check_behaviour(const Subject& subject, const std::filesystem::path& folder, const Lock& lock,
                     Findings& findings) try {
  const std::string format = subject.chat_format          ? *subject.chat_format
                             : lock.chat_format_was_given ? lock.chat_format
                                                          : format_in(folder);
  if (!lock.chat_format.empty() && format != lock.chat_format) {
    findings.changes.push_back(
        fmt::format("chat format: was {}, is {}", hub::printable(lock.chat_format), format));
  }
  if (subject.files_only || lock.probes.empty()) return;
  const EngineOptions options = subject.engine();
  compare_replies(lock.probes, ask_folder(folder, options, format, lock, kCheckedLikeliest),
                  lock.exact && options.precision == Precision::kExact, findings);
} catch (const Interrupted&) {
  throw;
} catch (const Error& error) {
  if (findings.changes.empty()) throw;
  findings.remarks.push_back(fmt::format("the model was not probed: {}", error.what()));
}

}  // namespace

Lock pin(const Subject& subject, Lock lock, size_t samples) {
  if (subject.url) return pin_endpoint(subject, std::move(lock), samples);
  std::filesystem::path folder;
  if (subject.files_only && is_on_hub(subject)) {
    HubContents found = contents_on_hub(subject.model);
    folder = found.folder;
    lock.contents = std::move(found.contents);
  } else {
    folder = subject.folder();
    const Checkpoint is_whole(folder);
    lock.contents = contents_of_folder(folder);
  }
  lock.model = subject.model;
  if (is_on_hub(subject)) lock.revision = folder.filename();
  lock.chat_format_was_given = subject.chat_format.has_value();
  lock.chat_format = subject.chat_format ? *subject.chat_format : format_in(folder);
  load_chat_format(folder, lock.chat_format);  // refuses an unknown name
  if (subject.files_only) {
    lock.probes.clear();
    return lock;
  }
  const EngineOptions options = subject.engine();
  lock.exact = options.precision == Precision::kExact;
  lock.probes = ask_folder(folder, options, lock.chat_format, lock, kPinnedLikeliest);
  return lock;
}

Findings check(const Subject& subject, const Lock& lock, double false_alarm_rate) {
  if (subject.url) return check_endpoint(subject, lock, false_alarm_rate);
  if (!lock.contents.config && (lock.is_sampled() || subject.files_only)) {
    throw BadInput("the lock is of an endpoint, and has no files to check. Give --url.");
  }
  Findings findings;
  std::filesystem::path folder;
  if (is_on_hub(subject) && (subject.files_only || lock.probes.empty())) {
    const HubContents found = contents_on_hub(subject.model);
    folder = found.folder;
    findings.changes = changes_between(lock.contents, found.contents);
  } else {
    folder = subject.folder();
    if (lock.contents.config) {
      findings.changes = changes_between(lock.contents, contents_of_folder(folder, &lock.contents));
    }
  }
  if (is_on_hub(subject) && !lock.revision.empty() && folder.filename() != lock.revision) {
    findings.remarks.push_back(fmt::format("the commit was {:.10} and is {:.10}",
                                           hub::printable(lock.revision),
                                           folder.filename().string()));
  }
  check_behaviour(subject, folder, lock, findings);
  return findings;
}

}  // namespace longskim
