// Brings weights from mapped files to a GPU at the speed of the bus, which reads pinned memory
// only. Threads fill one small pinned buffer while the bus empties the others.
#pragma once

#include "base/thread_pool.h"
#include "kernels/gpu/gpu_backend.h"

namespace longskim::gpu {

// What a weight takes in a GPU's memory.
int64_t placed_bytes(const StoredMatrix& stored, WeightUse use);

// The matrix as it lies on a GPU, from `start` on.
StoredMatrix placed_at(Address start, const StoredMatrix& stored);

// The matrix as it is bound on a GPU that does not hold it.
StoredMatrix absent(const StoredMatrix& stored);

class Conveyor {
 public:
  // The GPU and the threads must outlive it.
  Conveyor(GpuBackend& gpu, ThreadPool& threads, int64_t model_bytes);

  // Queues, in the lane of weights, copies of the matrices one after another from `target` on.
  // They have all been read when it returns.
  void send(std::span<const StoredMatrix> matrices, Address target);

  // The same for one weight of any use. Returns it as it will lie there.
  StoredMatrix send_one(const StoredMatrix& stored, WeightUse use, Address target);

  // The lane of ops goes on only when all that was sent has arrived.
  void hold_ops_until_arrival();

 private:
  static constexpr int kBuffers = 4;

  // Bytes of the host, and how far from the target they go.
  struct Piece {
    const uint8_t* source;
    int64_t begin, end;
  };

  void gather(int64_t begin, int64_t end, uint8_t* out) const;

  Device& device_;
  ThreadPool& threads_;
  const int64_t buffer_bytes_;
  const std::unique_ptr<Allocation> buffers_;
  std::array<std::unique_ptr<Event>, kBuffers> emptied_;
  int latest_ = 0;
  std::vector<Piece> pieces_;
};

}  // namespace longskim::gpu
