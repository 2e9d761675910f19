#!/usr/bin/env bash
# Copies the GPU's tests and benchmarks into build/gpu-check, with every library that they load
# except CUDA's and the C and C++ runtimes.
set -euo pipefail
cd "$(dirname "$0")/../build"

programs=(cuda_ops_test cuda_models_test gpu_kernels gpu_slices liblongskim_cuda.so)
rm -rf gpu-check
mkdir gpu-check
cp "${programs[@]}" gpu-check
ldd "${programs[@]}" | awk '$2 == "=>" { print $3 }' | sort -u |
  grep -Ev '/lib(cu(da|blas)[^/]*|c|m|dl|rt|pthread|stdc\+\+|gcc_s)\.so' | xargs cp -L -t gpu-check
