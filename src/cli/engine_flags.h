// How a model is run, or would be.
#pragma once

#include "cli/flags.h"
#include "engine/options.h"

namespace longskim {

class EngineFlags {
 public:
  void declare(Flags& flags);
  EngineOptions options() const;

  std::string precision = "fast";  // a command may set another default before it declares

 private:
  std::string device_ = "auto";
  std::optional<int64_t> chunk_;
  int64_t draft_ = 7;
  EngineOptions engine_;
};

}  // namespace longskim
