#include "cuda/emulator/block.h"

#include <algorithm>
#include <array>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <new>
#include <utility>
#include <vector>

#include "cuda/emulator/fiber.h"

uint3 threadIdx;
uint3 blockIdx;
dim3 blockDim;
dim3 gridDim;

namespace longskim::emulator {
namespace {

constexpr int kMostThreads = 1024;
constexpr int kBarriers = 16;
constexpr std::align_val_t kSharedAlignment{1024};

struct Copy {
  void* target;
  int count;
  int group;
  std::byte bytes[16];
};

struct Thread {
  Fiber fiber;
  int rank = 0;
  uint3 index{};
  const char* waits_for = nullptr;
  bool awaited_inputs = false;
  int open_group = 0;
  std::vector<Copy> copies;
};

struct Warp {
  Combine combine = nullptr;
  void* operands[kLanes];
  Thread* waiting[kLanes];
  int arrived = 0;
};

struct Barrier {
  int expected = 0;
  int arrived = 0;
  std::vector<Thread*> waiting;
};

struct Block {
  const Kernel* kernel = nullptr;
  std::byte* memory = nullptr;
  size_t memory_bytes = 0;

  Fiber host;
  std::array<Thread, kMostThreads> threads;
  int fibers_made = 0;
  int live = 0;
  Thread* running = nullptr;
  std::vector<Thread*> ready;  // the last goes first

  std::array<Warp, kMostThreads / kLanes> warps;
  std::array<Barrier, kBarriers> barriers;
  bool has_yes_vote = false;
  bool verdict = false;  // of the last barrier of the whole block
};

Block& block = *new Block;  // never destroyed, as a program's statics may run kernels as it ends

Fiber& enter_next() {
  if (block.ready.empty()) return block.host;
  block.running = block.ready.back();
  block.ready.pop_back();
  threadIdx = block.running->index;
  return block.running->fiber;
}

void suspend(const char* waits_for) {
  Thread& thread = *block.running;
  thread.waits_for = waits_for;
  thread.fiber.switch_to(enter_next());
}

void open(Barrier& barrier) {
  block.ready.insert(block.ready.end(), barrier.waiting.begin(), barrier.waiting.end());
  barrier.waiting.clear();
  barrier.arrived = 0;
}

bool open_if_whole_block_waits() {
  Barrier& barrier = block.barriers[0];
  if (barrier.arrived < block.live) return false;
  block.verdict = std::exchange(block.has_yes_vote, false);
  open(barrier);
  return true;
}

void run_threads_for_ever() {
  while (true) {
    block.kernel->run_thread();
    if (!block.running->awaited_inputs) fail("the thread never called await_inputs");
    --block.live;
    open_if_whole_block_waits();
    suspend(nullptr);
  }
}

[[noreturn]] void report_deadlock() {
  const Thread& stuck = *std::ranges::find_if(block.threads, &Thread::waits_for);
  threadIdx = stuck.index;
  std::fprintf(stderr, "%d threads are stuck. This one waits for %s.\n", block.live,
               stuck.waits_for);
  fail("deadlock");
}

uint3 unflatten(uint64_t rank, dim3 size) {
  return {static_cast<unsigned>(rank % size.x), static_cast<unsigned>(rank / size.x % size.y),
          static_cast<unsigned>(rank / size.x / size.y)};
}

void run_block(int threads) {
  std::memset(block.memory, 0xFF, block.memory_bytes);
  for (Barrier& barrier : block.barriers) barrier.arrived = 0;
  const bool backwards = toss_coin();
  for (int i = 0; i < threads; ++i) {
    Thread& thread = block.threads[backwards ? i : threads - 1 - i];
    thread.awaited_inputs = false;
    thread.open_group = 0;
    thread.copies.clear();
    block.ready.push_back(&thread);
  }
  block.live = threads;
  block.host.switch_to(enter_next());
  if (block.live > 0) report_deadlock();
}

}  // namespace

void run_grid(const Kernel& kernel, dim3 grid, dim3 size, size_t shared_bytes) {
  gridDim = grid;
  blockDim = size;
  block.kernel = &kernel;
  block.memory = static_cast<std::byte*>(operator new(shared_bytes, kSharedAlignment));
  block.memory_bytes = shared_bytes;

  const int threads = size.x * size.y * size.z;
  while (block.fibers_made < threads) {
    block.threads[block.fibers_made++].fiber = Fiber(run_threads_for_ever);
  }
  for (int rank = 0; rank < threads; ++rank) {
    block.threads[rank].rank = rank;
    block.threads[rank].index = unflatten(rank, size);
  }

  const uint64_t blocks = uint64_t{grid.x} * grid.y * grid.z;
  const bool backwards = toss_coin();
  for (uint64_t i = 0; i < blocks; ++i) {
    blockIdx = unflatten(backwards ? blocks - 1 - i : i, grid);
    run_block(threads);
  }
  operator delete(block.memory, kSharedAlignment);
}

bool toss_coin() {
  static uint64_t state = 0;
  state = state * 6364136223846793005 + 1442695040888963407;
  return state >> 63;
}

void fail(const char* reason) {
  std::fprintf(stderr, "emulator: %s, in thread %u of block (%u, %u, %u) of %s\n", reason,
               threadIdx.x, blockIdx.x, blockIdx.y, blockIdx.z, block.kernel->name());
  std::abort();
}

std::byte* block_memory() { return block.memory; }

bool in_block_memory(const void* start, size_t bytes) {
  const uintptr_t offset =
      reinterpret_cast<uintptr_t>(start) - reinterpret_cast<uintptr_t>(block.memory);
  return offset <= block.memory_bytes && bytes <= block.memory_bytes - offset;
}

bool sync_block(bool vote) {
  block.has_yes_vote |= vote;
  ++block.barriers[0].arrived;
  if (!open_if_whole_block_waits()) {
    block.barriers[0].waiting.push_back(block.running);
    suspend("the block");
  }
  return block.verdict;
}

void arrive_at_barrier(int id, int threads, bool waits) {
  if (id < 1 || id >= kBarriers || threads % kLanes != 0) fail("no such barrier");
  Barrier& barrier = block.barriers[id];
  if (barrier.arrived > 0 && barrier.expected != threads) fail("a barrier has two sizes");
  barrier.expected = threads;
  if (++barrier.arrived == threads) {
    open(barrier);
  } else if (waits) {
    barrier.waiting.push_back(block.running);
    suspend("a named barrier");
  }
}

void meet_warp(Combine combine, void* operands) {
  Warp& warp = block.warps[block.running->rank / kLanes];
  if (warp.arrived > 0 && warp.combine != combine) fail("lanes meet at different instructions");
  warp.combine = combine;
  warp.operands[block.running->rank % kLanes] = operands;
  if (warp.arrived < kLanes - 1) {
    warp.waiting[warp.arrived++] = block.running;
    return suspend("its warp");
  }
  combine(warp.operands);
  block.ready.insert(block.ready.end(), warp.waiting, warp.waiting + warp.arrived);
  warp.arrived = 0;
}

void start_copy(void* shared, const void* bytes, int count) {
  if (!in_block_memory(shared, count)) fail("a copy's target is outside shared memory");
  Copy& copy = block.running->copies.emplace_back(Copy{shared, count, block.running->open_group});
  std::memcpy(copy.bytes, bytes, count);
  std::memset(shared, 0xFF, count);
}

void close_copy_group() { ++block.running->open_group; }

void finish_copies(int groups_left_pending) {
  std::vector<Copy>& copies = block.running->copies;
  const int first_pending = block.running->open_group - groups_left_pending;
  auto copy = copies.begin();
  for (; copy != copies.end() && copy->group < first_pending; ++copy) {
    std::memcpy(copy->target, copy->bytes, copy->count);
  }
  copies.erase(copies.begin(), copy);
}

void note_inputs_awaited() {
  if (std::exchange(block.running->awaited_inputs, true)) fail("await_inputs was called twice");
}

}  // namespace longskim::emulator
