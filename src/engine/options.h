// How a model is to be run.
#pragma once

#include <filesystem>
#include <optional>
#include <string>

#include "engine/runner.h"

namespace longskim {

namespace cluster {
class Ranks;
}

enum class DeviceChoice { kAuto, kCpu, kCuda };

struct EngineOptions {
  Precision precision = Precision::kFast;
  bool in_int8 = false;  // most BF16 weights; see engine/quantize.h
  std::string kernels = "auto";
  std::optional<int64_t> threads;  // by default, one for each core
  std::optional<int64_t> memory;   // by default, most of the machine's
  std::optional<int64_t> context;  // by default, the model's limit or else the most that fits
  int64_t sequences = 1;           // how many may be that long at once
  int64_t spare_carries = 0;       // sets to keep room for, for snapshots and short requests
  StepLimits step{.rows = 512};
  bool step_may_grow = false;  // on a GPU, or while weights stream, if there is room
  DeviceChoice device = DeviceChoice::kCpu;
  std::optional<int64_t> gpu_memory;     // for each GPU; by default, most of what is free
  int64_t spare_scratch = 0;             // bytes that the caller will allocate, on each GPU if any
  cluster::Ranks* ranks = nullptr;       // if others are to hold some of the experts
  std::filesystem::path latents_folder;  // if set, logs that are only gathered from go there
};

inline constexpr int64_t kDefaultDraftTokens = 7;

// For a program that generates: room for so many guesses in a step, and for snapshots.
EngineOptions for_generating(EngineOptions options, int64_t draft_tokens);

// The rest is left to the system and to the program itself.
constexpr int64_t default_budget(int64_t machine_bytes) { return machine_bytes / 10 * 9; }

// With the threads and the memory set, and a step no larger than the context. Throws BadInput for a
// context past the model's limit.
EngineOptions settled(EngineOptions options, const Model& model, std::string_view config_name);

}  // namespace longskim
