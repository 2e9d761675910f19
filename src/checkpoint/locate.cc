#include "checkpoint/locate.h"

#include <fmt/format.h>

#include "base/console.h"
#include "base/error.h"
#include "checkpoint/hub/download.h"
#include "checkpoint/hub/snapshot.h"
#include "checkpoint/safetensors.h"

namespace longskim {
namespace {

namespace fs = std::filesystem;

// `model` is not a folder.
hub::ModelName parse_hub_name(const std::string& model) {
  std::error_code error;
  const bool exists = fs::exists(model, error);
  // Repositories are named "x.gguf" too, and hold what the name says.
  if (hub::is_gguf(model)) refuse_gguf(model);
  if (exists)
    throw BadInput("{} is a file. Give the folder that holds config.json and the weights.", model);
  if (const std::optional<hub::ModelName> name = hub::ModelName::parse(model)) return *name;
  if (error) throw BadInput("cannot open {}: {}", model, error.message());
  throw BadInput(
      "there is no folder '{}'. Give a model's folder, or a hub name as owner/name or "
      "owner/name@revision, with no address before it. Only plan and synth take presets.",
      model);
}

struct CachedSnapshot {
  std::string commit;
  hub::SnapshotState state;
};

// The commit that the model is held to, if any. Python's counts only if it has the weights: it
// often fetches a config or a tokenizer alone, and that should not tie a download to the past.
std::optional<CachedSnapshot> find_snapshot(const hub::Cache& cache, const hub::ModelName& model) {
  const std::optional<std::string> held =
      hub::is_sha1(model.revision) ? model.revision : cache.pinned_commit();
  const std::optional<std::string> commit = held ? held : cache.python_commit();
  if (!commit || !fs::exists(cache.snapshot(*commit))) return {};
  CachedSnapshot snapshot{*commit, hub::examine_snapshot(cache, *commit)};
  if (!held && !snapshot.state.can_run()) return {};
  return snapshot;
}

// Fetches the optional files that the snapshot may lack, if it can. The model runs without them.
void settle(const hub::Cache& cache, const hub::ModelName& model, const CachedSnapshot& snapshot,
            bool offline, const DownloadOptions& options) {
  std::string obstacle = "offline mode is on";
  try {
    if (!offline) {
      hub::download(cache, model, snapshot.commit, options);
      return;
    }
  } catch (const Unreachable& error) {
    obstacle = error.what();
  } catch (const BadInput& error) {
    obstacle = error.what();
  } catch (const fs::filesystem_error& error) {
    obstacle = error.what();
  }
  notice(fmt::format("using the cached {} without {}, which the hub may have: {}", model.text(),
                     fmt::join(snapshot.state.unsettled, ", "), obstacle));
}

[[noreturn]] void refuse_offline(const hub::Cache& cache, const hub::ModelName& model,
                                 const std::optional<CachedSnapshot>& snapshot, bool update) {
  const std::string need =
      update     ? "cannot be updated"
      : snapshot ? fmt::format("lacks an intact {}", fmt::join(snapshot->state.lacking, ", "))
                 : fmt::format("is not a folder, nor complete in {}", cache.root().string());
  throw BadInput(
      "{} {}, and offline mode is on. Unset HF_HUB_OFFLINE and TRANSFORMERS_OFFLINE to download "
      "it.",
      model.text(), need);
}

fs::path locate_on_hub(const hub::ModelName& model, const DownloadOptions& options) {
  const auto settings = hub::CacheSettings::from_environment();
  const hub::Cache cache(settings, model);
  const std::optional<CachedSnapshot> cached = find_snapshot(cache, model);

  if (cached && cached->state.can_run() && !options.update) {
    if (!cached->state.is_complete()) settle(cache, model, *cached, settings.offline, options);
    try {
      if (cache.pinned_commit() != cached->commit) cache.pin(cached->commit);
    } catch (const BadInput&) {  // a read-only cache follows its owner's refs
    } catch (const fs::filesystem_error&) {
    }
    return cache.snapshot(cached->commit);
  }
  if (settings.offline) refuse_offline(cache, model, cached, options.update);

  const std::string revision = cached && !options.update ? cached->commit : model.revision;
  const std::string commit = hub::download(cache, model, revision, options);
  cache.pin(commit);  // last, so that an update that fails leaves the old commit in use
  if (cached && options.update) {
    notice(
        commit == cached->commit
            ? fmt::format("{} is up to date, at commit {:.10}", model.text(), commit)
            : fmt::format("{} moved from commit {:.10} to {:.10}; the old files stay in the cache",
                          model.text(), cached->commit, commit));
  }
  return cache.snapshot(commit);
}

fs::path locate_description_on_hub(const hub::ModelName& model) {
  const auto settings = hub::CacheSettings::from_environment();
  const hub::Cache cache(settings, model);
  const std::optional<CachedSnapshot> cached = find_snapshot(cache, model);
  if (cached && cached->state.can_run()) return locate_on_hub(model, {});

  const std::optional<std::string> known = cache.described_commit();
  if (known && (!cached || known == cached->commit) &&
      fs::exists(cache.snapshot(*known) / hub::kConfigFile)) {
    return cache.snapshot(*known);
  }
  if (settings.offline) refuse_offline(cache, model, cached, /*update=*/false);
  const std::string commit =
      hub::download_description(cache, model, cached ? cached->commit : model.revision);
  cache.pin_description(commit);
  return cache.snapshot(commit);
}

}  // namespace

fs::path locate_model_description(const std::string& model) {
  std::error_code ignored;
  if (fs::is_directory(model, ignored)) return model;
  return locate_description_on_hub(parse_hub_name(model));
}

HubHashes ask_hub_for_hashes(const std::string& model) {
  const hub::ModelName name = parse_hub_name(model);
  const auto settings = hub::CacheSettings::from_environment();
  if (settings.offline) {
    throw Unreachable(
        "cannot ask the hub about {}, as offline mode is on. Unset HF_HUB_OFFLINE and "
        "TRANSFORMERS_OFFLINE.",
        name.text());
  }
  return hub::download_hashes(hub::Cache(settings, name), name);
}

fs::path locate_model(const std::string& model, const DownloadOptions& options) {
  std::error_code ignored;
  if (!fs::is_directory(model, ignored)) return locate_on_hub(parse_hub_name(model), options);
  if (options.update) {
    throw BadInput(
        "--update is for hub names, and {} is a folder here. Drop the flag, or run from another "
        "folder.",
        model);
  }
  return model;
}

}  // namespace longskim
