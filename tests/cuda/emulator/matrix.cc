#include "kernels/cuda/instructions/matrix.cuh"

#include <cstring>

namespace longskim::cuda {
namespace {

using emulator::kLanes;

// How the values of a 32-bit word are read.
struct Bf16 {
  using Sum = float;
  static constexpr int kPerWord = 2;
  static float value(uint32_t word, int i) { return __uint_as_float(word >> 16 * i << 16); }
};
struct Int8 {  // a float holds the sum of 32 such products exactly
  using Sum = int;
  static constexpr int kPerWord = 4;
  static float value(uint32_t word, int i) { return static_cast<int8_t>(word >> 8 * i); }
};

template <class Format>
struct Product {
  typename Format::Sum* sums;
  const uint32_t* a;
  uint32_t b[2];

  static void combine(void* const* lanes) {
    constexpr int kDepth = 8 * Format::kPerWord;
    float left[16][kDepth];
    float right[kDepth][8];
    for (int lane = 0; lane < kLanes; ++lane) {
      const Product& own = *static_cast<const Product*>(lanes[lane]);
      for (int half = 0; half < 2; ++half) {
        for (int i = 0; i < Format::kPerWord; ++i) {
          const int depth = (lane % 4 + 4 * half) * Format::kPerWord + i;
          left[lane / 4][depth] = Format::value(own.a[2 * half], i);
          left[lane / 4 + 8][depth] = Format::value(own.a[2 * half + 1], i);
          right[depth][lane / 4] = Format::value(own.b[half], i);
        }
      }
    }
    float product[16][8] = {};
    for (int depth = 0; depth < kDepth; ++depth) {
      for (int row = 0; row < 16; ++row) {
        for (int col = 0; col < 8; ++col) product[row][col] += left[row][depth] * right[depth][col];
      }
    }
    for (int lane = 0; lane < kLanes; ++lane) {
      for (int i = 0; i < 4; ++i) {
        static_cast<const Product*>(lanes[lane])->sums[i] +=
            static_cast<typename Format::Sum>(product[lane / 4 + i / 2 * 8][lane % 4 * 2 + i % 2]);
      }
    }
  }

  void run() { emulator::meet_warp(combine, this); }
};

template <bool kTransposed>
struct Load {
  uint32_t* out;
  const void* row;

  static void combine(void* const* lanes) {
    uint16_t rows[kLanes][8];
    for (int lane = 0; lane < kLanes; ++lane) {
      std::memcpy(rows[lane], static_cast<const Load*>(lanes[lane])->row, sizeof rows[lane]);
    }
    for (int lane = 0; lane < kLanes; ++lane) {
      for (int matrix = 0; matrix < 4; ++matrix) {
        const auto value = [&](int i) -> uint32_t {
          const int along = lane % 4 * 2 + i;
          return kTransposed ? rows[8 * matrix + along][lane / 4]
                             : rows[8 * matrix + lane / 4][along];
        };
        static_cast<const Load*>(lanes[lane])->out[matrix] = value(0) | value(1) << 16;
      }
    }
  }

  void run() {
    if (!emulator::in_block_memory(row, 16)) emulator::fail("a matrix is outside shared memory");
    emulator::require_alignment(row, 16);
    emulator::meet_warp(combine, this);
  }
};

}  // namespace

void mma_bf16(float (&sums)[4], const uint32_t (&a)[4], uint32_t b0, uint32_t b1) {
  Product<Bf16>{sums, a, {b0, b1}}.run();
}

void mma_int8(int (&sums)[4], const uint32_t (&a)[4], uint32_t b0, uint32_t b1) {
  Product<Int8>{sums, a, {b0, b1}}.run();
}

void load_matrices(uint32_t (&out)[4], const void* row) { Load<false>{out, row}.run(); }

void load_matrices_transposed(uint32_t (&out)[4], const void* row) { Load<true>{out, row}.run(); }

}  // namespace longskim::cuda
