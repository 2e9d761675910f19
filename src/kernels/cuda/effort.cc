#include "kernels/cuda/effort.h"

#include "kernels/op_stage.h"

namespace longskim::cuda {

Effort effort_of(const Op& op, std::span<const StoredMatrix> weights) {
  constexpr float kQuick = 1.5F, kSlow = 4;
  const auto reading = [&](const Weight& weight, int64_t count) {
    constexpr float kBytesPerMicrosecond = 3e6F;
    return Effort{kQuick, count * stored_bytes(weights[weight.id]) / kBytesPerMicrosecond};
  };
  if (const auto* product = std::get_if<ops::Matmul>(&op)) return reading(product->weight, 1);
  if (const auto* product = std::get_if<ops::MatmulTransposed>(&op)) {
    return reading(product->weight, 1);
  }
  if (const auto* experts = std::get_if<ops::ExpertMatmul>(&op)) {
    return reading(experts->weights.first, experts->out.rows);
  }
  using namespace ops;
  return {is<Attend, Select, DeltaRule, ChooseExperts, Pool, WriteGates>(op) ? kSlow : kQuick};
}

}  // namespace longskim::cuda
