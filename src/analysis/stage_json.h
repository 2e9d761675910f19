#pragma once

#include <nlohmann/json.hpp>

#include "base/json.h"
#include "base/stage_timer.h"

namespace longskim {

// Seconds, by the stage's name.
inline Json stage_json(const StageTimes& times) {
  Json stages;
  for (size_t i = 0; i < kStageNames.size(); ++i)
    stages[std::string(kStageNames[i])] = times.seconds[i];
  return stages;
}

}  // namespace longskim
