// How a model is run, or would be.
#pragma once

#include "cli/flags.h"
#include "engine/options.h"

namespace longskim {

class EngineFlags {
 public:
  void declare(Flags& flags);
  EngineOptions options() const;

  // A command may change these before it declares.
  std::string precision = "fast";
  bool has_context_flag = true;

 private:
  std::string device_ = "auto";
  std::string quantize_ = "none";
  std::optional<int64_t> chunk_;
  std::optional<std::string> latents_folder_;
  int64_t draft_ = kDefaultDraftTokens;
  EngineOptions engine_;
};

}  // namespace longskim
