"""What ranks cost on this machine, measured on a slice; and `plan`'s estimates for clusters."""

import argparse
import json
import re
import subprocess
import tempfile
import time
from contextlib import suppress
from pathlib import Path
from typing import Any

from program import PROGRAM

MPIRUN = ["mpirun", "--allow-run-as-root", "--oversubscribe", "--bind-to", "none"]
SERVER = {
    "memory": "1T",
    "threads": 64,
    "cpu": {"bytes_per_s": 4e11, "float_ops_per_s": 8e12, "int8_ops_per_s": 3e13},
}
GIGABITS = [10, 100, 400]
UNITS = {"KiB": 1 << 10, "MiB": 1 << 20, "GiB": 1 << 30}


def plan(model: str, machine: dict[str, Any], *flags: str) -> Any:
    with tempfile.NamedTemporaryFile("w") as file:
        json.dump(machine, file)
        file.flush()
        command = [str(PROGRAM), "plan", model, "--json", "--machine", file.name, *flags]
        return json.loads(subprocess.check_output(command))


def peaks_of_ranks(launcher: int) -> dict[int, int]:
    """Peak resident bytes so far, by rank."""
    peaks = {}
    with suppress(OSError):  # they may end meanwhile
        for pid in Path(f"/proc/{launcher}/task/{launcher}/children").read_text().split():
            rank = re.search(rb"COMM_WORLD_RANK=(\d+)", Path(f"/proc/{pid}/environ").read_bytes())
            peak = re.search(r"VmHWM:\s*(\d+)", Path(f"/proc/{pid}/status").read_text())
            if rank and peak:
                peaks[int(rank[1])] = int(peak[1]) << 10
    return peaks


def measure(folder: str, ranks: int, prefill: int) -> None:
    command = [*MPIRUN, "-n", str(ranks), str(PROGRAM), "bench", folder, "--json", "--threads=1"]
    command += ["--memory=1T", "--context=4K", f"--prefill={prefill}", "--decode=8"]
    peaks: dict[int, int] = {}
    with subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE) as job:
        while job.poll() is None:
            peaks |= peaks_of_ranks(job.pid)
            time.sleep(0.1)
        report = json.loads(job.communicate()[0])
    row = report["rows"][0]
    held = [float(n) * UNITS[unit] for n, unit in re.findall(r"([\d.]+) (.iB)", report["kernels"])]
    planned = plan(folder, SERVER | {"machines": ranks}, "--context=4K")["speeds"][0]
    print(f"{report['processor']}: {report['kernels']}")
    for phase in ("prefill", "decode"):
        stages = row[f"{phase}_stages"]
        print(f"  exchange, of {phase}: {stages['exchange'] / sum(stages.values()):.2%}")
    print(f"  bytes a token: {row['exchange_bytes_per_token']:,.0f}", end=", ")
    print(f"planned {planned['exchange_bytes_per_token']:,.0f}")
    print("  peak ÷ share:", *(f"{peaks[rank] / held[rank]:.3f}" for rank in range(1, ranks)))


def estimate(preset: str) -> None:
    def speeds(machines: int, gigabits: int, memory: str = "1T") -> Any:
        machine = SERVER | {"machines": machines, "network_bits_per_s": gigabits * 1e9}
        found = plan(preset, machine | {"memory": memory}, "--context=4K", "--sequences=32")
        assert found["fits"]
        return found["speeds"][0]

    for machines in (1, 2, 4, 8, 16):
        rows = [speeds(machines, rate) for rate in GIGABITS] if machines > 1 else []
        rows = rows or [speeds(1, GIGABITS[0], "2T")]
        cells = [preset, str(machines), f"{rows[0]['exchange_bytes_per_token'] / (1 << 20):.1f}"]
        for kind in ("decode", "batch", "prefill"):
            cells.append(" / ".join(f"{row[f'{kind}_tokens_per_s']:.1f}" for row in rows))
        print("|", " | ".join(cells), "|")
    print(f"{rows[0]['undivided_share']:.0%} of a token's bytes stay on rank 0")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("slice", nargs="?", help="a folder. With none, print the estimates")
    parser.add_argument("--ranks", type=int, nargs="+", default=[2, 3, 4])
    parser.add_argument("--prefill", type=int, default=512)
    options = parser.parse_args()
    if not options.slice:
        for preset in ("kimi-k3.1-pro", "deepseek-v4-pro"):
            estimate(preset)
        return
    print("Targets: exchange under 10% of prefill with two ranks; peak ÷ share at most 1.1.")
    for ranks in options.ranks:
        measure(options.slice, ranks, options.prefill)


if __name__ == "__main__":
    main()
