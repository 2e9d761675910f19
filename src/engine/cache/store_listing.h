// What a cache folder holds, for people to see and clear.
#pragma once

#include "engine/cache/disk_store.h"

namespace longskim {

// The files of one model with one set of settings.
struct StoredState {
  std::string id;        // the start of its identity
  std::string model;     // the folder that first used it; empty if that is not known
  std::string settings;  // in words; likewise
  int64_t bytes = 0;
  int64_t snapshots = 0;
  double idle_seconds = 0;
  std::filesystem::path folder;
};

// The most recently used first.
std::vector<StoredState> list_stored_state(const DiskOptions& options);

// Leaves the folder, which a running server may be writing to.
void clear_stored_state(const StoredState& state);

}  // namespace longskim
