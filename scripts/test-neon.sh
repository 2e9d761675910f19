#!/usr/bin/env bash
# Cross-compiles the kernel tests for 64-bit Arm, and runs them under QEMU with any arguments given.
set -euo pipefail
cd "$(dirname "$0")/.."

scripts/install-packages.sh arm
gtest=/usr/src/googletest/googletest
mkdir -p build/neon
# The real ones need an Arm build of hwloc, and the kernels want only these hints from them.
cat >build/neon/machine.cc <<'END'
#include "base/machine.h"
#include "base/thread_seats.h"
void longskim::take_seat(int, int) {}
void longskim::prefer_huge_pages(const void*, int64_t) {}
END

make -s -j "${JOBS:-$(nproc)}" -f - sources="$(
  echo $gtest/src/gtest{-all,_main}.cc build/neon/machine.cc tests/kernels/*.cc \
    src/base/{budget,check,stored_matrix,thread_pool,units}.cc src/kernels/{reference,cpu,gpu}/*.cc \
    src/kernels/{backend,host_backend,op_handles}.cc src/kernels/cpu/simd/neon.cc
)" <<END
objects := \$(sources:%=build/neon/%.o)
build/neon/kernels_test: \$(objects)
	aarch64-linux-gnu-g++ -pthread \$^ -o \$@
build/neon/src/kernels/%.o: flags = -O2 -Wall -Wno-sign-compare
build/neon/%/neon.cc.o: arch = -march=armv8.2-a+dotprod
build/neon/%.o: %
	mkdir -p \$(@D)
	aarch64-linux-gnu-g++ -std=c++20 -ffp-contract=off -fno-math-errno -DFMT_HEADER_ONLY \\
	  -Isrc -Itests -I$gtest -I$gtest/include -MMD -MP \$(flags) \$(arch) -c \$< -o \$@
-include \$(objects:.o=.d)
END
qemu-aarch64 -cpu max -L /usr/aarch64-linux-gnu build/neon/kernels_test "$@"
