#include "checkpoint/shard_index.h"

#include <nlohmann/json.hpp>

#include "base/error.h"
#include "base/json.h"
#include "checkpoint/hub/names.h"

namespace longskim {

ShardIndex read_shard_index(const std::filesystem::path& file) {
  const Json contents = read_json(file);
  const auto weights = contents.find("weight_map");
  if (weights == contents.end() || !weights->is_object() || weights->empty()) {
    throw BadInput("{}: found {}, expected a weight_map that names each tensor's shard",
                   file.string(), excerpt(contents));
  }
  ShardIndex index;
  for (auto entry = weights->begin(); entry != weights->end(); ++entry) {
    std::string shard = entry->is_string() ? entry->get<std::string>() : "";
    if (shard.starts_with("./")) shard.erase(0, 2);
    if (index.shards.insert(shard).second && !hub::is_inner_path(shard)) {
      throw BadInput("{}: found the shard {}, expected a file inside the model's folder",
                     file.string(), excerpt(*entry));
    }
    index.shard_of_tensor[entry.key()] = std::move(shard);
  }
  return index;
}

}  // namespace longskim
