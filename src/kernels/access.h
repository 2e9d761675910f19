// The contents of handles, for code that runs where their memory is. For kernels/ only.
#pragma once

#include "base/anywhere.h"
#include "kernels/tensor.h"

namespace longskim::access {

template <class T = uint8_t>
LONGSKIM_ANYWHERE T* pointer(Address address) {
  return reinterpret_cast<T*>(address);
}

template <class T = float>
LONGSKIM_ANYWHERE T* row_of(const Tensor& tensor, int64_t row) {
  return pointer<T>(tensor.address + row * tensor.pitch);
}

LONGSKIM_ANYWHERE const ChunkInfo& chunk_at(const Batch& batch, int64_t chunk) {
  return *row_of<ChunkInfo>(batch.chunks, chunk);
}

// The token in one row of a step.
struct Token {
  const ChunkInfo& chunk;
  int64_t position;

  LONGSKIM_ANYWHERE Token(const Batch& batch, int64_t row)
      : chunk(chunk_at(batch, *row_of<int32_t>(batch.chunk_of_row, row))),
        position(chunk.position + row - chunk.first_row) {}

  LONGSKIM_ANYWHERE int64_t visible_rows(const Log& log) const {
    return (position + 1) / log.stride;
  }
};

// Where a log's rows start in one page. Nothing else reads a page table.
LONGSKIM_ANYWHERE uint8_t* log_page(const Log& log, const ChunkInfo& chunk, int64_t page) {
  return pointer(pointer<Address>(chunk.page_table)[page] + log.offset);
}

LONGSKIM_ANYWHERE uint8_t* log_row(const Log& log, const ChunkInfo& chunk, int64_t head,
                                   int64_t index) {
  const int64_t slot = head * log.rows_per_page + index % log.rows_per_page;
  return log_page(log, chunk, index / log.rows_per_page) + slot * encoded_bytes(log.format);
}

LONGSKIM_ANYWHERE uint8_t* carry_row(const Carry& carry, const ChunkInfo& chunk, int64_t index) {
  return pointer(chunk.carries + (carry.offset + index * encoded_bytes(carry.format)));
}

template <class T = uint8_t>
LONGSKIM_ANYWHERE const T* history_row(const History& history, const ChunkInfo& chunk,
                                       int64_t position) {
  if (position >= chunk.position) {
    return row_of<T>(history.fresh, chunk.first_row + position - chunk.position);
  }
  return reinterpret_cast<const T*>(carry_row(history.ring, chunk, position % history.ring.rows));
}

}  // namespace longskim::access
