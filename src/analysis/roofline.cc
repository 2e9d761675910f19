#include "analysis/roofline.h"

#include <cstring>

#include "base/machine.h"
#include "engine/survey.h"
#include "kernels/limits.h"

namespace longskim {

int64_t limit_probe_bytes(const EngineOptions& options) {
  return bytes_beyond_caches(options.threads.value_or(usable_cores()),
                             options.memory.value_or(usable_memory()));
}

std::optional<Rates> measure_limits(const EngineOptions& options) {
  const std::string kernels = options.kernels == "auto" ? available_kernels()[0] : options.kernels;
  if (options.device == DeviceChoice::kCuda || options.ranks || kernels == "reference") return {};
  const int64_t threads = options.threads.value_or(usable_cores());
  Budget own(INT64_MAX);
  const Buffer memory(own, limit_probe_bytes(options), "timing");
  std::memset(memory.data(), 1, memory.bytes());
  LimitProbe probe(kernels, options.precision, static_cast<int>(threads));
  probe.multiply();  // and the threads wake
  probe.read({memory.data<std::byte>(), static_cast<size_t>(memory.bytes())});
  probe.multiply();
  return Rates{probe.bytes_per_s(), probe.float_operations_per_s(), probe.int8_operations_per_s()};
}

StageTimes roofline_of(const Engine& engine, const StepShape& shape, const Rates& limits) {
  StageTimes times;
  for (const Op& op :
       ops_of_step(engine.model(), shape.sequences * shape.tokens, shape.sequences)) {
    const Work work = work_of(op, engine.weights().stored(), shape);
    if (work.kernel != "rows") times[work.stage] += limits.roofline_seconds(work);
  }
  return times;
}

}  // namespace longskim
