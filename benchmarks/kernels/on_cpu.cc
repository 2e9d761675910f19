// The kernels' benchmarks, on this processor: cpu_kernels KERNELS THREADS [--benchmark_filter=...]
#include <cstdio>
#include <cstdlib>

#include "base/machine.h"
#include "bed.h"

namespace longskim {
namespace {

const char* chosen_kernels = nullptr;
int chosen_threads = 0;

}  // namespace

const Rounds kRounds = {.warm_up = 1, .timed = 3, .most_seconds = 0.1};
const bool kIsOnCpu = true;

std::unique_ptr<Backend> backend_for_bed(Budget& budget) {
  return make_backend(chosen_kernels, Precision::kFast, chosen_threads, budget);
}

}  // namespace longskim

int main(int argc, char** argv) try {
  using namespace longskim;
  benchmark::Initialize(&argc, argv);
  if (argc != 3 || (chosen_threads = std::atoi(argv[2])) < 1) {
    throw BadInput("usage: cpu_kernels auto|avx2|... THREADS [--benchmark_filter=REGEX]");
  }
  chosen_kernels = argv[1];
  benchmark::AddCustomContext("processor", processor_name());
  benchmark::RunSpecifiedBenchmarks();
  return 0;
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 2;
}
