#include "engine/cpu_plan.h"

#include <algorithm>

#include "base/units.h"
#include "engine/bisection.h"

namespace longskim {
namespace {

// Past this, multiplying a chunk takes far longer than reading its experts.
constexpr int64_t kMostStreamedRows = 16384;

// A default context may take memory from weights up to this length.
constexpr int64_t kLeastDefaultContext = 8192;

// For restoring from the prefix cache, and for the logits of snapshots.
constexpr int64_t kBytesForPrefixCache = 64 << 20;

std::optional<LogsInFile::Size> file_for(const StateDivision& state, int64_t context,
                                         int64_t sequences) {
  if (state.parts().size() == 1) return {};
  LogsInFile::Size size{sequences * state.layout().pages_for(context), state.parts()[1].page_bytes,
                        0};
  for (const auto& [offset, home] : state.logs()) {
    if (home.part == 1) size.largest_log_bytes = std::max(size.largest_log_bytes, home.bytes);
  }
  return size;
}

class CpuPlanner {
 public:
  CpuPlanner(const CpuNeeds& needs, const EngineOptions& options, const Backend& backend)
      : needs_(needs),
        options_(options),
        backend_(backend),
        layout_(needs.model.state()),
        memory_(*options.memory - needs.taken),
        out_{divide_state_on_cpu(needs.model, options), options.step} {
    out_.scratch_bytes = scratch_of(out_.step);
  }

  CpuPlan plan() {
    int64_t weights = 0;
    for (size_t id = 0; id < needs_.stored.size(); ++id) {
      const TensorEntry& entry = needs_.model.tensors().entries[id];
      if (entry.stays_on_host || (!needs_.elsewhere.empty() && needs_.elsewhere[id])) continue;
      weights += resident_bytes(needs_.stored[id], entry.use);
    }
    const int64_t least_state = state_bytes(options_.context.value_or(1));
    if (room_beside(weights) >= least_state) {
      set_context(longest_in(room_beside(weights)));
      return std::move(out_);
    }
    // Ranks share the experts out instead, and the files hold no int8 to stream.
    if (options_.ranks || has_int8_experts()) refuse(weights, "of weights");
    StreamPlan& stream = out_.streaming.emplace(needs_.model, needs_.stored, needs_.elsewhere);
    if (stream.bytes() >= weights) refuse(weights, "of weights");
    if (room_beside(stream.bytes()) < least_state) refuse(stream.bytes(), "to stream the weights");
    share_out(stream);
    return std::move(out_);
  }

 private:
  int64_t scratch_of(const StepLimits& step) const {
    return plan_scratch(needs_.model, backend_, step, std::ssize(out_.state.parts())).total() +
           options_.spare_scratch;
  }

  bool has_int8_experts() const {
    return std::ranges::any_of(ops_of_step(needs_.model, 1, 1), [&](const Op& op) {
      const auto* experts = std::get_if<ops::ExpertMatmul>(&op);
      return experts && needs_.stored[experts->weights.first.id].storage == Storage::kInt8;
    });
  }

  int64_t room_beside(int64_t weights) const { return memory_ - weights - out_.scratch_bytes; }

  int64_t state_bytes(int64_t context) const {
    return state_in_memory(out_.state, context, options_.sequences);
  }

  // In whole pages; 0 if not one fits.
  int64_t longest_in(int64_t bytes) const {
    const int64_t page = layout_.page_tokens();
    const auto fits = [&](int64_t pages) { return state_bytes(pages * page) <= bytes; };
    return page * largest_passing(layout_.pages_for(Model::kMaxContext), fits);
  }

  void set_context(int64_t by_default) {
    out_.context = options_.context.value_or(std::min(by_default, needs_.model.context_limit()));
    out_.state_bytes = state_bytes(out_.context);
    out_.file = file_for(out_.state, out_.context, options_.sequences);
  }

  // Each of these takes a share of what is free, and weights get the rest.
  void share_out(StreamPlan& stream) {
    int64_t left = room_beside(stream.bytes());
    const int64_t shared = stream.bytes_for_shared();
    const auto free = [&] { return left >= shared ? left - shared : left / 2; };

    const int64_t least_state = state_bytes(options_.context.value_or(1));
    out_.program_allowance = std::min(program_bytes(needs_.model), (left - least_state) / 2);
    left -= out_.program_allowance;
    set_context(std::max({layout_.page_tokens(), longest_in(free() / 4),
                          std::min(kLeastDefaultContext, longest_in(left / 2))}));
    left -= out_.state_bytes;
    left -= grow_step(free() / 3);
    left -=
        std::min(free() / 8, options_.spare_carries * layout_.carry_bytes() + kBytesForPrefixCache);
    stream.spend(left);
  }

  // A chunk reads each expert once, however long it is. Returns the bytes taken.
  int64_t grow_step(int64_t most_bytes) {
    const int64_t before = out_.scratch_bytes;
    const int64_t most_rows = std::min(kMostStreamedRows, out_.context * options_.sequences);
    while (options_.step_may_grow && out_.step.rows < most_rows) {
      StepLimits larger = out_.step;
      larger.rows = std::min(2 * larger.rows, most_rows);
      const int64_t scratch = scratch_of(larger);
      if (scratch - before > most_bytes) break;
      out_.step = larger;
      out_.scratch_bytes = scratch;
    }
    return out_.scratch_bytes - before;
  }

  [[noreturn]] void refuse(int64_t weights, const char* for_what) const {
    const int64_t state = state_bytes(options_.context.value_or(1));
    const int64_t scratch = out_.scratch_bytes + needs_.taken;
    const int64_t total = weights + scratch + state;
    const int64_t most = longest_in(room_beside(weights));
    throw BadInput(
        "needs {} of memory ({} {}, {} of scratch, {} of state), but the budget is {}: {} short. "
        "{}{}",
        format_bytes(total), format_bytes(weights), for_what, format_bytes(scratch),
        format_bytes(state), format_bytes(*options_.memory), format_bytes(total - *options_.memory),
        most > 0 ? fmt::format("Raise --memory, or use --context {} or less.", most)
                 : "Lower --chunk, or raise --memory.",
        options_.in_int8 ? " Int8 weights must stay in memory: without --quantize they can stream."
                         : "");
  }

  const CpuNeeds& needs_;
  const EngineOptions& options_;
  const Backend& backend_;
  const StateLayout& layout_;
  const int64_t memory_;
  CpuPlan out_;
};

}  // namespace

int64_t program_bytes(const Model& model) {
  constexpr int64_t kProgramBytes = 96 << 20;
  constexpr int64_t kBytesToDescribeAWeight = 2048;
  return kProgramBytes + kBytesToDescribeAWeight * std::ssize(model.tensors().entries);
}

StateDivision divide_state_on_cpu(const Model& model, const EngineOptions& options) {
  std::map<int64_t, Place> places;
  if (options.latents_folder.empty()) return StateDivision(model.state());
  const Survey survey(model);
  for (const Log& log : model.state().logs()) {
    if (!survey.scanned_logs.contains(log.offset)) places[log.offset] = LogsInFile::kPlace;
  }
  if (places.empty()) {
    throw BadInput("--latents-dir: each token of this model reads all its state. Leave it out.");
  }
  return StateDivision(model.state(), places);
}

int64_t state_in_memory(const StateDivision& state, int64_t context, int64_t sequences) {
  const int64_t all = sequences * state.layout().sequence_bytes(context);
  const std::optional<LogsInFile::Size> file = file_for(state, context, sequences);
  if (!file) return all;
  return all + file->cached_bytes() - file->pages * (file->page_bytes - int64_t{sizeof(Address)});
}

CpuPlan plan_on_cpu(const CpuNeeds& needs, const EngineOptions& options, const Backend& backend) {
  return CpuPlanner(needs, options, backend).plan();
}

}  // namespace longskim
