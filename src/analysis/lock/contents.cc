#include "analysis/lock/contents.h"

#include <fcntl.h>
#include <nlohmann/json.hpp>

#include "base/interrupt.h"
#include "base/machine.h"
#include "base/together.h"
#include "base/units.h"
#include "checkpoint/checkpoint.h"
#include "checkpoint/hub/digest.h"
#include "checkpoint/hub/snapshot.h"
#include "checkpoint/locate.h"
#include "checkpoint/shard_index.h"
#include "engine/cache/identity.h"

namespace longskim {
namespace {

namespace fs = std::filesystem;

// Fills in the sizes and hashes that are missing. One core hashes more slowly than a fast disk
// reads.
Contents hashed(const fs::path& folder, std::vector<hub::RemoteFile> files) {
  std::vector<hub::RemoteFile*> unhashed;
  int64_t bytes = 0;
  for (hub::RemoteFile& file : files) {
    if (!file.hash.empty()) continue;
    file.size = fs::file_size(folder / file.path);
    bytes += *file.size;
    unhashed.push_back(&file);
  }
  SharedProgress progress(true, "Hashing", ProgressBar::Unit::kBytes, bytes, 0);
  run_together(unhashed.size(), usable_cores() + 1, [&](size_t i, const std::stop_token& stop) {
    File file(folder / unhashed[i]->path, O_RDONLY);
    file.bypass_cache();
    unhashed[i]->hash = hub::hash_file(file, /*like=*/"", [&](int64_t read) {
      if (interrupt_requested() || stop.stop_requested()) throw Interrupted();
      progress.advance(read);
    });
  });
  Contents contents;
  for (const hub::RemoteFile& file : files) contents.files[file.path] = {*file.size, file.hash};
  return contents;
}

void compare_settings(const Json& pinned, const Json& now, const std::string& key,
                      std::vector<std::string>& changes) {
  if (pinned == now) return;
  if (!pinned.is_object() || !now.is_object()) {
    const auto shown = [](const Json& value) {
      return value.is_null() ? "absent" : excerpt(value);
    };
    changes.push_back(fmt::format("config key {}: was {}, is {}", hub::printable(key),
                                  shown(pinned), shown(now)));
    return;
  }
  Json both = pinned;
  both.update(now);
  for (const auto& item : both.items()) {
    compare_settings(pinned.value(item.key(), Json()), now.value(item.key(), Json()),
                     key.empty() ? item.key() : key + "." + item.key(), changes);
  }
}

}  // namespace

Contents contents_of_folder(const fs::path& folder, const Contents* pinned,
                            const std::optional<fs::path>& hash_memory) {
  std::set<std::string> names(hub::kOptionalFiles.begin(), hub::kOptionalFiles.end());
  const bool is_sharded = exists(folder / kShardIndexName);
  names.insert({hub::kConfigFile, is_sharded ? kShardIndexName : kSingleShardName});
  std::optional<Config> config;
  try {
    config = read_model_config(folder);
    if (is_sharded) names.merge(read_shard_index(folder / kShardIndexName).shards);
  } catch (const BadInput&) {
    if (!pinned) throw;
  }
  if (pinned) {
    for (const auto& named : pinned->files) names.insert(named.first);
  }

  std::vector<hub::RemoteFile> files;
  for (const std::string& name : names) {
    if (const std::optional<int64_t> size = hub::size_on_disk(folder / name)) {
      files.push_back(
          {name, size, hash_memory ? remembered_hash(*hash_memory, folder / name) : ""});
    }
  }
  Contents contents = hashed(folder, files);
  contents.config = config;
  return contents;
}

HubContents contents_on_hub(const std::string& model) {
  const HubHashes hashes = ask_hub_for_hashes(model);
  HubContents found{hashed(hashes.folder, hashes.files), hashes.folder};
  found.contents.config = read_model_config(hashes.folder);
  return found;
}

std::vector<std::string> changes_between(const Contents& pinned, const Contents& now) {
  std::vector<std::string> changes;
  const auto add = [&](const std::string& name, const std::string& change) {
    changes.push_back(fmt::format("file {}: {}", hub::printable(name), change));
  };
  for (const auto& [name, was] : pinned.files) {
    const auto found = now.files.find(name);
    if (found == now.files.end()) {
      add(name, "is missing");
    } else if (const FileRecord& is = found->second; is.size != was.size) {
      add(name, fmt::format("had {} bytes, has {}", format_count(was.size), format_count(is.size)));
    } else if (is.sha256 != was.sha256) {
      add(name,
          fmt::format("had SHA-256 {:.16}, has {:.16}", hub::printable(was.sha256), is.sha256));
    }
  }
  for (const auto& named : now.files) {
    if (!pinned.files.contains(named.first)) add(named.first, "is new");
  }
  if (pinned.config && now.config) {
    compare_settings(Json::parse(pinned.config->dump()), Json::parse(now.config->dump()), "",
                     changes);
  }
  return changes;
}

}  // namespace longskim
