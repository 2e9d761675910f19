#include "cli/cache_flags.h"

#include "checkpoint/hub/settings.h"

namespace longskim {

void CacheFlags::declare(Flags& flags) {
  flags.text("--cache-dir", folder_,
             "Where prompts' state is stored. By default, ~/.cache/longskim");
  flags.size("--cache-size", bytes_, 0, int64_t{1} << 50,
             "The most bytes to store there. 0 stores nothing");
}

DiskOptions CacheFlags::options() const {
  if (bytes_ == 0) return {};
  return {folder_ ? std::filesystem::path(*folder_) : hub::user_caches() / "longskim", bytes_};
}

}  // namespace longskim
