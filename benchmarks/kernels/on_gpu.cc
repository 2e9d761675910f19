// The kernels' benchmarks, on the first GPU.
#include <cstdio>

#include "bed.h"

namespace longskim {

const Rounds kRounds = {.warm_up = 3, .timed = 10, .most_seconds = 1e9};
const bool kIsOnCpu = false;

std::unique_ptr<Backend> backend_for_bed(Budget& budget) {
  return make_backend("cuda", Precision::kFast, 1, budget);
}

}  // namespace longskim

int main(int argc, char** argv) try {
  benchmark::Initialize(&argc, argv);
  if (benchmark::ReportUnrecognizedArguments(argc, argv)) return 2;
  benchmark::RunSpecifiedBenchmarks();
  return 0;
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 2;
}
