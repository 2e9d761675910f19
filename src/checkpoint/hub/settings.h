// The environment variables that every Hugging Face client shares.
#pragma once

#include <filesystem>
#include <string>

namespace longskim::hub {

// Reading these cannot fail on a setting that only matters once the hub is asked.
struct CacheSettings {
  std::filesystem::path folder;  // absolute
  bool use_symlinks = true;
  bool offline = false;

  static CacheSettings from_environment();
};

struct NetworkSettings {
  std::string endpoint;  // no final slash; may have a path
  std::string token;     // empty for none
  double metadata_timeout_seconds = 0;
  double download_timeout_seconds = 0;
  bool show_progress = true;

  // Throws BadInput, naming the variable.
  static NetworkSettings from_environment();
};

// XDG_CACHE_HOME, or else ~/.cache.
std::filesystem::path user_caches();

}  // namespace longskim::hub
