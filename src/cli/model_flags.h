// The argument and flags of every command that runs a model.
#pragma once

#include <filesystem>

#include "checkpoint/locate.h"
#include "cli/cache_flags.h"
#include "engine/engine.h"

namespace longskim {

class ModelFlags {
 public:
  void declare(Flags& flags);

  const std::string& name() const { return model_; }

  DiskOptions disk_options() const { return cache_.options(); }

  // Downloads the model if need be.
  std::filesystem::path folder() const;

  // With --device cuda, first checks the GPUs against the CPU.
  EngineOptions engine_options() const;

 private:
  std::string model_;
  std::string precision_ = "fast";
  std::string device_ = "auto";
  std::optional<int64_t> chunk_;
  int64_t draft_ = 7;
  CacheFlags cache_;
  DownloadOptions download_;
  EngineOptions engine_;
};

}  // namespace longskim
