#include "base/mapping_guard.h"

#include <atomic>
#include <csignal>
#include <cstdint>
#include <mutex>

#include "base/platform.h"

namespace longskim {

// Never freed, only reused, so that the signal handler can walk the list without a lock.
struct GuardedRange {
  GuardedRange* next = nullptr;
  bool is_taken = false;
  std::atomic<uintptr_t> start{0};
  std::atomic<size_t> bytes{0};
  std::atomic<bool> has_failed{false};
};

namespace {

std::mutex guarded_ranges_mutex;
std::atomic<GuardedRange*> guarded_ranges{nullptr};
struct sigaction earlier_bus_action;

void on_bus_error(int number, siginfo_t* fault, void* /*context*/) {
  const auto address = reinterpret_cast<uintptr_t>(fault->si_addr);
  for (GuardedRange* range = guarded_ranges; range; range = range->next) {
    if (fault->si_code <= 0 || address - range->start >= range->bytes) continue;
    range->has_failed = true;
    if (platform::replace_with_zeros(reinterpret_cast<void*>(range->start.load()), range->bytes)) {
      return;
    }
  }
  sigaction(number, &earlier_bus_action, nullptr);
  if (fault->si_code <= 0) raise(number);  // it was sent. A real fault comes again by itself
}

GuardedRange& take_guarded_range() {
  const std::lock_guard lock(guarded_ranges_mutex);
  if (!guarded_ranges) {
    struct sigaction action {};
    action.sa_sigaction = on_bus_error;
    action.sa_flags = SA_SIGINFO;
    sigaction(SIGBUS, &action, &earlier_bus_action);
  }
  GuardedRange* range = guarded_ranges;
  while (range && range->is_taken) range = range->next;
  if (!range) guarded_ranges = range = new GuardedRange{guarded_ranges};
  range->is_taken = true;
  return *range;
}

}  // namespace

MappingGuard::MappingGuard(std::span<const std::byte> mapping) : range_(take_guarded_range()) {
  range_.has_failed = false;
  range_.start = reinterpret_cast<uintptr_t>(mapping.data());
  range_.bytes = mapping.size();
}

MappingGuard::~MappingGuard() {
  const std::lock_guard lock(guarded_ranges_mutex);
  range_.bytes = 0;
  range_.is_taken = false;
}

bool MappingGuard::has_failed() const { return range_.has_failed; }

}  // namespace longskim
