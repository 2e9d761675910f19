// Carries one request from the queue to the last byte of its reply.
#pragma once

#include "server/dialect.h"
#include "server/http.h"
#include "server/worker.h"

namespace longskim {

// Throws ApiError for a failure before the status line is sent.
void generate(Exchange& exchange, Dialect& dialect, const ServedModel& model, Worker& worker,
              Metrics& metrics);

}  // namespace longskim
