#include "checkpoint/hub/snapshot.h"

#include <nlohmann/json.hpp>

#include <map>

#include "base/error.h"
#include "base/json.h"
#include "checkpoint/checkpoint.h"
#include "checkpoint/shard_index.h"

namespace longskim::hub {
namespace {

namespace fs = std::filesystem;

using Sizes = std::map<std::string, int64_t>;

// Our notes have the shape of Python's. One that cannot be read only costs a request to the hub.
std::optional<Sizes> read_note(const fs::path& path) {
  try {
    const Json note = read_json(path);
    if (note.at("format_version") != 1) return {};
    Sizes sizes;
    for (const auto& entry : note.at("files").items()) {
      sizes[entry.key()] = entry.value().at("size").get<int64_t>();
    }
    return sizes;
  } catch (const BadInput&) {
    return {};
  } catch (const Json::exception&) {
    return {};
  }
}

}  // namespace

SnapshotState examine_snapshot(const Cache& cache, const std::string& commit) {
  const fs::path folder = cache.snapshot(commit);
  std::optional<Sizes> noted = read_note(cache.own_note(commit));
  if (!noted) noted = read_note(cache.python_note(commit));
  const auto is_noted = [&](const std::string& name) { return noted && noted->contains(name); };
  const auto is_here = [&](const std::string& name) {
    const std::optional<int64_t> size = size_on_disk(folder / name);
    return size && (!is_noted(name) || size == noted->at(name));
  };

  std::set<std::string> needed = {kSingleShardName};
  if (is_here(kShardIndexName)) {
    try {
      needed = read_shard_index(folder / kShardIndexName).shards;
    } catch (const BadInput&) {
      return {
          .lacking = {kShardIndexName}};  // the download mends it, or says what is wrong with it
    }
  } else if (is_noted(kShardIndexName)) {
    needed = {kShardIndexName};
  }
  needed.insert(kConfigFile);

  SnapshotState state;
  for (const std::string& name : needed) {
    if (!is_here(name)) state.lacking.push_back(name);
  }
  for (const char* name : kOptionalFiles) {
    if (!is_here(name) && (!noted || is_noted(name))) state.unsettled.emplace_back(name);
  }
  return state;
}

void write_note(const Cache& cache, const std::string& commit, std::span<const RemoteFile> files) {
  Json note = {{"format_version", 1}};
  for (const RemoteFile& file : files) {
    note["files"][file.path]["size"] = fs::file_size(cache.snapshot(commit) / file.path);
  }
  fs::create_directories(cache.own_note(commit).parent_path());
  write_file(cache.own_note(commit), note.dump(1) + "\n");
}

}  // namespace longskim::hub
