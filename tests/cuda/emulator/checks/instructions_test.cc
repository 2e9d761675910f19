// What kernels rely on, against the definitions in the PTX manual.
#include "cuda/emulator/checks/emulated.h"
#include "kernels/cuda/instructions/convert.cuh"
#include "kernels/cuda/instructions/matrix.cuh"

namespace longskim::cuda {
namespace {

TEST_F(Emulator, ShufflesMoveValuesBetweenLanes) {
  run([] {
    const int lane = lane_index();
    const int64_t wide = int64_t{lane} << 40;
    EXPECT_EQ(__shfl_sync(kAllLanes, lane, 43), 11);
    EXPECT_EQ(__shfl_up_sync(kAllLanes, lane, 3), lane < 3 ? lane : lane - 3);
    EXPECT_EQ(__shfl_xor_sync(kAllLanes, wide, 5), int64_t{lane ^ 5} << 40);
    EXPECT_EQ(warp_running_sum(lane), lane * (lane + 1) / 2);
  });
}

TEST_F(Emulator, WarpsVoteAndReduce) {
  run([] {
    const int lane = lane_index();
    EXPECT_EQ(__ballot_sync(kAllLanes, lane % 4 == 1), 0x22222222u);
    EXPECT_TRUE(__any_sync(kAllLanes, lane == 7));
    EXPECT_EQ(__reduce_add_sync(kAllLanes, lane), 496);
    EXPECT_EQ(__reduce_max_sync(kAllLanes, lane - 5u), ~0u);
  });
}

TEST_F(Emulator, ABarrierDoesNotWaitForThreadsThatHaveReturned) {
  EXPECT_EQ(failures([] {
              if (threadIdx.x >= 40) return true;
              return __syncthreads_or(threadIdx.x == 39) && !__syncthreads_or(false);
            }),
            0);
}

TEST_F(Emulator, ANamedBarrierHandsValuesFromOneWarpToAnother) {
  EXPECT_EQ(failures([] {
              if (warp_index() == 0) {
                shared_words()[lane_index()] = 7;
                barrier_arrive(1, kThreads);
                return true;
              }
              barrier_wait(1, kThreads);
              return shared_words()[lane_index()] == 7;
            }),
            0);
}

TEST_F(Emulator, LoadedMatricesMultiply) {
  const auto left = [](int row, int depth) { return 1.0f * ((3 * row + 5 * depth) % 17 - 8); };
  const auto right = [](int depth, int col) { return 1.0f * ((7 * depth + 2 * col) % 13 - 6); };
  run([&] {
    if (warp_index() > 0) return;
    const int lane = lane_index();
    uint32_t* lefts = shared_words();   // [16, 16]
    uint32_t* rights = lefts + 16 * 8;  // [16, 8]
    for (int i = lane; i < 16 * 8; i += kWarp) {
      lefts[i] = pack_bf16(left(i / 8, i % 8 * 2), left(i / 8, i % 8 * 2 + 1));
      rights[i / 2] = pack_bf16(right(i / 8, i / 2 % 4 * 2), right(i / 8, i / 2 % 4 * 2 + 1));
    }
    __syncwarp();
    uint32_t a[4], b[4];
    load_matrices(a, lefts + lane % 16 * 8 + lane / 16 * 4);
    load_matrices_transposed(b, rights + lane % 16 * 4);
    float sums[4] = {1, 1, 1, 1};
    mma_bf16(sums, a, b[0], b[1]);
    for (int i = 0; i < 4; ++i) {
      float expected = 1;
      for (int depth = 0; depth < 16; ++depth) {
        expected += left(lane / 4 + i / 2 * 8, depth) * right(depth, lane % 4 * 2 + i % 2);
      }
      EXPECT_EQ(sums[i], expected);
    }
  });
}

TEST_F(Emulator, RoundsOnceAndToEven) {
  EXPECT_EQ(pack_bf16(1 + 0x1p-8f, 1 + 0x3p-8f), 0x3F823F80u);
  // 1.5 · (1 + 2^-7) is a tie, which an addend far below a float's last bit must still break.
  const uint32_t tiny = pack_bf16(0x1p-40f, -0x1p-40f);
  EXPECT_EQ(fma_bf16(0x3FC03FC0, 0x3F813F81, tiny), 0x3FC13FC2u);
  EXPECT_EQ(__float2int_rn(2.5f), 2);
  EXPECT_EQ(__float2int_rn(-1e20f), INT_MIN);
  EXPECT_EQ(__float2int_rn(NAN), 0);
}

}  // namespace
}  // namespace longskim::cuda
