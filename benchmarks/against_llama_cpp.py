"""Times longskim and llama.cpp or its forks in turns, on the same weights, threads and depths.

Each round runs every engine, so that they see the same noise, and takes the best peer in each
phase. A result is the median of the rounds' ratios. Exits 1 if a target is missed.
docs/performance.md has the set-up.
"""

import argparse
import json
import shlex
import statistics
import subprocess
import sys
from collections import defaultdict

from program import PROGRAM

# The least longskim ÷ peer, by depth.
TARGETS = {
    0: {"prefill": 1.0, "decode": 1.0},
    4096: {"prefill": 1.1, "decode": 1.0},
    131072: {"prefill": 1.3, "decode": 1.3},
    1048576: {"prefill": 2.0, "decode": 2.0},
}

Speeds = dict[str, float]  # tokens a second, by phase


def output_of(*command: object) -> str:
    done = subprocess.run([str(part) for part in command], capture_output=True, text=True)
    if done.returncode != 0:
        sys.exit(f"{command[0]} failed:\n{done.stderr}")
    return done.stdout


def time_longskim(args: argparse.Namespace, start: int) -> tuple[Speeds, str]:
    bench = [PROGRAM, "bench", args.model, "--threads", args.threads, "--json", "--depth", start]
    decode = json.loads(output_of(*bench, "--prefill", 0, "--decode", args.decode))
    prefill = json.loads(output_of(*bench, "--prefill", args.prefill, "--decode", 0))
    speeds = {
        "prefill": prefill["rows"][0]["prefill_tokens_per_s"],
        "decode": decode["rows"][0]["decode_tokens_per_s"],
    }
    return speeds, f"{decode['processor']}: {decode['kernels']}"


def time_peer(command: str, args: argparse.Namespace, start: int) -> Speeds:
    """Its best result in each phase, where the command lists several settings."""
    flags = ["-t", args.threads, "-d", start, "-p", args.prefill, "-n", args.decode, "-r", 1]
    rows = json.loads(output_of(*shlex.split(command), *flags, "-o", "json"))
    return {
        phase: max(row["avg_ts"] for row in rows if row[count])
        for phase, count in (("prefill", "n_prompt"), ("decode", "n_gen"))
    }


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", help="a folder or a hub name")
    parser.add_argument(
        "--peer",
        action="append",
        required=True,
        help="the path of a llama-bench, with -m for the same weights and its best flags",
    )
    parser.add_argument("--depth", type=int, nargs="+", choices=TARGETS, default=[0])
    parser.add_argument("--prefill", type=int, default=512)
    parser.add_argument("--decode", type=int, default=128)
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--rounds", type=int, default=11)
    args = parser.parse_args()

    ratios = defaultdict(list)
    for depth in args.depth * args.rounds:
        start = min(depth, max(TARGETS) - max(args.prefill, args.decode))
        ours, machine = time_longskim(args, start)
        peers = [time_peer(command, args, start) for command in args.peer]
        for phase, speed in ours.items():
            theirs = [peer[phase] for peer in peers]
            ratios[depth, phase].append(speed / max(theirs))
            against = ", ".join(f"{each:.2f}" for each in theirs)
            print(f"{phase} at {depth}: {speed:.2f} tokens/s against {against}", file=sys.stderr)

    print(machine)
    missed = False
    for (depth, phase), found in ratios.items():
        median, target = statistics.median(found), TARGETS[depth][phase]
        missed |= median < target
        print(
            f"{phase} at {depth}: {median:.2f} ({min(found):.2f} to {max(found):.2f}); "
            f"{target:.2f} {'met' if median >= target else 'MISSED'}"
        )
    return missed


if __name__ == "__main__":
    sys.exit(main())
