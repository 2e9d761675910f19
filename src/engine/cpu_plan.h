// How the CPU's memory is shared out among weights, scratch and state. The engine follows it, and
// `plan` reports it.
#pragma once

#include "engine/disk/stream_plan.h"
#include "engine/options.h"
#include "kernels/logs_in_file.h"

namespace longskim {

// The code, the tokenizer, the threads' stacks, and what describes each weight.
int64_t program_bytes(const Model& model);

// In one part, or with the latents in a second if the options put them on the disk.
StateDivision divide_state_on_cpu(const Model& model, const EngineOptions& options);
int64_t state_in_memory(const StateDivision& state, int64_t context, int64_t sequences);

struct CpuPlan {
  StateDivision state;
  StepLimits step;
  int64_t context = 0;
  int64_t scratch_bytes = 0;
  int64_t state_bytes = 0;               // in memory
  std::optional<LogsInFile::Size> file;  // if the latents are on the disk
  std::optional<StreamPlan> streaming;   // if the weights do not fit
  int64_t program_allowance = 0;         // held back while they stream
};

struct CpuNeeds {
  const Model& model;
  std::span<const StoredMatrix> stored;  // by Weight::id; must outlive the plan
  std::vector<bool> elsewhere;           // likewise, or empty: those that something else supplies
  int64_t taken = 0;                     // of the memory, by the caller
};

// The options are settled. Throws BadInput, with the shortfall, if nothing fits.
CpuPlan plan_on_cpu(const CpuNeeds& needs, const EngineOptions& options, const Backend& backend);

}  // namespace longskim
