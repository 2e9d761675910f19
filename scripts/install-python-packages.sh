#!/usr/bin/env bash
# Installs groups from tests/requirements into .venv. The program needs none of them.
set -euo pipefail
cd "$(dirname "$0")/.."

[[ -x .venv/bin/pip ]] || python3 -m venv .venv
for group in "$@"; do
  .venv/bin/pip install --quiet --no-compile -r "tests/requirements/$group.txt"
done
