// The argument and flags of every command that runs a model.
#pragma once

#include <filesystem>

#include "checkpoint/locate.h"
#include "cli/cache_flags.h"
#include "cli/engine_flags.h"
#include "engine/engine.h"

namespace longskim {

inline constexpr const char* kModelHelp = "A folder, or a hub name with an optional @revision";

inline void declare_consent(Flags& flags, DownloadOptions& options) {
  flags.toggle("-y,--yes", options.yes, "Do not ask before downloading more than 20 GB");
}

class ModelFlags {
 public:
  void declare(Flags& flags);
  void declare_optional(Flags& flags);  // the name is then empty if there is none

  const std::string& name() const { return model_; }

  DiskOptions disk_options() const { return cache_.options(); }

  // Downloads the model if need be.
  std::filesystem::path folder() const { return folder_of(model_); }
  std::filesystem::path folder_of(const std::string& model) const {
    return locate_model(model, download_);
  }

  // With --device cuda, first checks the GPUs against the CPU.
  EngineOptions engine_options() const;

  EngineFlags engine;

 private:
  void declare_settings(Flags& flags);

  std::string model_;
  CacheFlags cache_;
  DownloadOptions download_{.before_weights = check_model_config};
};

}  // namespace longskim
