#!/usr/bin/env bash
# Run by `make lint`, which installs the tools and configures build/lint first.
set -euo pipefail
cd "$(dirname "$0")/.."

sources() { git ls-files -z -co --exclude-standard "$@"; }

.venv/bin/python scripts/check_layers.py src
.venv/bin/ruff check
.venv/bin/ruff format --check
.venv/bin/mypy benchmarks python examples scripts tests/reference
sources '*.cc' '*.h' '*.cu' '*.cuh' | xargs -0 clang-format-14 --dry-run -Werror

# The build's own list, where most sources come in groups. Kernels are C++ there, for the emulator.
.venv/bin/python -c '
import json, sys
print(*sorted({unit["file"] for unit in json.load(sys.stdin)}), sep="\0", end="")
' <build/lint/compile_commands.json |
  xargs -0 -n 1 -P "$(nproc)" clang-tidy-22 -p build/lint --quiet \
    --extra-arg=-Wno-error --extra-arg=-fno-caret-diagnostics
