// What the connections' threads may read of the model. Nothing in it changes.
#pragma once

#include "engine/engine.h"
#include "engine/generation_defaults.h"
#include "text/chat/format.h"

namespace longskim {

struct ServedModel {
  const Engine& engine;
  std::string name;
  std::string fingerprint;
  Tokenizer tokenizer;
  GenerationDefaults defaults;
  std::unique_ptr<ChatFormat> format;  // null if none fits
  std::string why_no_format;
  std::vector<std::string> reasoning_fields;  // of a chat completion
};

}  // namespace longskim
