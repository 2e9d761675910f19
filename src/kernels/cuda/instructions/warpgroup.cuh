// Hopper's products of bf16 matrices in shared memory, by four warps together. They run in the
// background from begin_products() to await_products(), and nothing else may touch the sums
// meanwhile. Warp w of the four holds rows 16w to 16w + 15, each 8 columns as in matrix.cuh.
#pragma once

#include "kernels/cuda/instructions/grid.cuh"

#ifdef __CUDA_ARCH_FEAT_SM90_ALL
#define LONGSKIM_HAS_WARPGROUPS
#endif

namespace longskim::cuda {

inline constexpr int kWarpgroup = 128;

// Rows of 128 bytes from a multiple of 1024, in which piece p of 16 bytes of row r is at p ^ r % 8.
// Further columns are in like panels, `panel_bytes` apart.
struct SharedMatrix {
  uint32_t place;  // the low half of the hardware's descriptor

  __device__ explicit SharedMatrix(const void* start, uint32_t panel_bytes = 16)
      : place((shared_address(start) & 0x3FFFF) >> 4 | panel_bytes >> 4 << 16) {}

  // A later start: by whole eights of rows, and by a multiple of 32 bytes along the rows.
  __device__ SharedMatrix operator+(int bytes) const {
    SharedMatrix later = *this;
    later.place += bytes >> 4;
    return later;
  }

  __device__ uint64_t descriptor() const {
    constexpr uint64_t kEightRows = 1024 >> 4;
    constexpr uint64_t kSwizzleOf128 = 1;
    return kSwizzleOf128 << 62 | kEightRows << 32 | place;
  }
};

// Between a thread's writes to shared memory and the barrier after which products read them.
__device__ inline void publish_to_warpgroups() {
  asm volatile("fence.proxy.async.shared::cta;" ::: "memory");
}

// Keeps the compiler from moving any use of the sums past this point.
template <int kParts>
__device__ void pin_sums(float (&sums)[kParts][4]) {
#pragma unroll
  for (int i = 0; i < 4 * kParts; ++i) asm volatile("" : "+f"(sums[i / 4][i % 4])::"memory");
}

template <int kParts>
__device__ void begin_products(float (&sums)[kParts][4]) {
  pin_sums(sums);
  asm volatile("wgmma.fence.sync.aligned;" ::: "memory");
}

// Products may also go in *runs*, whose left operands are in registers. After end_run() a run may
// still be going on, but the one before it has ended. Call await_runs() before the first and after
// the last.
template <int kCount>
__device__ void begin_run(uint32_t (&lefts)[kCount][4]) {
#pragma unroll
  for (int i = 0; i < 4 * kCount; ++i) asm volatile("" : "+r"(lefts[i / 4][i % 4])::"memory");
  asm volatile("wgmma.fence.sync.aligned;" ::: "memory");
}

__device__ inline void end_run() {
  asm volatile("wgmma.commit_group.sync.aligned;" ::: "memory");
  asm volatile("wgmma.wait_group.sync.aligned 1;" ::: "memory");
}

template <int kParts>
__device__ void await_runs(float (&sums)[kParts][4]) {
  asm volatile("wgmma.wait_group.sync.aligned 0;" ::: "memory");
  pin_sums(sums);
}

template <int kParts>
__device__ void await_products(float (&sums)[kParts][4]) {
  asm volatile("wgmma.commit_group.sync.aligned;" ::: "memory");
  await_runs(sums);
}

#define LONGSKIM_PART(p) "+f"(sums[p][0]), "+f"(sums[p][1]), "+f"(sums[p][2]), "+f"(sums[p][3])
#define LONGSKIM_FOUR(p) \
  LONGSKIM_PART(p), LONGSKIM_PART((p) + 1), LONGSKIM_PART((p) + 2), LONGSKIM_PART((p) + 3)
#define LONGSKIM_PARTS(p) LONGSKIM_FOUR(p), LONGSKIM_FOUR((p) + 4)

// Adds left [64, 16] times the transpose of right [64, 16].
__device__ inline void multiply_by_rows(float (&sums)[8][4], SharedMatrix left,
                                        SharedMatrix right) {
  asm volatile(
      "wgmma.mma_async.sync.aligned.m64n64k16.f32.bf16.bf16 "
      "{%0,%1,%2,%3,%4,%5,%6,%7,%8,%9,%10,%11,%12,%13,%14,%15,%16,%17,%18,%19,%20,%21,%22,%23,%24,"
      "%25,%26,%27,%28,%29,%30,%31}, "
      "%32, %33, 1, 1, 1, 0, 0;"
      : LONGSKIM_PARTS(0)
      : "l"(left.descriptor()), "l"(right.descriptor()));
}

// Adds left [64, 16] times right [16, 256].
__device__ inline void multiply_by_columns(float (&sums)[32][4], SharedMatrix left,
                                           SharedMatrix right) {
  asm volatile(
      "wgmma.mma_async.sync.aligned.m64n256k16.f32.bf16.bf16 "
      "{%0,%1,%2,%3,%4,%5,%6,%7,%8,%9,%10,%11,%12,%13,%14,%15,%16,%17,%18,%19,%20,%21,%22,%23,%24,"
      "%25,%26,%27,%28,%29,%30,%31,%32,%33,%34,%35,%36,%37,%38,%39,%40,%41,%42,%43,%44,%45,%46,%47,"
      "%48,%49,%50,%51,%52,%53,%54,%55,%56,%57,%58,%59,%60,%61,%62,%63,%64,%65,%66,%67,%68,%69,%70,"
      "%71,%72,%73,%74,%75,%76,%77,%78,%79,%80,%81,%82,%83,%84,%85,%86,%87,%88,%89,%90,%91,%92,%93,"
      "%94,%95,%96,%97,%98,%99,%100,%101,%102,%103,%104,%105,%106,%107,%108,%109,%110,%111,%112,"
      "%113,%114,%115,%116,%117,%118,%119,%120,%121,%122,%123,%124,%125,%126,%127}, "
      "%128, %129, 1, 1, 1, 0, 1;"
      : LONGSKIM_PARTS(0), LONGSKIM_PARTS(8), LONGSKIM_PARTS(16), LONGSKIM_PARTS(24)
      : "l"(left.descriptor()), "l"(right.descriptor()));
}

#define LONGSKIM_MULTIPLY_HELD(width, operands, ...)                                     \
  asm volatile("wgmma.mma_async.sync.aligned.m64n" #width "k16.f32.bf16.bf16 {" operands \
               ", 1, 1, 1, 0;"                                                           \
               : __VA_ARGS__                                                             \
               : "r"(left[0]), "r"(left[1]), "r"(left[2]), "r"(left[3]), "l"(right.descriptor()))
#define LONGSKIM_32 "%0,%1,%2,%3,%4,%5,%6,%7,%8,%9,%10,%11,%12,%13,%14,%15"
#define LONGSKIM_64 LONGSKIM_32 ",%16,%17,%18,%19,%20,%21,%22,%23,%24,%25,%26,%27,%28,%29,%30,%31"
#define LONGSKIM_96 LONGSKIM_64 ",%32,%33,%34,%35,%36,%37,%38,%39,%40,%41,%42,%43,%44,%45,%46,%47"
#define LONGSKIM_128 LONGSKIM_96 ",%48,%49,%50,%51,%52,%53,%54,%55,%56,%57,%58,%59,%60,%61,%62,%63"

// Adds left [64, 16], which each warp holds as an `a` of matrix.cuh, times the transpose of right
// [32, 64, 96 or 128, 16].
template <int kParts>
__device__ void multiply_held(float (&sums)[kParts][4], const uint32_t (&left)[4],
                              SharedMatrix right) {
  if constexpr (kParts == 4) {
    LONGSKIM_MULTIPLY_HELD(32, LONGSKIM_32 "}, {%16,%17,%18,%19}, %20", LONGSKIM_FOUR(0));
  } else if constexpr (kParts == 8) {
    LONGSKIM_MULTIPLY_HELD(64, LONGSKIM_64 "}, {%32,%33,%34,%35}, %36", LONGSKIM_PARTS(0));
  } else if constexpr (kParts == 12) {
    LONGSKIM_MULTIPLY_HELD(96, LONGSKIM_96 "}, {%48,%49,%50,%51}, %52", LONGSKIM_PARTS(0),
                           LONGSKIM_FOUR(8));
  } else {
    static_assert(kParts == 16);
    LONGSKIM_MULTIPLY_HELD(128, LONGSKIM_128 "}, {%64,%65,%66,%67}, %68", LONGSKIM_PARTS(0),
                           LONGSKIM_PARTS(8));
  }
}

#undef LONGSKIM_128
#undef LONGSKIM_96
#undef LONGSKIM_64
#undef LONGSKIM_32
#undef LONGSKIM_FOUR
#undef LONGSKIM_MULTIPLY_HELD
#undef LONGSKIM_PARTS
#undef LONGSKIM_PART

// Change the registers of each thread of a warpgroup. Raising waits for another to lower its own.
template <int kRegisters>
__device__ void raise_registers() {
  asm volatile("setmaxnreg.inc.sync.aligned.u32 %0;" ::"n"(kRegisters));
}

template <int kRegisters>
__device__ void lower_registers() {
  asm volatile("setmaxnreg.dec.sync.aligned.u32 %0;" ::"n"(kRegisters));
}

}  // namespace longskim::cuda
