// Was the evidence selected, was it used, and was the answer right? Asked over a grid of settings.
#pragma once

#include <filesystem>

#include "analysis/recall/respondent.h"

namespace longskim::recall {

// An empty list means the one default.
struct SweepOptions {
  std::vector<std::string> tasks;
  std::vector<int64_t> contexts;
  std::vector<int64_t> positions;  // percentages
  std::vector<int64_t> distractors, distances;
  std::optional<int64_t> hops;
  std::optional<int64_t> trials;             // at each position
  std::optional<int64_t> needles;            // the most questions about one document
  std::optional<std::string> own_questions;  // in place of all the above

  std::vector<std::string> efforts;
  std::vector<int64_t> top_ks;
  ReplyOptions reply;
  int64_t concurrency = 1;
  std::optional<std::string> trace;
  std::filesystem::path cache_folder;  // for resuming; may be empty
};

using RespondentMaker = std::function<std::unique_ptr<Respondent>(std::optional<int64_t> top_k)>;

// The result as `recall --json` prints it. A question that got no reply counts as "unanswered".
// Throws BadInput for options that do not go together.
Json run_sweep(const SweepOptions& options, const RespondentMaker& make_respondent);

}  // namespace longskim::recall
