// Running requests to their end.
#pragma once

#include "engine/scheduler.h"
#include "engine/tiny_model.h"

namespace longskim {

inline Tokens joined(Tokens start, const Tokens& end) {
  start.insert(start.end(), end.begin(), end.end());
  return start;
}

inline void drain(Scheduler& scheduler) {
  while (scheduler.step()) {
  }
}

inline Reply serve(Scheduler& scheduler, const Request& request) {
  const auto reply = scheduler.submit(request);
  drain(scheduler);
  return *reply;
}

}  // namespace longskim
