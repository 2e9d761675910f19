"""Times a stream and a long prefill on a running server, each alone and then together."""

import argparse
import itertools
import json
import random
import statistics
import sys
import time
import urllib.request
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any


def post(url: str, prompt_tokens: int, **more: Any) -> Any:
    body = {"prompt": random.choices(range(20, 256), k=prompt_tokens), "ignore_eos": True, **more}
    return urllib.request.urlopen(url + "/v1/completions", json.dumps(body).encode())


def prefill_seconds(url: str, tokens: int) -> float:
    with post(url, tokens, max_tokens=1) as reply:
        return float(json.load(reply)["longskim"]["prefill_seconds"])


def gaps(url: str, until: Future[Any]) -> list[float]:
    times = []
    with post(url, 8, max_tokens=4000, stream=True, temperature=5) as reply:
        for line in reply:
            if until.done():
                break
            if line.startswith(b"data: {") and json.loads(line[6:])["choices"][0]["text"]:
                times.append(time.monotonic())
    return [after - before for before, after in itertools.pairwise(times)]


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("url", help="of a server started with --cache-size 0")
    parser.add_argument("--tokens", type=int, default=4000)
    parser.add_argument("--rounds", type=int, default=3)
    args = parser.parse_args()
    slowdowns, speeds = [], []
    with ThreadPoolExecutor() as pool:
        for _ in range(args.rounds):
            usual = statistics.median(gaps(args.url, pool.submit(time.sleep, 2)))
            alone = prefill_seconds(args.url, args.tokens)
            beside = pool.submit(prefill_seconds, args.url, args.tokens)
            slowdowns.append(statistics.quantiles(gaps(args.url, beside), n=20)[-1] / usual)
            speeds.append(alone / beside.result())
            print(f"P95 gap ÷ usual gap {slowdowns[-1]:.2f}; prefill ÷ alone {speeds[-1]:.2f}")
    return 0 if statistics.median(slowdowns) < 5 and statistics.median(speeds) >= 0.5 else 1


if __name__ == "__main__":
    sys.exit(main())
