"""Times decoding with and without drafts, on a code edit and on prose, in interleaved rounds."""

import argparse
import re
import statistics
import subprocess
import sys

from program import PROGRAM

CODE = '''def load_orders(path):
    """Read orders from a CSV file and total them by customer."""
    totals = {}
    with open(path, newline="") as handle:
        for row in csv.DictReader(handle):
            customer = row["customer"].strip().lower()
            amount = float(row["quantity"]) * float(row["unit_price"])
            if row["status"] == "refunded":
                amount = -amount
            totals[customer] = totals.get(customer, 0.0) + amount
    return totals


def print_report(totals, limit=10):
    """Print the customers who spent the most."""
    ranked = sorted(totals.items(), key=lambda item: item[1], reverse=True)
    for rank, (customer, amount) in enumerate(ranked[:limit], start=1):
        print(f"{rank:>3}. {customer:<30} {amount:>12.2f}")
'''

# Each prompt, and the least speed with drafts as a share of that without.
WORKLOADS = {
    "code edit": (f"```python\n{CODE}```\nRewrite this code with `totals` renamed to `sums`.", 1.5),
    "prose": ("Write a short story about a lighthouse keeper who finds a letter.", 0.97),
}


def decode(args: argparse.Namespace, prompt: str, flags: list[str]) -> tuple[str, float]:
    command = [args.program, "run", args.model, prompt, "--temperature=0", "--max-tokens=200"]
    done = subprocess.run(
        command + flags, stdin=subprocess.DEVNULL, capture_output=True, text=True, check=True
    )
    return done.stdout, float(re.findall(r"reply \d+ tokens, ([\d.]+)/s", done.stderr)[-1])


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model")
    parser.add_argument("--program", default=PROGRAM)
    parser.add_argument("--rounds", type=int, default=9)
    args = parser.parse_args()
    met = True
    for name, (prompt, target) in WORKLOADS.items():
        ratios = []
        for _ in range(args.rounds):
            plain_text, plain = decode(args, prompt, ["--draft=0"])
            drafted_text, drafted = decode(args, prompt, [])
            if drafted_text != plain_text:
                sys.exit(f"{name}: drafts changed the reply")
            ratios.append(drafted / plain)
        median = statistics.median(ratios)
        print(f"{name}: {median:.2f} ({min(ratios):.2f} to {max(ratios):.2f}), target {target}")
        met &= median >= target
    return 0 if met else 1


if __name__ == "__main__":
    sys.exit(main())
