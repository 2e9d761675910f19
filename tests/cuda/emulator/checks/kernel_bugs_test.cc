// Bugs that a GPU would often let pass, and the emulator must not.
#include "cuda/emulator/checks/emulated.h"
#include "kernels/cuda/instructions/copy.cuh"

namespace longskim::cuda {
namespace {

TEST_F(Emulator, CatchesAMissingBarrierWhicheverWarpWrites) {
  for (const unsigned writer : {0, kThreads - 1}) {
    for (const bool waits : {true, false}) {
      const int wrong = failures(
          [=] {
            if (threadIdx.x == writer) shared_words()[0] = 7;
            __syncwarp();
            if (waits) __syncthreads();
            return shared_words()[0] == 7;
          },
          32);
      EXPECT_EQ(wrong == 0, waits);
    }
  }
}

TEST_F(Emulator, CatchesAMissingWaitForACopy) {
  uint32_t* zeros = device_words(4);
  must(cudaMemsetAsync(zeros, 0, 16, stream_));
  run([=] {
    uint32_t* own = shared_words() + 4 * threadIdx.x;
    for (int i = 0; i < 3; ++i) {
      own[i] = 7;
      copy_async<4>(own + i, zeros);
      if (i < 2) commit_copies();
    }
    __syncthreads();
    EXPECT_EQ(own[0], ~0u);
    await_copies<1>();
    EXPECT_EQ(own[0], 0u);
    EXPECT_EQ(own[1], ~0u);
    await_copies<0>();
    EXPECT_EQ(own[1], 0u);
    EXPECT_EQ(own[2], ~0u) << "this copy was never committed";
  });
}

TEST_F(Emulator, FillsFreshMemoryWithNan) {
  const uint32_t* fresh = device_words(1);
  EXPECT_EQ(failures([=] {
              return isnan(__uint_as_float(*fresh & std::exchange(shared_words()[threadIdx.x], 0)));
            }),
            0);
}

TEST_F(Emulator, CatchesLanesThatPartWays) {
  EXPECT_DEATH(run([] { lane_index() == 3 ? __syncthreads() : __syncwarp(); }), "deadlock");
  EXPECT_DEATH(run([] { lane_index() == 3 ? void(warp_sum(1)) : __syncwarp(); }),
               "different instructions");
}

TEST_F(Emulator, CatchesMisalignedVectors) {
  const uint32_t* words = device_words(16);
  const auto* vector = reinterpret_cast<const uint4*>(words + 2);
  EXPECT_DEATH(run([=] { shared_words()[0] = vector->x; }), "misaligned");
  EXPECT_DEATH(run([=] { copy_async<16>(shared_words(), words + 2); }), "misaligned");
}

class SanitizedEmulator : public Emulator {
  void SetUp() override {
#ifndef __SANITIZE_ADDRESS__
    GTEST_SKIP() << "this needs AddressSanitizer";
#endif
  }
};

TEST_F(SanitizedEmulator, CatchesAnIndexOnePastGlobalMemory) {
  uint32_t* words = device_words(kThreads);
  run([=] { words[threadIdx.x] = 0; });
  EXPECT_DEATH(run([=] { words[threadIdx.x + 1] = 0; }), "heap-buffer-overflow");
}

TEST_F(SanitizedEmulator, CatchesAnIndexOnePastSharedMemory) {
  run([] { shared_words()[4 * threadIdx.x + 3] = 0; });
  EXPECT_DEATH(run([] { shared_words()[4 * threadIdx.x + 4] = 0; }), "heap-buffer-overflow");
}

TEST_F(SanitizedEmulator, CatchesTheHostOrAnotherDeviceUsingADevicesMemory) {
  volatile uint32_t* words = device_words(1);
  run([=] { *words = 0; });
  EXPECT_DEATH(*words = 0, "use-after-poison");
  must(cudaSetDevice(1));
  stream_ = new_stream();
  EXPECT_DEATH(run([=] { *words = 0; }), "use-after-poison");
}

}  // namespace
}  // namespace longskim::cuda
