#!/usr/bin/env bash
# Builds a wheel that carries its libraries into build/wheels, and tries it in a new environment.
set -euo pipefail
cd "$(dirname "$0")/.."
root=$PWD
export PATH=$root/.venv/bin:$PATH

rm -rf build/wheels build/bare-wheel build/wheel-trial
pip wheel . --no-deps --wheel-dir build/bare-wheel --config-settings build-dir=build/for-wheel
auditwheel repair --wheel-dir build/wheels build/bare-wheel/*.whl

python -m venv build/wheel-trial
cd build/wheel-trial
bin/pip install --quiet ../wheels/*.whl
question="The code for ORCA is 271828. What is the code for ORCA?"
bin/longskim run "$root/examples/needle-model" "$question" --cache-size 0 </dev/null | grep 271828
XDG_CACHE_HOME=$PWD bin/python "$root/examples/ask.py" "$root/examples/needle-model" "$question" |
  grep 271828
