// Prefill and decode speed at given depths of context.
#pragma once

#include "analysis/roofline.h"
#include "engine/disk/streamed_weights.h"

namespace longskim {

struct BenchOptions {
  std::vector<int64_t> depths;
  int64_t prefill = 512;      // tokens timed for each sequence, and then
  int64_t decode = 32;        // steps of one token for each
  bool real_prefill = false;  // reach a depth by running the model, not by filling its logs
};

struct BenchPhase {
  double tokens_per_s() const { return tokens > 0 ? tokens / stages.total() : 0; }

  int64_t tokens = 0;   // of all sequences
  StageTimes stages;    // which add up to the time that it took
  StageTimes roofline;  // the least that each could have taken
  DiskTraffic disk;     // nothing unless weights stream
};

struct BenchRow {
  int64_t depth;
  int64_t start;  // the depth, or less where the tokens timed would pass the model's limit
  BenchPhase prefill, decode;
  std::optional<Rates> limits;  // as measured just before; without them there is no roofline
  int64_t peak_bytes = 0;
  double exchange_bytes_per_token = 0;  // between machines, over both phases
};

struct BenchReport {
  std::string model;  // left to the caller
  BenchOptions options;
  int64_t sequences;
  std::string kernels;
  int64_t weight_bytes;
  bool streams = false;  // weights are read from the disk as they are needed
  std::vector<BenchRow> rows;
};

BenchReport run_bench(const std::filesystem::path& folder, EngineOptions engine_options,
                      const BenchOptions& options);

}  // namespace longskim
