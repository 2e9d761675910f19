#include "base/budget.h"

#include <algorithm>
#include <cstdlib>

#include "base/error.h"
#include "base/machine.h"
#include "base/units.h"

namespace longskim {

Budget::Claim Budget::claim(int64_t bytes, std::string_view purpose) {
  const std::lock_guard lock(mutex_);
  if (bytes > limit_ - used_) {
    throw OutOfMemory("{} of memory is needed for {}, but only {} of {} is left. Raise {}.",
                      format_bytes(bytes), purpose, format_bytes(limit_ - used_),
                      format_bytes(limit_), flag_);
  }
  used_ += bytes;
  peak_ = std::max(peak_, used_);
  return {this, bytes};
}

void Budget::Claim::Release::operator()(Budget* budget) const {
  const std::lock_guard lock(budget->mutex_);
  budget->used_ -= bytes;
}

int64_t Budget::used() const {
  const std::lock_guard lock(mutex_);
  return used_;
}

int64_t Budget::peak() const {
  const std::lock_guard lock(mutex_);
  return peak_;
}

void Budget::reset_peak() {
  const std::lock_guard lock(mutex_);
  peak_ = used_;
}

Buffer::Buffer(Budget& budget, int64_t bytes, std::string_view purpose)
    : claim_(budget.claim(bytes, purpose)) {
  void* memory = nullptr;
  if (posix_memalign(&memory, kAlignment, std::max<int64_t>(bytes, 1)) != 0) {
    throw BadInput("the system refused {} of memory for {}. Lower --memory to what it has.",
                   format_bytes(bytes), purpose);
  }
  memory_.reset(memory);
  prefer_huge_pages(memory, bytes);
}

void Buffer::Free::operator()(void* memory) const { std::free(memory); }

}  // namespace longskim
