// A preset's tiny checkpoint, for tests that run a whole model.
#pragma once

#include <algorithm>
#include <cctype>

#include "analysis/synth.h"
#include "base/random.h"
#include "base/token.h"
#include "engine/engine.h"
#include "models/presets.h"
#include "support/files.h"

namespace longskim {

using Tokens = std::vector<TokenId>;

struct TinyModel : TempFolder {
  explicit TinyModel(const std::string& preset) {
    synthesize(preset_config(preset, PresetSize::kTiny), 1, path());
  }
};

// `start`, then random bytes up to `length` tokens.
inline Tokens continued(Tokens start, int64_t length, Random& random) {
  while (std::ssize(start) < length) start.push_back(static_cast<TokenId>(random.below(256)));
  return start;
}

inline void run_and_commit(Engine& engine, const Chunk& chunk, ChoiceWatcher* watcher = nullptr) {
  engine.runner().forward({&chunk, 1}, watcher);
  engine.runner().commit();
}

inline std::string as_test_name(std::string name) {
  std::ranges::replace_if(
      name, [](unsigned char c) { return std::isalnum(c) == 0; }, '_');
  return name;
}

inline std::string named_by_preset(const testing::TestParamInfo<std::string>& test) {
  return as_test_name(test.param);
}

}  // namespace longskim
