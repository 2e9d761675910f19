// Where prompts' state is stored between runs.
#pragma once

#include "cli/flags.h"
#include "engine/cache/disk_store.h"

namespace longskim {

class CacheFlags {
 public:
  void declare(Flags& flags);
  DiskOptions options() const;

 private:
  std::optional<std::string> folder_;
  int64_t bytes_ = DiskOptions::kDefaultBytes;
};

}  // namespace longskim
