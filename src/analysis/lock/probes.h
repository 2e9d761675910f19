// The questions that a lock records answers to, and asking them of a model here.
#pragma once

#include "analysis/lock/lock.h"
#include "engine/options.h"

namespace longskim {

// A lock keeps a few of each position's likeliest tokens. A check asks for more, so that a token
// which has only slipped a little is still found.
inline constexpr int kPinnedLikeliest = 5;
inline constexpr int kCheckedLikeliest = 20;

// Ours, and then a prompt from each line of the user's file: a JSON string, or {"prompt": ...}.
std::vector<Probe> new_probes(const std::optional<std::string>& user_file);

// The lock's prompts, with the greedy replies of the model in `folder`.
std::vector<Probe> ask_folder(const std::filesystem::path& folder, const EngineOptions& options,
                              const std::string& chat_format, const Lock& lock, int likeliest);

}  // namespace longskim
