// Filling a snapshot with the files that the engine reads.
#pragma once

#include <string>

#include "checkpoint/hub/cache.h"
#include "checkpoint/hub/names.h"
#include "checkpoint/locate.h"

namespace longskim::hub {

// Completes the snapshot of `revision`, which stands in for the model's own, and returns its
// commit. What an unfinished call has fetched is used by the next.
std::string download(const Cache& cache, const ModelName& model, const std::string& revision,
                     const DownloadOptions& options);

// The same for the config and kChatFiles alone.
std::string download_description(const Cache& cache, const ModelName& model,
                                 const std::string& revision);

HubHashes download_hashes(const Cache& cache, const ModelName& model);

}  // namespace longskim::hub
