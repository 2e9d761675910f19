// The small ops. Each block takes a tile of rows and columns.
#include <numeric>

#include "kernels/cuda/kernels.h"
#include "kernels/cuda/small/encode.cuh"
#include "kernels/cuda/small/gates.cuh"
#include "kernels/cuda/small/moves.cuh"
#include "kernels/cuda/small/ngrams.cuh"
#include "kernels/cuda/small/routing.cuh"
#include "kernels/cuda/small/rows.cuh"
#include "kernels/cuda/small/sequence.cuh"

namespace longskim::cuda {
namespace small {
namespace {

// A decoding step waits for each of these, so they are spread over many small blocks. Only those
// that sum along a whole row need large ones.
template <class Kind>
constexpr int kBlockThreads =
    std::is_same_v<Kind, Norm> || std::is_same_v<Kind, AddMemory> ? kMostBlockThreads : 128;

template <class Kind, int N>
struct Tiled {
  static constexpr int kThreads = kBlockThreads<Kind>;
  static constexpr int kBlocksPerSm = 512 / kThreads;
  using Shared = Partials;

  Kind op;
  int64_t rows;
  int tile_rows, tile_cols;
  unsigned tiles_across;

  __device__ void operator()(const Turn& turn) const {
    const int64_t first_row = int64_t{blockIdx.x / tiles_across} * tile_rows;
    run<N>(op, {first_row, int64_t{blockIdx.x % tiles_across} * tile_cols,
                static_cast<int>(std::min<int64_t>(rows - first_row, int64_t{tile_rows})),
                tile_cols, kThreads, &turn});
  }
};

template <int N, class Kind>
void launch_tiled(const Kind& op, const Shape& shape, Context& context) {
  const int64_t full_grid = 2048 * context.target.multiprocessors;  // threads
  const int64_t threads =
      kBlockThreads<Kind> * std::clamp<int64_t>(shape.rows * shape.threads / full_grid, 1, 4);
  const int64_t tile_cols = round_up(ceil_div(shape.cols, ceil_div(shape.threads, threads)),
                                     std::lcm(shape.grain, kPack));
  const int64_t tile_rows = std::max<int64_t>(threads / shape.threads, 1);
  const int64_t across = ceil_div(shape.cols, tile_cols);
  launch(context,
         Tiled<Kind, N>{op, shape.rows, static_cast<int>(tile_rows), static_cast<int>(tile_cols),
                        static_cast<unsigned>(across)},
         across * ceil_div(shape.rows, tile_rows));
}

template <class Kind>
void start(const Kind& task, Context& context) {
  if constexpr (requires { shape_of(task); }) {
    const Shape shape = shape_of(task);
    if (shape.threads == 0) return;
    shape.packs ? launch_tiled<kPack>(task, shape, context) : launch_tiled<1>(task, shape, context);
  } else {
    abort_on_broken_invariant("the op is a small one", __FILE__, __LINE__);
  }
}

}  // namespace
}  // namespace small

void run_small(const Op& op, Context& context) {
  std::visit([&](const auto& kind) { small::start(small::task_of(kind, context), context); }, op);
}

}  // namespace longskim::cuda
