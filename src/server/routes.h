// Which path does what, once the model is loaded.
#pragma once

#include "server/http.h"
#include "server/task.h"
#include "server/worker.h"

namespace longskim {

struct Routes {
  // Throws BadInput or ApiError for a request that is refused.
  void answer(Exchange& exchange) const;

  const ServedModel& model;
  Worker& worker;
  Metrics& metrics;
  std::function<void(Request&)> amend;  // sees each request before it is queued; may be null
};

}  // namespace longskim
