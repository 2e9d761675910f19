"""Checks that includes in src/ point down the list of folders, never up."""

import re
import sys
from collections.abc import Iterator
from pathlib import Path

LOWEST_FIRST = [
    "base",
    "checkpoint",
    "text",
    "kernels",
    "state",
    "layers",
    "models",
    "cluster",
    "engine",
    "analysis",
    "server",
    "api",
    "cli",
]

# Headers that reach the contents of a tensor, or are built for one instruction set, and the only
# folder that may include each.
PRIVATE = {
    "kernels/access": "kernels/",
    "kernels/ranges": "kernels/",
    "kernels/host": "kernels/",
    "kernels/reference/": "kernels/",
    "kernels/cpu/": "kernels/",
    "kernels/cpu/simd/": "kernels/cpu/simd/",
    "kernels/cuda/": "kernels/cuda/",
    "cluster/mpi/": "cluster/mpi/",
}


def objection(source: str, header: str) -> str | None:
    """Both are paths relative to src/."""
    own, other = source.split("/")[0], header.split("/")[0]
    if own not in LOWEST_FIRST:
        return f"{own}/ has no place in the order of folders"
    if own == "api" and other == "longskim":  # the public header
        return None
    if other not in LOWEST_FIRST or ".." in header:
        return "write the path from src/"
    if LOWEST_FIRST.index(other) > LOWEST_FIRST.index(own):
        return f"{other}/ is above {own}/"
    for prefix, owner in PRIVATE.items():
        if header.startswith(prefix) and not source.startswith(owner):
            return f"it is private to {owner}"
    return None


def faults(root: Path) -> Iterator[str]:
    for path in sorted(
        path for kind in ("h", "cc", "cuh", "cu") for path in root.rglob(f"*.{kind}")
    ):
        source = path.relative_to(root).as_posix()
        for header in re.findall(r'^\s*#\s*include\s*"(.+?)"', path.read_text("utf-8"), re.M):
            if reason := objection(source, header):
                yield f"{source} includes {header}: {reason}"


if __name__ == "__main__":
    sys.exit("\n".join(faults(Path(sys.argv[1]))) or None)
