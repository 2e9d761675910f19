// One kind of memory that a GPU works on: its own, or pinned host memory.
#pragma once

#include <map>

#include "kernels/backend.h"
#include "kernels/gpu/device.h"

namespace longskim::gpu {

// Asking the driver for memory takes long and may fail, and giving it back waits for the GPU. So
// what a running model will ask for is set aside at the start.
class Memory {
 public:
  // The device and the budget must outlive this, and this its allocations.
  Memory(Device& device, bool pinned, Budget& budget)
      : device_(device), pinned_(pinned), budget_(budget) {}

  // Sets aside `count` allocations of exactly this size, in one block.
  void reserve(int64_t bytes, int64_t count, std::string_view purpose);

  // One of those if any is free, or else a block of its own.
  std::unique_ptr<Allocation> allocate(int64_t bytes, std::string_view purpose);

  bool holds(Address address) const;

 private:
  class Block;
  class Loan;

  Device& device_;
  const bool pinned_;
  Budget& budget_;
  std::map<Address, Address> block_starts_;       // by their ends
  std::map<int64_t, std::vector<Address>> free_;  // by size
  std::vector<std::unique_ptr<Allocation>> reserved_;
};

}  // namespace longskim::gpu
