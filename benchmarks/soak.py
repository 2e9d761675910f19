"""Loads a server that is short of memory with unruly clients, and checks every finished reply."""

import argparse
import contextlib
import json
import random
import socket
import string
import sys
import tempfile
import time
from collections import Counter, defaultdict
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from local_server import Server, serving, tiny_model

CONTEXT = 4096
SAID_KEYS = {"text", "content", "reasoning_content", "thinking", "delta", "token_logprobs"}
BAD_BODIES = [
    b"{",
    b"[" * 100_000,
    b'{"messages": 3, "input": 3, "prompt": 3}',
    b'{"prompt": [99999999]}',
    b'{"prompt": "\xff"}',
    json.dumps({"prompt": "x" * 2 * CONTEXT}).encode(),
]


@dataclass
class Case:
    path: str
    body: dict[str, Any]
    solo: dict[str, list[Any]] = field(default_factory=dict)


def make_cases(count: int) -> list[Case]:
    """Prompts of 4 to 2,048 bytes, most of which share their start with others."""
    chance = random.Random(1)

    def text(length: int) -> str:
        return "".join(chance.choices(string.ascii_lowercase + "  \n", k=length))

    documents = [text(2048) for _ in range(8)]
    cases = []
    for seed in range(count):
        prompt = chance.choice(documents)[: int(2 ** chance.uniform(2, 11))] + text(8)
        tokens = int(2 ** chance.uniform(0, 8))
        chat = {"messages": [{"role": "user", "content": prompt}], "max_tokens": tokens}
        path, body = chance.choice(
            [
                ("/v1/completions", {"prompt": prompt, "max_tokens": tokens, "logprobs": 1}),
                ("/v1/chat/completions", chat),
                ("/v1/messages", chat),
                ("/v1/responses", {"input": prompt, "max_output_tokens": tokens}),
            ]
        )
        settings = {"seed": seed, "temperature": seed % 2, "stream": chance.random() < 0.7}
        cases.append(Case(path, body | settings))
    return cases


def what_was_said(reply: bytes) -> dict[str, list[Any]]:
    """Characters and log-probabilities, however a stream was cut into events."""
    said: dict[str, list[Any]] = defaultdict(list)

    def gather(members: dict[str, Any]) -> dict[str, Any]:
        for key in SAID_KEYS & members.keys():
            if members[key] and (isinstance(members[key], str) or key == "token_logprobs"):
                said[key] += list(members[key])
        return members

    for line in reply.split(b"\n"):
        if line.removeprefix(b"data: ").startswith(b"{"):
            json.loads(line.removeprefix(b"data: "), object_hook=gather)
    return dict(said)


def act_once(server: Server, case: Case, chance: random.Random) -> str:
    way = chance.choices(["plain", "slow", "leaves", "bad", "half"], [10, 2, 4, 2, 1])[0]
    if way == "half":
        with socket.create_connection(("127.0.0.1", server.port)) as raw:
            raw.sendall(
                b"POST /v1/messages HTTP/1.1\r\nHost: localhost\r\nContent-Length: 9\r\n\r\n{"
            )
            time.sleep(chance.random())
        return "left while sending"
    salt = {"cache_salt": str(chance.choice([0, 0, 1, chance.random()]))}
    body = chance.choice(BAD_BODIES) if way == "bad" else case.body | salt
    with contextlib.closing(server.send(case.path, body)) as connection:
        if way == "leaves":
            time.sleep(chance.expovariate(0.1))
            return "left without reading"
        response = connection.getresponse()
        reply = b""
        while way == "slow" and len(reply) < 4000 and (piece := response.read(200)):
            reply += piece
            time.sleep(chance.random())
        reply += response.read()
    if response.status == (400 if way == "bad" else 429):
        time.sleep(1)
        return f"refused with {response.status}"
    if response.status == 200 and what_was_said(reply) == case.solo:
        return f"equal to the solo run, read {'slowly' if way == 'slow' else 'at once'}"
    print(f"{case.path} {body!r:.300}: {response.status} {reply[-600:]!r}", file=sys.stderr)
    return "WRONG"


def run_client(server: Server, cases: list[Case], seed: int, deadline: float) -> Counter[str]:
    chance = random.Random(seed)
    outcomes: Counter[str] = Counter()
    while time.monotonic() < deadline:
        outcomes[act_once(server, chance.choice(cases), chance)] += 1
    return outcomes


def settled_bytes(server: Server) -> float:
    """The budget in use once whole contexts have pushed all else out, but for lost pages."""
    for token in range(1, 13):
        server.call("/v1/completions", {"prompt": [token] * (CONTEXT - 1), "max_tokens": 1})
    return server.metric("longskim:memory_bytes")


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--preset", default="kimi-k3.1-pro")
    parser.add_argument("--minutes", type=float, default=30)
    parser.add_argument("--clients", type=int, default=64)
    parser.add_argument("--cases", type=int, default=200)
    args = parser.parse_args()
    flags = [f"--context={CONTEXT}", "--slots=16", "--queue=40"]
    cases = make_cases(args.cases)

    with tempfile.TemporaryDirectory() as temporary:
        model = tiny_model(args.preset, Path(temporary, "model"))
        with serving(model, *flags, "--cache-size=0") as server:
            # Room for what one whole context leaves behind, and no more.
            idle = server.metric("longskim:memory_bytes")
            server.call("/v1/completions", {"prompt": [1] * (CONTEXT - 1), "max_tokens": 1})
            one = server.metric("longskim:memory_bytes") - idle
            flags.append(f"--memory={int(idle + one)}")
            for number, case in enumerate(cases):
                reply = server.call(case.path, case.body | {"cache_salt": str(number)})
                case.solo = what_was_said(reply)
        with serving(model, *flags, "--cache-size=0") as server:
            fresh_bytes = settled_bytes(server)

        disk = [f"--cache-dir={temporary}/cache", "--cache-size=32M"]
        with serving(model, *flags, *disk) as server, ThreadPoolExecutor(args.clients) as pool:
            deadline = time.monotonic() + 60 * args.minutes
            clients = [
                pool.submit(run_client, server, cases, seed, deadline)
                for seed in range(args.clients)
            ]
            memory = []
            while time.monotonic() < deadline:
                time.sleep(1)
                memory.append(server.status("RssAnon") / 1024)
            outcomes = sum((client.result() for client in clients), Counter[str]())
            for name in "vllm:num_preemptions_total", "longskim:prefix_cache_disk_tokens_total":
                print(f"{name}: {server.metric(name):.0f}")
            lost_bytes = settled_bytes(server) - fresh_bytes

    for outcome, count in outcomes.most_common():
        print(f"{count:7} {outcome}")
    quarter = len(memory) // 4
    peaks = [max(memory[i * quarter : (i + 1) * quarter]) for i in range(4)]
    print(f"peak anonymous MiB in each quarter: {', '.join(f'{peak:.1f}' for peak in peaks)}")
    print(f"bytes of the budget that a fresh server would not hold: {lost_bytes:.0f}")
    return 0 if not outcomes["WRONG"] and lost_bytes == 0 and peaks[3] < 1.1 * peaks[1] else 1


if __name__ == "__main__":
    sys.exit(main())
