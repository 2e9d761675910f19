// The kernels' benchmarks, on the first GPU.
#include "bed.h"

namespace longskim {

const Rounds kRounds = {.warm_up = 3, .timed = 10, .most_seconds = 1e9};

std::unique_ptr<Backend> backend_for_bed(Budget& budget) {
  return make_backend("cuda", Precision::kFast, 1, budget);
}

}  // namespace longskim

BENCHMARK_MAIN();
