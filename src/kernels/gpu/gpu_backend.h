// The back end that runs ops on a GPU.
#pragma once

#include "kernels/backend.h"

namespace longskim::gpu {

std::unique_ptr<Backend> make_backend(Precision precision, Budget& budget);

}  // namespace longskim::gpu
