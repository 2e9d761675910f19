#include "kernels/gpu/memory.h"

#include "base/arithmetic.h"

namespace longskim::gpu {

class Memory::Block final : public Allocation {
 public:
  Block(Memory& memory, int64_t bytes, std::string_view purpose)
      : memory_(memory),
        claim_(memory.budget_.claim(bytes, purpose)),
        address_(memory.pinned_ ? memory.device_.allocate_pinned(bytes)
                                : memory.device_.allocate(bytes)) {
    memory.block_starts_[end()] = address_;
  }

  ~Block() override {
    memory_.block_starts_.erase(end());
    memory_.pinned_ ? memory_.device_.release_pinned(address_) : memory_.device_.release(address_);
  }

  Address address() const override { return address_; }

 private:
  Address end() const { return address_ + claim_.bytes(); }

  Memory& memory_;
  const Budget::Claim claim_;
  const Address address_;
};

// It goes back at once: whatever its next owner queues comes after what this one did.
class Memory::Loan final : public Allocation {
 public:
  explicit Loan(std::vector<Address>& free) : free_(free), address_(free.back()) {
    free.pop_back();
  }
  ~Loan() override { free_.push_back(address_); }

  Address address() const override { return address_; }

 private:
  std::vector<Address>& free_;
  const Address address_;
};

void Memory::reserve(int64_t bytes, int64_t count, std::string_view purpose) {
  if (bytes == 0) return;
  const int64_t pitch = round_up(bytes, kAlignment);
  reserved_.push_back(std::make_unique<Block>(*this, count * pitch, purpose));
  for (int64_t i = count - 1; i >= 0; --i) {
    free_[bytes].push_back(reserved_.back()->address() + i * pitch);
  }
}

std::unique_ptr<Allocation> Memory::allocate(int64_t bytes, std::string_view purpose) {
  if (const auto free = free_.find(bytes); free != free_.end() && !free->second.empty()) {
    return std::make_unique<Loan>(free->second);
  }
  return std::make_unique<Block>(*this, bytes, purpose);
}

bool Memory::holds(Address address) const {
  const auto block = block_starts_.upper_bound(address);
  return block != block_starts_.end() && block->second <= address;
}

}  // namespace longskim::gpu
