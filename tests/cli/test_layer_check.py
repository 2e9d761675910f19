"""scripts/check_layers.py, which `make lint` runs."""

import subprocess
import sys

import pytest
from conftest import ROOT


@pytest.mark.parametrize(
    ("source", "header", "fault"),
    [
        ("layers/a.cc", "kernels/ops.h", ""),
        ("kernels/cpu/a.cc", "kernels/host.h", ""),
        ("base/a.h", "engine/runner.h", "engine/ is above base/"),
        ("layers/a.cc", "kernels/host.h", "private to kernels/"),
        ("base/a.cc", "../cli/flags.h", "path from src/"),
    ],
)
def test_only_downward_includes_pass(tmp_path, source, header, fault):
    (tmp_path / source).parent.mkdir(parents=True)
    (tmp_path / source).write_text(f'#include "{header}"\n')
    command = [sys.executable, ROOT / "scripts/check_layers.py", tmp_path]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == bool(fault) and fault in done.stderr
