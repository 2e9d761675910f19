// Prefill and decode speed at given depths of context.
#pragma once

#include <functional>

#include "engine/disk/streamed_weights.h"
#include "engine/engine.h"

namespace longskim {

struct BenchOptions {
  std::vector<int64_t> depths;
  int64_t prefill = 512;      // tokens timed for each sequence, and then
  int64_t decode = 32;        // steps of one token for each
  bool real_prefill = false;  // reach a depth by running the model, not by filling its logs
};

struct BenchRow {
  int64_t depth;
  int64_t start;  // the depth, or less where the tokens timed would pass the model's limit
  double prefill_tokens_per_s = 0;
  double decode_tokens_per_s = 0;
  int64_t peak_bytes = 0;
  StageTimes prefill_stages, decode_stages;     // each adds up to the time that its phase took
  double exchange_bytes_per_token = 0;          // between machines, over both phases
  DiskTraffic prefill_traffic, decode_traffic;  // nothing unless weights stream
};

struct BenchReport {
  std::string kernels;
  int64_t weight_bytes;
  std::vector<BenchRow> rows;
};

BenchReport run_bench(const std::filesystem::path& folder, EngineOptions engine_options,
                      const BenchOptions& options);

}  // namespace longskim
