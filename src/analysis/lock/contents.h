// The files of a model: hashing them, and saying which have moved.
#pragma once

#include "analysis/lock/lock.h"

namespace longskim {

// Reads every byte, unless `hash_memory` is given and remembers a file as it is now. With `pinned`,
// the files that it names are looked for too, and damage that would otherwise throw is left to show
// in the comparison.
Contents contents_of_folder(const std::filesystem::path& folder, const Contents* pinned = nullptr,
                            const std::optional<std::filesystem::path>& hash_memory = {});

struct HubContents {
  Contents contents;
  std::filesystem::path folder;  // with all but the weights; named after the commit
};

HubContents contents_on_hub(const std::string& model);

// A line for each file, and for each key of the config.
std::vector<std::string> changes_between(const Contents& pinned, const Contents& now);

}  // namespace longskim
