// Look-ups in tables that are too large for a GPU. The host reads the rows, and sends them over.
#pragma once

#include <map>

#include "kernels/backend.h"

namespace longskim {

class HostTables {
 public:
  void add(int32_t weight_id, const StoredMatrix& table) { tables_[weight_id] = table; }

  // False for any other op.
  bool run(const Op& op, Backend& gpus);

 private:
  std::map<int32_t, StoredMatrix> tables_;
  std::vector<int32_t> ids_;
  std::vector<float> rows_;
};

}  // namespace longskim
