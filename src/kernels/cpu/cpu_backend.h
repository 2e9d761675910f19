// The tuned back end: threads, and the kernels of one instruction set.
#pragma once

#include "kernels/backend.h"
#include "kernels/cpu/kernel_table.h"

namespace longskim::cpu {

// Those that this processor can run, fastest first.
std::vector<const KernelTable*> supported_tables();

// The one of that name, or for "auto" the fastest. Null if there is none.
const KernelTable* find_table(std::string_view name);

std::unique_ptr<Backend> make_backend(const KernelTable& table, Precision precision, int threads,
                                      Budget& budget);

}  // namespace longskim::cpu
