// What `bench` measured, as JSON and for people.
#pragma once

#include "analysis/bench.h"
#include "analysis/report.h"

namespace longskim {

// The first model's, with the others under "beside".
std::string bench_as_json(std::span<const BenchReport> models);

Report bench_report(std::span<const BenchReport> models);

}  // namespace longskim
