// The handles that ops take. Outside kernels/ nothing can read or write what they refer to, so the
// same model code serves a back end whose memory is elsewhere and whose ops are queued.
#pragma once

#include <cstdint>

#include "base/check.h"
#include "kernels/row_format.h"

namespace longskim {

// A place in a back end's memory.
enum class Address : uint64_t { kNull = 0 };

constexpr Address operator+(Address address, int64_t bytes) {
  return static_cast<Address>(static_cast<uint64_t>(address) + bytes);
}

enum class Element : uint8_t { kF32, kI32, kByte };

// A view of [rows, cols] elements. Rows are usually the tokens of a step.
struct Tensor {
  Address address = Address::kNull;
  Element element = Element::kF32;
  int64_t rows = 0;
  int64_t cols = 0;
  int64_t pitch = 0;  // bytes from one row to the next

  static Tensor dense(Address address, Element element, int64_t rows, int64_t cols) {
    Tensor tensor{address, element, rows, cols};
    tensor.pitch = tensor.row_bytes();
    return tensor;
  }

  constexpr explicit operator bool() const { return cols > 0; }
  constexpr int64_t element_bytes() const { return element == Element::kByte ? 1 : 4; }
  constexpr int64_t row_bytes() const { return cols * element_bytes(); }

  Tensor columns(int64_t first, int64_t count) const {
    LONGSKIM_CHECK(first >= 0 && first + count <= cols);
    return {address + first * element_bytes(), element, rows, count, pitch};
  }

  Tensor row_range(int64_t first, int64_t count) const {
    LONGSKIM_CHECK(first >= 0 && first + count <= rows);
    return {address + first * pitch, element, count, cols, pitch};
  }

  // The same elements in rows of another length, such as one row for each head.
  Tensor reshaped(int64_t new_cols) const {
    LONGSKIM_CHECK(pitch == row_bytes() && rows * cols % new_cols == 0);
    return dense(address, element, rows * cols / new_cols, new_cols);
  }

  bool operator==(const Tensor&) const = default;
};

// A weight, by its number in the model's tensor table. A vector has one row.
struct Weight {
  int32_t id = -1;
  int64_t rows = 0;
  int64_t cols = 0;

  constexpr explicit operator bool() const { return id >= 0; }
  bool operator==(const Weight&) const = default;
};

// One matrix for each expert, of one shape and storage, with consecutive ids.
struct WeightBank {
  Weight first;
  int32_t count = 0;

  bool operator==(const WeightBank&) const = default;
};

// A row of Batch::chunks: consecutive tokens of one sequence.
struct ChunkInfo {
  int64_t first_row;
  int64_t rows;
  int64_t position;  // of the first row
  Address carries;
  Address page_table;       // the Address of each of the sequence's pages
  int64_t updates_carries;  // 0 while the rows are a draft that may be dropped
};

// Which sequence and position each row of a step belongs to.
struct Batch {
  Tensor chunks;        // [chunks, sizeof(ChunkInfo)] bytes
  Tensor chunk_of_row;  // [rows, 1] int32

  bool operator==(const Batch&) const = default;
};

// State that gains a row every `stride` tokens. Within each page it lies at `offset`, as
// [heads, rows_per_page] rows.
struct Log {
  RowFormat format;
  int64_t heads = 1;
  int64_t stride = 1;
  int64_t rows_per_page = 0;
  int64_t offset = 0;

  constexpr explicit operator bool() const { return format.width > 0; }
  bool operator==(const Log&) const = default;
};

// State of a fixed size: `rows` rows at `offset` in a sequence's carries.
struct Carry {
  RowFormat format;
  int64_t rows = 0;
  int64_t offset = 0;

  bool operator==(const Carry&) const = default;
};

// The latest rows of a sequence. Those of this step are in `fresh`, already in the ring's format.
// That of an earlier position p is row p % ring.rows of the ring.
struct History {
  Carry ring;
  Tensor fresh;

  constexpr explicit operator bool() const { return static_cast<bool>(fresh); }
  bool operator==(const History&) const = default;
};

}  // namespace longskim
