"""The program that the benchmarks time, where `make` builds it."""

import json
import os
import subprocess
from pathlib import Path
from typing import Any

PROGRAM = Path(__file__).resolve().parents[1] / "build/longskim"


def run(*arguments: object) -> tuple[Any, int]:
    """The program's JSON, and its peak resident bytes."""
    with subprocess.Popen(
        [PROGRAM, *map(str, arguments), "--json"], stdout=subprocess.PIPE, stderr=subprocess.DEVNULL
    ) as process:
        assert process.stdout
        output = process.stdout.read()
        _, status, usage = os.wait4(process.pid, 0)
    if status != 0:
        raise SystemExit(f"longskim {' '.join(map(str, arguments))} failed")
    return json.loads(output), usage.ru_maxrss * 1024
