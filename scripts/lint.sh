#!/usr/bin/env bash
# Run by `make lint`, which installs the tools and configures the build first.
set -euo pipefail
cd "$(dirname "$0")/.."

sources() { git ls-files -z -co --exclude-standard "$@"; }

.venv/bin/python scripts/check_layers.py src
.venv/bin/ruff check
.venv/bin/ruff format --check
.venv/bin/mypy benchmarks scripts tests/reference
sources '*.cc' '*.h' '*.cu' '*.cuh' | xargs -0 clang-format-14 --dry-run -Werror
sources '*.cc' | xargs -0 -n 1 -P "$(nproc)" clang-tidy-14 -p build --quiet \
  --extra-arg=-Wno-error --extra-arg=-fno-caret-diagnostics
