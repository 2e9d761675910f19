// model.safetensors.index.json, which says in which shard each tensor lies.
#pragma once

#include <filesystem>
#include <map>
#include <set>
#include <string>

namespace longskim {

// Shards are named by their paths within the index's folder.
struct ShardIndex {
  std::map<std::string, std::string> shard_of_tensor;
  std::set<std::string> shards;
};

// Throws BadInput for a shard that would lie outside that folder.
ShardIndex read_shard_index(const std::filesystem::path& file);

}  // namespace longskim
