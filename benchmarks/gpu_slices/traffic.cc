#include "traffic.h"

#include "analysis/plan/work.h"
#include "analysis/released_tensors.h"
#include "engine/survey.h"

namespace longskim {

Traffic decode_traffic(const Model& model, int64_t depth) {
  const std::vector<StoredMatrix> stored = as_released(model.tensors());
  Traffic traffic;
  for (const Op& op : ops_of_step(model, 1, 1)) {
    const Work work = work_of(op, stored, {.depth = depth});
    if (work.kernel == "rows") continue;  // activations stay in the caches
    (work.source == Work::Source::kState ? traffic.state : traffic.weights) += work.bytes;
    if (const auto* experts = std::get_if<ops::ExpertMatmul>(&op)) {
      traffic.all_experts +=
          experts->weights.count * stored_bytes(stored[experts->weights.first.id]);
    }
  }
  return traffic;
}

}  // namespace longskim
