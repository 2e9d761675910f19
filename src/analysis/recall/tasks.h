// The seeded tasks: what is planted for each question, and where.
#pragma once

#include <functional>

#include "analysis/recall/haystack.h"

namespace longskim::recall {

struct Task {
  std::string_view name;
  bool is_code;
  int64_t passages;     // of evidence, for each question; 0 if the chain's hops decide
  int64_t distractors;  // unless they are set
};

// Throws BadInput, listing the names.
const Task& task_named(std::string_view name);

// All that decides a document.
struct Recipe {
  Setting setting;
  std::vector<int64_t> positions;  // one for each question
  int64_t hops = 0;
  uint64_t seed = 0;
};

// As many as leave most of the document to the filler. At least 1.
int64_t questions_that_fit(const Setting& setting, int64_t hops);

// The tokens of the prompt that asks `question` about `document`.
using TokenCounter =
    std::function<int64_t(const std::string& document, const std::string& question)>;

// Its prompts take a little under `length` tokens. Throws BadInput if the evidence alone is longer.
Haystack plant(const Recipe& recipe, int64_t length, const TokenCounter& count);

}  // namespace longskim::recall
