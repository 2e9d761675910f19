#include "kernels/cuda/op_queue.h"

#include <algorithm>

#include "kernels/op_stage.h"

namespace longskim::cuda {
namespace {

// An op that writes more fills the GPU by itself, and for longer than it takes to start the next.
constexpr int64_t kSmallOutputBytes = 4 << 20;

Owned<void*, cudaFree> allocate(size_t bytes) {
  void* memory = nullptr;
  check(cudaMalloc(&memory, bytes), "allocating the queue's tables");
  return Owned<void*, cudaFree>(memory);
}

void run_any(const Op& any, Context& context) {
  std::visit(
      [&](const auto& op) {
        if constexpr (requires { run(op, context); }) {
          run(op, context);
        } else {
          run_small(any, context);
        }
      },
      any);
}

}  // namespace

OpQueue::OpQueue(const Target& target, cudaStream_t stream)
    : target_(target),
      stream_(stream),
      clocks_(allocate(sizeof(Clocks))),
      begun_wave_(allocate(sizeof(int))),
      graphs_(stream) {
  clear_counts();
}

void OpQueue::clear_counts() {
  check(cudaMemsetAsync(begun_wave_.get(), 0, sizeof(int), stream_), "clearing the count of waves");
  check(cudaMemsetAsync(clocks(), 0, sizeof(Clocks), stream_), "clearing stage times");
}

void OpQueue::bind(int32_t weight_id, const StoredMatrix& matrix) {
  flush();
  graphs_.clear();
  if (weight_id >= std::ssize(weights_)) weights_.resize(weight_id + 1);
  weights_[weight_id] = matrix;
  if (device_weights_) check(cudaStreamSynchronize(stream_), "running kernels");  // they read it
  device_weights_.reset();
}

void OpQueue::set_workspace(Address address, int64_t bytes) {
  flush();
  graphs_.clear();
  workspace_ = address;
  workspace_size_ = bytes;
}

int64_t OpQueue::workspace_bytes(const Op& any) const {
  return std::visit(
      [&](const auto& op) -> int64_t {
        if constexpr (requires { cuda::workspace_bytes(op, target_); }) {
          return round_up(cuda::workspace_bytes(op, target_), Workspace::kAlignment);
        }
        return 0;
      },
      any);
}

void OpQueue::flush() {
  if (held_.empty()) return;
  std::swap(held_, flushed_);
  held_.clear();
  if (graphs_.replay(flushed_)) return;
  if (!device_weights_ && !weights_.empty()) upload_weight_table();
  const bool suits_a_graph = record(flushed_) && launches_.entries().size() > 1;
  try {
    if (suits_a_graph) {
      graphs_.run(flushed_, [&] { start_recorded(target_.code >= 90); });
    } else {
      start_recorded(false);
    }
  } catch (...) {
    clear_counts();  // the kernel that ends the last wave was never started
    throw;
  }
}

void OpQueue::upload_weight_table() {
  const size_t bytes = weights_.size() * sizeof(StoredMatrix);
  device_weights_ = allocate(bytes);
  check(cudaMemcpyAsync(device_weights_.get(), weights_.data(), bytes, cudaMemcpyDefault, stream_),
        "copying the table of weights");
}

Context OpQueue::context(Stage stage, Address workspace) {
  const auto* device_weights = static_cast<const StoredMatrix*>(device_weights_.get());
  return {target_, weights_, device_weights, blas_, launches_, stage, Workspace(workspace)};
}

bool OpQueue::record(const Op& op) {
  const int64_t most_bytes = workspace_bytes(op);
  LONGSKIM_CHECK(most_bytes <= workspace_size_);
  if (workspace_used_ + most_bytes > workspace_size_) workspace_used_ = 0;
  const Address workspace = workspace_ + workspace_used_;

  const size_t first = launches_.entries().size();
  Context op_context = context(stage_of(op), workspace);
  run_any(op, op_context);
  LONGSKIM_CHECK(op_context.workspace.used() <= most_bytes);
  workspace_used_ += op_context.workspace.used();

  Footprint footprint(op);
  footprint.add_scratch(workspace, op_context.workspace.used());
  const auto own = std::span(launches_.entries()).subspan(first);
  const bool small = footprint.largest_output_bytes() <= kSmallOutputBytes &&
                     std::ranges::all_of(own, &Launches::Entry::is_kernel);
  schedule_.add(footprint, static_cast<int>(own.size()), effort_of(op, weights_), small);
  return small;
}

bool OpQueue::record(const std::vector<Op>& ops) {
  launches_.clear();
  schedule_.clear();
  workspace_used_ = 0;
  bool all_small = true;
  for (const Op& op : ops) all_small &= record(op);
  return all_small;
}

// A wave's time goes to one stage, and ends when the next wave begins. So the last wave is followed
// by an empty kernel, which also sets the count of waves back.
void OpQueue::start_recorded(bool overlapped) {
  if (overlapped) schedule_.balance();
  int* const begun_wave = overlapped ? static_cast<int*>(begun_wave_.get()) : nullptr;
  const std::span<const Schedule::Slot> slots = schedule_.sorted();
  const auto entry_of = [&](size_t slot) { return launches_.entries()[slots[slot].launch]; };
  unsigned long long* running = nullptr;
  for (size_t first = 0, end = 0; first < slots.size(); first = end) {
    Stage stage = Stage::kOther;
    for (; end < slots.size() && slots[end].wave == slots[first].wave; ++end) {
      stage = std::min(stage, entry_of(end).stage);
    }
    const bool timed = end < slots.size() || stage != Stage::kOther;
    for (size_t slot = first; slot < end; ++slot) {
      Turn turn{.early = overlapped && slot > 0,
                .leads = !overlapped || slot == first,
                .wave = slots[slot].wave,
                .begun_wave = end > first + 1 ? begun_wave : nullptr};
      if (slot == first && entry_of(slot).is_kernel) {
        turn.ended_stage = running;
        turn.begun_stage = running = timed ? &clocks()[static_cast<int>(stage)] : nullptr;
      }
      launches_.start(entry_of(slot), stream_, turn);
    }
  }
  if (!running && !overlapped) return;
  Context closing = context(Stage::kOther, Address::kNull);
  run_nothing(closing);
  launches_.start(launches_.entries().back(), stream_,
                  {.early = overlapped, .begun_wave = begun_wave, .ended_stage = running});
}

StageTimes OpQueue::take_stage_times() {
  Clocks spent;
  const char* doing = "reading stage times";
  check(cudaMemcpyAsync(spent, clocks(), sizeof spent, cudaMemcpyDefault, stream_), doing);
  check(cudaMemsetAsync(clocks(), 0, sizeof spent, stream_), doing);
  check(cudaStreamSynchronize(stream_), doing);
  StageTimes times;
  for (size_t i = 0; i < times.seconds.size(); ++i) times.seconds[i] = 1e-9 * spent[i];
  return times;
}

}  // namespace longskim::cuda
