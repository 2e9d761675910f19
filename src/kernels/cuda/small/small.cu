// One kernel runs all the small ops. Each block takes a tile of rows and columns.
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

template <int N, class... Kinds>
__device__ void run_any(const std::variant<Kinds...>& task, const Tile& tile) {
  ((std::holds_alternative<Kinds>(task) ? run<N>(*std::get_if<Kinds>(&task), tile) : void()), ...);
}

template <int N>
struct Tiled {
  static constexpr int kThreads = kBlockThreads;
  static constexpr int kBlocksPerSm = N == 1 ? 1 : 2;  // two of the scalar form would spill
  using Shared = Partials;

  Task task;
  int64_t rows;
  int tile_rows, tile_cols;
  unsigned tiles_across;

  __device__ void operator()() const {
    const int64_t first_row = int64_t{blockIdx.x / tiles_across} * tile_rows;
    const Tile tile{first_row, int64_t{blockIdx.x % tiles_across} * tile_cols,
                    static_cast<int>(std::min<int64_t>(rows - first_row, int64_t{tile_rows})),
                    tile_cols};
    run_any<N>(task, tile);
  }
};

template <int N>
void launch_tiled(const Task& task, const Shape& shape, Context& context) {
  const int64_t full_grid = 4 * context.target.multiprocessors;
  const int64_t threads =
      kBlockThreads *
      std::clamp<int64_t>(shape.rows * shape.threads / kBlockThreads / full_grid, 1, 4);
  const int64_t tile_cols = round_up(ceil_div(shape.cols, ceil_div(shape.threads, threads)),
                                     std::lcm(shape.grain, kPack));
  const int64_t tile_rows = std::max<int64_t>(threads / shape.threads, 1);
  const int64_t across = ceil_div(shape.cols, tile_cols);
  launch(context,
         Tiled<N>{task, shape.rows, static_cast<int>(tile_rows), static_cast<int>(tile_cols),
                  static_cast<unsigned>(across)},
         across * ceil_div(shape.rows, tile_rows));
}

}  // namespace
}  // namespace small

void run_small(const Op& op, Context& context) {
  using namespace small;
  for (const Task& task : tasks_of(op, context)) {
    const Shape shape = shape_of(task);
    if (shape.threads == 0) continue;
    shape.packs ? launch_tiled<kPack>(task, shape, context) : launch_tiled<1>(task, shape, context);
  }
}

}  // namespace longskim::cuda
