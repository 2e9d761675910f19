#include "cuda/emulator/warp.h"

#include <algorithm>

namespace longskim::emulator {
namespace {

// One lane's part in an instruction.
struct Lane {
  uint64_t value = 0;
  int source = 0;
  Reduction reduction = Reduction::kSum;
  uint64_t result = 0;
};

class Lanes {
 public:
  explicit Lanes(void* const* operands) : operands_(operands) {}

  Lane& operator[](int lane) const { return *static_cast<Lane*>(operands_[lane]); }
  void give_all(uint64_t result) const {
    for (int lane = 0; lane < kLanes; ++lane) (*this)[lane].result = result;
  }

 private:
  void* const* operands_;
};

template <class Instruction>
uint64_t execute(unsigned mask, Lane own, Instruction /*instruction*/) {
  if (mask != ~0u) fail("the mask leaves out some lanes");
  meet_warp([](void* const* operands) { Instruction()(Lanes(operands)); }, &own);
  return own.result;
}

int source_lane(Shuffle kind, int operand, int width) {
  const int lane = (threadIdx.x + blockDim.x * (threadIdx.y + blockDim.y * threadIdx.z)) % kLanes;
  const int first = lane & -width;
  operand &= kLanes - 1;
  switch (kind) {
    case Shuffle::kUp:
      return lane - operand >= first ? lane - operand : lane;
    case Shuffle::kDown:
      return lane + operand < first + width ? lane + operand : lane;
    case Shuffle::kXor:
      return (lane ^ operand) < first + width ? lane ^ operand : lane;
    default:
      return first + (operand & (width - 1));
  }
}

int64_t apply(Reduction kind, int64_t a, int64_t b) {
  switch (kind) {
    case Reduction::kMin:
      return std::min(a, b);
    case Reduction::kMax:
      return std::max(a, b);
    case Reduction::kAnd:
      return a & b;
    case Reduction::kOr:
      return a | b;
    case Reduction::kXor:
      return a ^ b;
    default:
      return a + b;
  }
}

}  // namespace

void sync_warp(unsigned mask) {
  execute(mask, {}, [](Lanes /*lanes*/) {});
}

uint64_t shuffle_bits(unsigned mask, uint64_t bits, Shuffle kind, int operand, int width) {
  return execute(mask, {bits, source_lane(kind, operand, width)}, [](Lanes lanes) {
    for (int lane = 0; lane < kLanes; ++lane) lanes[lane].result = lanes[lanes[lane].source].value;
  });
}

unsigned ballot(unsigned mask, bool vote) {
  return execute(mask, {vote}, [](Lanes lanes) {
    uint64_t votes = 0;
    for (int lane = 0; lane < kLanes; ++lane) votes |= lanes[lane].value << lane;
    lanes.give_all(votes);
  });
}

unsigned match(unsigned mask, uint64_t bits) {
  return execute(mask, {bits}, [](Lanes lanes) {
    for (int lane = 0; lane < kLanes; ++lane) {
      for (int other = 0; other < kLanes; ++other) {
        lanes[lane].result |= uint64_t{lanes[other].value == lanes[lane].value} << other;
      }
    }
  });
}

int64_t reduce(unsigned mask, int64_t value, Reduction kind) {
  return execute(mask, {.value = bits_of(value), .reduction = kind}, [](Lanes lanes) {
    int64_t total = lanes[0].value;
    for (int lane = 1; lane < kLanes; ++lane) {
      total = apply(lanes[0].reduction, total, lanes[lane].value);
    }
    lanes.give_all(total);
  });
}

}  // namespace longskim::emulator
