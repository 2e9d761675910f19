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

int source_lane(Shuffle kind, int operand) {
  const int lane = (threadIdx.x + blockDim.x * (threadIdx.y + blockDim.y * threadIdx.z)) % kLanes;
  operand &= kLanes - 1;
  if (kind == Shuffle::kUp) return lane >= operand ? lane - operand : lane;
  return kind == Shuffle::kXor ? lane ^ operand : operand;
}

}  // namespace

void sync_warp(unsigned mask) {
  execute(mask, {}, [](Lanes /*lanes*/) {});
}

uint64_t shuffle_bits(unsigned mask, uint64_t bits, Shuffle kind, int operand) {
  return execute(mask, {bits, source_lane(kind, operand)}, [](Lanes lanes) {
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

int64_t reduce(unsigned mask, int64_t value, Reduction kind) {
  return execute(mask, {.value = bits_of(value), .reduction = kind}, [](Lanes lanes) {
    int64_t total = lanes[0].value;
    for (int lane = 1; lane < kLanes; ++lane) {
      const int64_t more = lanes[lane].value;
      total = lanes[0].reduction == Reduction::kSum ? total + more : std::max(total, more);
    }
    lanes.give_all(total);
  });
}

}  // namespace longskim::emulator
