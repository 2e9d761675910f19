// Which files of a repository the engine reads, and whether a snapshot has them.
#pragma once

#include <array>
#include <filesystem>
#include <set>
#include <span>
#include <string>
#include <vector>

#include "checkpoint/hub/cache.h"
#include "checkpoint/hub/remote_file.h"

namespace longskim::hub {

inline constexpr const char* kConfigFile = "config.json";

// Each is fetched if the repository has it. The Python file is read as data, never run.
inline constexpr std::array kOptionalFiles = {
    "generation_config.json", "tokenizer.json",      "tiktoken.model",
    "tokenizer_config.json",  "chat_template.jinja", "encoding/encoding_dsv4.py"};

// Those of them that tell a model's chat format.
inline constexpr std::array kChatFiles = {"tokenizer_config.json", "chat_template.jinja",
                                          "encoding/encoding_dsv4.py"};

struct SnapshotState {
  std::vector<std::string> lacking;    // config or weights that are absent or have the wrong size
  std::vector<std::string> unsettled;  // optional files that are not here, and may be on the hub

  bool can_run() const { return lacking.empty(); }
  bool is_complete() const { return lacking.empty() && unsettled.empty(); }
};

// Looks at names and sizes only, and at either program's note of what the commit holds.
SnapshotState examine_snapshot(const Cache& cache, const std::string& commit);

// Records that `files`, now in the snapshot, are all that the commit has for the engine.
void write_note(const Cache& cache, const std::string& commit, std::span<const RemoteFile> files);

}  // namespace longskim::hub
