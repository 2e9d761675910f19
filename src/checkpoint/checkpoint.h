// The tensors of a model folder: one safetensors file, or the shards that an index names.
#pragma once

#include <deque>
#include <filesystem>
#include <map>
#include <string>
#include <string_view>

#include "base/config.h"
#include "checkpoint/safetensors.h"

namespace longskim {

inline constexpr const char* kSingleShardName = "model.safetensors";
inline constexpr const char* kShardIndexName = "model.safetensors.index.json";

Config read_model_config(const std::filesystem::path& folder);

class Checkpoint {
 public:
  explicit Checkpoint(const std::filesystem::path& folder);

  std::filesystem::path folder() const { return listing_.parent_path(); }
  const std::deque<SafetensorsFile>& files() const { return files_; }
  const StoredTensor* find(std::string_view name) const;

  // Throws BadInput, naming the file that should hold the tensor.
  const StoredTensor& at(const std::string& name, const Shape& expected_shape) const;

  const std::map<std::string_view, const StoredTensor*>& tensors() const { return tensors_; }

  // `data` points into one of the tensors.
  const WatchedFile& file_holding(const uint8_t* data) const;

  // Throws ReadFailure unless every byte read so far was the released one.
  void check_files() const;

 private:
  void open_shards(const std::filesystem::path& folder);
  void add(const std::filesystem::path& shard);

  std::filesystem::path listing_;  // the index, or the single file
  std::deque<SafetensorsFile> files_;
  std::map<std::string_view, const StoredTensor*> tensors_;
  std::map<std::string, std::filesystem::path> listed_but_absent_;
};

}  // namespace longskim
