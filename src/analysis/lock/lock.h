// A record of a model's files and behaviour, to check it against later. docs/lock.md has the
// format.
#pragma once

#include <filesystem>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "base/config.h"

namespace longskim {

struct FileRecord {
  int64_t size;
  std::string sha256;
};

// What a folder or a hub's commit holds.
struct Contents {
  std::map<std::string, FileRecord> files;  // those that the engine reads
  std::optional<Config> config;
};

// Tokens are written as spell_token() does.
struct ChoiceRecord {
  std::string token;
  std::map<std::string, double> likeliest;  // log-probabilities
};

// A question, and either its greedy reply or the starts of sampled ones.
struct Probe {
  std::string prompt;
  std::string prompt_ids_hash;  // empty from an endpoint
  std::vector<ChoiceRecord> reply;
  std::vector<std::string> samples;
};

struct Lock {
  static constexpr int64_t kMostProbes = 256;
  static constexpr int64_t kMostSamples = 256;

  bool is_sampled() const { return !probes.empty() && !probes[0].samples.empty(); }

  std::string model;     // as the user named it
  std::string revision;  // the hub's commit, if it came from there
  Contents contents;     // nothing from an endpoint
  std::string chat_format;
  bool chat_format_was_given = false;
  bool exact = false;  // the precision of the probes
  int64_t max_tokens = 24;
  std::vector<Probe> probes;
};

Lock read_lock(const std::filesystem::path& path);
void write_lock(const std::filesystem::path& path, const Lock& lock);

// The bytes if they are UTF-8, and otherwise each as "\xNN".
std::string spell_token(std::string_view bytes);

// What a check found. It fails if there is any change.
struct Findings {
  std::vector<std::string> changes, remarks;
};

}  // namespace longskim
