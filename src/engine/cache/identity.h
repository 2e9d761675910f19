// What stored state must agree on to be used: the weights' content, the config, the precision and
// quantisation, and the layout of the state. Not the build or the device, whose results differ by
// rounding only.
#pragma once

#include <future>

#include "engine/engine.h"

namespace longskim {

// All of that but the weights.
std::string describe_state(const Engine& engine);

// The settings among them, for people: "fast, int8".
std::string name_settings(const Engine& engine);

// A hash of the shards' sizes and of 64 MiB spread over them, which takes a moment at any size.
std::string sketch_of_weights(const Checkpoint& checkpoint);

// A short name for all that can change the output: that, the settings, the version and the kernels.
std::string fingerprint_of(const Engine& engine);

// The SHA-256 that a StateIdentity has left in `memory` for the shard as it is now, or nothing.
std::string remembered_hash(const std::filesystem::path& memory,
                            const std::filesystem::path& shard);

class StateIdentity {
 public:
  // Hashes of shards are remembered in `memory`, by inode, size and change time. If any is not, a
  // thread reads the shards meanwhile.
  StateIdentity(const Engine& engine, const std::filesystem::path& memory);
  ~StateIdentity() { stopping_ = true; }

  // Hex digits, or nothing while it is being found. Throws Error if a shard cannot be read.
  std::optional<std::string> wait(std::chrono::milliseconds patience) const;

 private:
  std::atomic<bool> stopping_ = false;
  std::shared_future<std::string> result_;
};

}  // namespace longskim
