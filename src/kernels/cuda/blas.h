// Products of many rows, by cuBLASLt.
#pragma once

namespace longskim::cuda {

class Blas {};

}  // namespace longskim::cuda
