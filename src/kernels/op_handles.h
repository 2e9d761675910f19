// Walks over the handles in any op, for code that places a model without knowing its ops.
#pragma once

#include "kernels/ops.h"

namespace longskim {

// Sees only handles that are present, and may change them.
class HandleVisitor {
 public:
  virtual ~HandleVisitor() = default;

  virtual void on_tensor(Tensor& /*tensor*/) {}
  virtual void on_batch(Batch& /*batch*/) {}     // before its tensors
  virtual void on_weight(Weight& /*weight*/) {}  // but not those of a WeightBank
  virtual void on_log(Log& /*log*/) {}
  virtual void on_carry(Carry& /*carry*/) {}
};

void visit_handles(Op& op, HandleVisitor& visitor);

}  // namespace longskim
