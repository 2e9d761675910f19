// Random checkpoints in a family's released layout, for tests and benchmarks.
#pragma once

#include <filesystem>

#include "base/config.h"

namespace longskim {

inline constexpr int64_t kDefaultShardBytes = int64_t{4} << 30;

// Writes config.json, the weights and a byte-level tokenizer. A config and a seed give the same
// bytes on every platform. The folder must be new, empty, or written by this function.
void synthesize(const Config& config, uint64_t seed, const std::filesystem::path& folder,
                int64_t shard_bytes = kDefaultShardBytes);

// The same, but every weight is zero and takes no space on a file system that has sparse files.
void synthesize_hollow(const Config& config, const std::filesystem::path& folder);

}  // namespace longskim
