// The documents of a sweep, in order. Each is made only when its turn comes.
#pragma once

#include <variant>

#include "analysis/recall/sweep.h"
#include "analysis/recall/tasks.h"

namespace longskim::recall {

struct AgendaItem {
  const Setting& setting() const;
  int64_t questions() const;

  std::variant<Recipe, Haystack> source;
};

// Throws BadInput for options that do not go together, or a fault in the user's questions.
std::vector<AgendaItem> make_agenda(const SweepOptions& options);

// Differs if any document or question would.
std::string agenda_digest(std::span<const AgendaItem> agenda);

}  // namespace longskim::recall
