// From the MODEL of a command line to a folder.
#pragma once

#include <filesystem>
#include <functional>
#include <string>
#include <vector>

#include "checkpoint/hub/remote_file.h"

namespace longskim {

struct DownloadOptions {
  bool yes = false;     // do not ask before a large download
  bool update = false;  // move to the revision's newest commit, and check every file's hash
  // Gets the model's folder when it holds the config, before weights are fetched. It may throw.
  std::function<void(const std::filesystem::path&)> before_weights;
};

// `model` is a folder, which is returned unexamined, or a hub name with an optional "@revision",
// which is downloaded unless the Hugging Face cache holds it.
std::filesystem::path locate_model(const std::string& model, const DownloadOptions& options);

// The same, but fetches only config.json and the small files that tell the chat format.
std::filesystem::path locate_model_description(const std::string& model);

struct HubHashes {
  std::filesystem::path folder;        // named after the commit
  std::vector<hub::RemoteFile> files;  // each with its size and SHA-256, or else in the folder
};

// Of the commit that a hub name means now, whatever the cache holds. No weights are fetched.
HubHashes ask_hub_for_hashes(const std::string& model);

}  // namespace longskim
