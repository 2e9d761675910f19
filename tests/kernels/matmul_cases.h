// Random weights in every storage, and tokens to multiply them by.
#pragma once

#include <sys/mman.h>
#include <unistd.h>

#include "base/arithmetic.h"
#include "base/floats.h"
#include "base/stored_values.h"
#include "kernels/rig.h"

namespace longskim {

// Bytes that end at a page which cannot be read, or just before it so as to start at an odd
// address.
class GuardedBytes {
 public:
  GuardedBytes(int64_t count, bool odd)
      : page_(sysconf(_SC_PAGE_SIZE)), size_(round_up(count + 1, page_) + page_) {
    void* start = mmap(nullptr, size_, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    LONGSKIM_CHECK(start != MAP_FAILED);
    start_ = static_cast<uint8_t*>(start);
    LONGSKIM_CHECK(mprotect(start_ + size_ - page_, page_, PROT_NONE) == 0);
    data_ = start_ + size_ - page_ - (odd ? count | 1 : count);
  }
  ~GuardedBytes() { munmap(start_, size_); }
  GuardedBytes(const GuardedBytes&) = delete;
  GuardedBytes& operator=(const GuardedBytes&) = delete;

  uint8_t* data() const { return data_; }

 private:
  int64_t page_, size_;
  uint8_t* start_;
  uint8_t* data_;
};

struct Format {
  const char* name;
  Storage values;
  Storage scales = Storage::kE8m0;
  ScaleBlock block{};

  StoredMatrix shaped(int64_t rows, int64_t cols) const {
    return {values, rows, cols, nullptr, scales, nullptr, block};
  }

  // The nearest row length that the format allows.
  int64_t fit(int64_t cols) const {
    return has_four_bits(values) ? round_up(cols, kFp4Block) : cols;
  }
};

inline constexpr Format kFormats[] = {
    {"F32", Storage::kF32},
    {"F16", Storage::kF16},
    {"BF16", Storage::kBf16},
    {"FP8", Storage::kFp8},
    {"FP8 with F32 scales", Storage::kFp8, Storage::kF32},
    {"FP4", Storage::kFp4},
    {"INT4", Storage::kInt4, Storage::kBf16},
    {"FP8 in fine blocks", Storage::kFp8, Storage::kE8m0, {32, 32}}};

// A GPU takes only those that a file can hold.
inline std::vector<Format> formats_of_the_cpu() {
  std::vector<Format> formats(std::begin(kFormats), std::end(kFormats));
  formats.push_back({"int8", Storage::kInt8, Storage::kF32, {1, kInt8Block}});
  return formats;
}

inline void write_random(Storage storage, int64_t count, Random& random, uint8_t* out) {
  for (int64_t i = 0; i < (has_four_bits(storage) ? count / 2 : count); ++i) {
    if (storage == Storage::kF32) {
      store_unaligned(out + 4 * i, random.centered());
    } else if (storage == Storage::kF16) {
      store_unaligned<uint16_t>(out + 2 * i, 0x3000 | (random.bits() & 0x8FFF));
    } else if (storage == Storage::kBf16) {
      store_unaligned(out + 2 * i, to_bf16(random.centered()));
    } else if (storage == Storage::kFp8) {
      out[i] = random.below(0x7F) + 0x80 * random.below(2);  // every finite code
    } else if (storage == Storage::kInt8) {
      out[i] = random.below(255) - 127;
    } else {
      out[i] = storage == Storage::kE8m0 ? 121 + random.below(4) : random.bits();
    }
  }
}

class RandomMatrix {
 public:
  RandomMatrix(const Format& format, int64_t rows, int64_t cols, Random& random, bool odd = false)
      : values_(storage_bytes(format.values, rows * cols), odd),
        scales_(storage_bytes(format.scales, scale_count(format.shaped(rows, cols))), odd),
        stored_(format.shaped(rows, cols)) {
    stored_.values = values_.data();
    write_random(format.values, rows * cols, random, values_.data());
    if (const int64_t count = scale_count(stored_); count > 0) {
      write_random(format.scales, count, random, scales_.data());
      stored_.scales = scales_.data();
    }
  }

  const StoredMatrix& stored() const { return stored_; }

  double length(int64_t row, int64_t col, int64_t rows, int64_t cols) const {
    Floats values;
    for (int64_t i = 0; i < rows * cols; ++i) {
      values.push_back(value_at(stored_, row + i / cols, col + i % cols));
    }
    return length_of(values);
  }
  double row_length(int64_t row) const { return length(row, 0, 1, stored_.cols); }

 private:
  GuardedBytes values_, scales_;
  StoredMatrix stored_;
};

// Even tokens fit bf16, so that a set which rounds its input gets no slack for them.
inline Floats random_tokens(Random& random, int64_t tokens, int64_t cols) {
  Floats x = random_floats(random, tokens * cols);
  for (int64_t i = 0; i < tokens * cols; ++i) {
    if (i / cols % 2 == 0) x[i] = from_bf16(to_bf16(x[i]));
  }
  return x;
}

}  // namespace longskim
