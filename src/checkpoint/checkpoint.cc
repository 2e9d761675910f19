#include "checkpoint/checkpoint.h"

#include <fmt/format.h>

#include <algorithm>

#include "base/error.h"
#include "checkpoint/hub/names.h"
#include "checkpoint/shard_index.h"

namespace longskim {
namespace {

namespace fs = std::filesystem;

[[noreturn]] void refuse_folder(const fs::path& folder, std::string_view expected) {
  for (const fs::directory_entry& entry : fs::directory_iterator(folder)) {
    if (hub::is_gguf(entry.path().native())) refuse_gguf(entry.path());
  }
  throw BadInput("{}: found no {}, expected the folder of a model's safetensors release",
                 folder.string(), expected);
}

}  // namespace

Config read_model_config(const fs::path& folder) {
  if (!fs::exists(folder / "config.json")) refuse_folder(folder, "config.json");
  return Config::read(folder / "config.json");
}

Checkpoint::Checkpoint(const fs::path& folder) : listing_(folder / kShardIndexName) {
  if (fs::exists(listing_)) {
    open_shards(folder);
    return;
  }
  listing_ = folder / kSingleShardName;
  if (!fs::exists(listing_)) {
    refuse_folder(folder, fmt::format("{} or {}", kSingleShardName, kShardIndexName));
  }
  add(listing_);
}

void Checkpoint::open_shards(const fs::path& folder) {
  const auto [shard_of_tensor, shards] = read_shard_index(listing_);
  std::vector<std::string> missing;
  for (const std::string& shard : shards) {
    if (!fs::exists(folder / shard)) missing.push_back(shard);
  }
  if (!missing.empty()) {
    throw BadInput("{}: found {} shards, expected {}. Fetch the missing ones: {}",
                   listing_.string(), shards.size() - missing.size(), shards.size(),
                   fmt::join(missing, ", "));
  }
  for (const std::string& shard : shards) add(folder / shard);

  // Some released indexes list tensors that no shard holds. That matters only if one is asked for.
  for (const auto& [tensor, shard] : shard_of_tensor) {
    if (!find(tensor)) listed_but_absent_[tensor] = folder / shard;
  }
}

void Checkpoint::add(const fs::path& shard) {
  for (const auto& [name, tensor] : files_.emplace_back(shard).tensors()) {
    const auto [first, is_new] = tensors_.emplace(name, &tensor);
    if (is_new) continue;
    throw BadInput("{}: found {} here and in {}, expected it once. The shards are of two releases.",
                   shard.string(), name, first->second->file->string());
  }
}

const StoredTensor* Checkpoint::find(std::string_view name) const {
  const auto found = tensors_.find(name);
  return found == tensors_.end() ? nullptr : found->second;
}

const WatchedFile& Checkpoint::file_holding(const uint8_t* data) const {
  const auto file = std::ranges::find_if(files_, [&](const SafetensorsFile& each) {
    const std::span<const std::byte> bytes = each.contents().bytes();
    return reinterpret_cast<uintptr_t>(data) - reinterpret_cast<uintptr_t>(bytes.data()) <
           bytes.size();
  });
  LONGSKIM_CHECK(file != files_.end());
  return file->contents();
}

void Checkpoint::check_files() const {
  for (const SafetensorsFile& file : files_) file.contents().check();
}

const StoredTensor& Checkpoint::at(const std::string& name, const Shape& expected_shape) const {
  if (const StoredTensor* tensor = find(name)) return *tensor;
  const auto listed = listed_but_absent_.find(name);
  throw BadInput("{}: found no tensor {}, expected one of shape {} from config.json",
                 (listed == listed_but_absent_.end() ? listing_ : listed->second).string(), name,
                 format_shape(expected_shape));
}

}  // namespace longskim
