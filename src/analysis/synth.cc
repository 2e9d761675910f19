#include "analysis/synth.h"

#include <nlohmann/json.hpp>

#include "analysis/random_tensors.h"
#include "analysis/released_tensors.h"
#include "base/interrupt.h"
#include "base/machine.h"
#include "base/together.h"
#include "base/units.h"
#include "checkpoint/checkpoint.h"
#include "models/model.h"
#include "text/byte_tokenizer.h"

namespace longskim {
namespace {

namespace fs = std::filesystem;

constexpr const char* kSeedKey = "longskim_synth_seed";

struct Shard {
  std::vector<const TensorEntry*> entries;
  std::vector<NamedTensorHeader> tensors;
  int64_t bytes = 0;
};

std::vector<Shard> cut_into_shards(const TensorTable& table, int64_t shard_bytes) {
  std::vector<Shard> shards;
  for (const TensorEntry& entry : table.entries) {
    if (!entry.is_in_checkpoint()) continue;
    if (shards.empty() || shards.back().bytes >= shard_bytes) shards.emplace_back();
    Shard& shard = shards.back();
    shard.entries.push_back(&entry);
    for (const NamedTensorHeader& tensor : released_tensors(entry)) {
      shard.tensors.push_back(tensor);
      shard.bytes += tensor.bytes();
    }
  }
  return shards;
}

// A real model's files have the same names as ours, and must never be written over.
void prepare_folder(const fs::path& folder, int64_t bytes) {
  fs::create_directories(folder);
  const fs::path config = folder / "config.json";
  if (!fs::is_empty(folder) && !(fs::exists(config) && Config::read(config).has(kSeedKey))) {
    throw BadInput("{}: found other files, expected a new or empty folder", folder.string());
  }
  for (const fs::directory_entry& file : fs::directory_iterator(folder)) {
    const std::string name = file.path().filename();
    if (name == kSingleShardName || name == kShardIndexName ||
        (name.starts_with("model-") && name.ends_with(".safetensors"))) {
      fs::remove(file);
    }
  }
  if (const auto free = static_cast<int64_t>(fs::space(folder).available); free < bytes) {
    throw BadInput("{}: found {} of free disk, expected {}", folder.string(), format_bytes(free),
                   format_bytes(bytes));
  }
}

std::string shard_name(size_t index, size_t count) {
  return count == 1 ? kSingleShardName
                    : fmt::format("model-{:05}-of-{:05}.safetensors", index + 1, count);
}

// A shard at a time on each core.
void write_random_shards(const std::vector<Shard>& shards, int64_t total_bytes, uint64_t seed,
                         const fs::path& folder) {
  SharedProgress progress(true, "Writing", ProgressBar::Unit::kBytes, total_bytes, 0);
  run_together(shards.size(), usable_cores(), [&](size_t i, const std::stop_token& /*stop*/) {
    SafetensorsWriter writer(folder / shard_name(i, shards.size()), shards[i].tensors);
    for (const TensorEntry* entry : shards[i].entries) {
      write_random_tensors(*entry, seed, [&](std::span<const std::byte> bytes) {
        throw_if_interrupted();
        writer.append(bytes);
        progress.advance(std::ssize(bytes));
      });
    }
    writer.finish();
  });
}

// With no seed, the weights are holes.
void write_checkpoint(const Config& config, std::optional<uint64_t> seed, const fs::path& folder,
                      int64_t shard_bytes) {
  const std::unique_ptr<Model> model = make_model(config, Precision::kExact, Drafts::kWith);
  const std::vector<Shard> shards = cut_into_shards(model->tensors(), shard_bytes);
  int64_t total = 0;
  for (const Shard& shard : shards) total += shard.bytes;

  prepare_folder(folder, seed ? total : 0);
  write_file(folder / "config.json",
             config.patched(fmt::format(R"({{"{}": {}}})", kSeedKey, seed.value_or(0))).dump());
  write_byte_tokenizer(folder, config.text("model_type"));

  if (seed) write_random_shards(shards, total, *seed, folder);
  Json index = {{"metadata", {{"total_size", total}}}};
  for (size_t i = 0; i < shards.size(); ++i) {
    const std::string name = shard_name(i, shards.size());
    for (const NamedTensorHeader& tensor : shards[i].tensors)
      index["weight_map"][tensor.name] = name;
    if (seed) continue;
    SafetensorsWriter writer(folder / name, shards[i].tensors);
    writer.leave_rest_as_hole();
    writer.finish();
  }
  if (shards.size() > 1) write_file(folder / kShardIndexName, index.dump(2) + "\n");
}

}  // namespace

void synthesize(const Config& config, uint64_t seed, const fs::path& folder, int64_t shard_bytes) {
  write_checkpoint(config, seed, folder, shard_bytes);
}

void synthesize_hollow(const Config& config, const fs::path& folder) {
  write_checkpoint(config, {}, folder, /*shard_bytes=*/int64_t{16} << 30);  // about as Kimi K3 has
}

}  // namespace longskim
