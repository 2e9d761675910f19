#!/usr/bin/env bash
# Tests and times the CUDA module on the first GPU. Besides this checkout it needs only the folder
# build/gpu-check, which `make gpu-programs` fills on any machine, the CUDA libraries and
# compute-sanitizer. The slices take 16 GB under TMPDIR while it runs.
set -uo pipefail
cd "$(dirname "$0")/.."

programs=$PWD/build/gpu-check
export LD_LIBRARY_PATH=$programs${LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH}
slices=$(mktemp -d)
trap 'rm -rf "$slices"' EXIT

failed=()
step() {
  local name=$1 start=$SECONDS
  shift
  echo "== $name"
  "$@" || failed+=("$name")
  echo "== $name took $((SECONDS - start)) s"
}

step "op tests" "$programs/cuda_ops_test" --gtest_brief=1
step "whole models" "$programs/cuda_models_test" --gtest_brief=1
# Tests of real sizes are too slow to instrument.
step "memory check" compute-sanitizer --tool memcheck --error-exitcode 1 \
  "$programs/cuda_ops_test" --gtest_brief=1 --gtest_filter='-*RealSize*'
step "kernel benchmarks" "$programs/gpu_kernels"
step "slice benchmarks" "$programs/gpu_slices" "$slices"

((${#failed[@]} == 0)) || printf 'Failed: %s\n' "${failed[@]}" >&2
exit $((${#failed[@]} > 0))
