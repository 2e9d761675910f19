// Making a lock, and checking a model against one.
#pragma once

#include <functional>

#include "analysis/lock/lock.h"
#include "engine/options.h"

namespace longskim {

// What is pinned or checked: a folder or a hub name, or else an endpoint.
struct Subject {
  std::string model;
  std::function<std::filesystem::path()> folder;  // downloads it if need be
  std::function<EngineOptions()> engine;
  std::optional<std::string> chat_format;
  bool files_only = false;  // for a hub name, the hub's hashes stand for the weights

  std::optional<std::string> url, hosted_model;
};

// `lock` has the prompts and their limit. `samples` is for an endpoint that only samples.
Lock pin(const Subject& subject, Lock lock, size_t samples);

// Throws Unreachable where there can be no verdict.
Findings check(const Subject& subject, const Lock& lock, double false_alarm_rate);

}  // namespace longskim
