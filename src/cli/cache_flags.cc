#include "cli/cache_flags.h"

namespace longskim {

void CacheFlags::declare(Flags& flags) {
  flags.text("--cache-dir", folder_,
             "Where prompts' state is stored. By default, ~/.cache/longskim");
  flags.size("--cache-size", bytes_, 0, int64_t{1} << 50,
             "The most bytes to store there. 0 stores nothing");
}

DiskOptions CacheFlags::options() const { return DiskOptions::in(folder_, bytes_); }

}  // namespace longskim
