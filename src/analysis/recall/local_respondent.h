// Questions put to a model that runs here, where its selections can be watched.
#pragma once

#include "analysis/recall/respondent.h"
#include "engine/cache/disk_store.h"

namespace longskim::recall {

struct LocalModel {
  std::string name;
  std::filesystem::path folder;
  EngineOptions engine;
  DiskOptions disk;
  std::optional<std::string> chat_format;
  std::optional<int64_t> top_k;  // in place of the config's
};

std::unique_ptr<Respondent> local_respondent(const LocalModel& model, const ReplyOptions& options);

}  // namespace longskim::recall
