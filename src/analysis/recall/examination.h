// One question: asked, judged, and if the answer is wrong, asked again in ways that show why.
#pragma once

#include <array>

#include "analysis/recall/respondent.h"

namespace longskim::recall {

struct Cause {
  const char* key;
  const char* words;
};

inline constexpr Cause kNotSelected = {"not_selected", "Not selected"};
inline constexpr Cause kSelectedButLost = {"selected_but_lost", "Selected but lost"};
inline constexpr Cause kWrongAlone = {"wrong_alone", "Wrong even with the evidence alone"};
inline constexpr Cause kOutOfBudget = {"out_of_budget", "Out of output budget"};
inline constexpr Cause kNotFetched = {"not_fetched", "Not fetched with the tools"};
inline constexpr Cause kMissed = {"missed",
                                  "Right alone, missed in context"};  // where none can see

inline constexpr std::array kCauses = {kNotSelected, kSelectedButLost, kWrongAlone,
                                       kOutOfBudget, kNotFetched,      kMissed};

// A member of the result's "questions". Throws Error if any reply could not be had.
Json examine(Respondent& respondent, const Haystack& haystack, const Question& question,
             const std::optional<std::string>& effort, const TraceSink& trace,
             const std::stop_token& stop);

}  // namespace longskim::recall
