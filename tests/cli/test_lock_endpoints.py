"""`longskim pin` and `verify` with --url."""

import json
import os
import random
import zlib
from collections import Counter

import pytest
from mock_endpoint import completion
from serving import CHAT

WORDS = ["fox", "owl", "red", "blue", "lamp", "rain", "seven", "merge"]


@pytest.fixture
def hosted(longskim, endpoint, tmp_path):
    def run(command, *flags, code=0):
        flags = ["--url", endpoint.url, "--model", "hosted", "--lock", tmp_path / "lock", *flags]
        return longskim(command, *flags, code=code, env=os.environ | {"OPENAI_API_KEY": "secret"})

    return run


@pytest.fixture
def two_models(longskim, tiny, serve, tmp_path):
    longskim("synth", "qwen3", "--seed", 1, "--out", tmp_path / "other")
    return [serve(model, "--chat-format=raw") for model in (tiny("qwen3"), tmp_path / "other")]


def sampler(seed, weights=None):
    """A reasoning model that takes neither greedy decoding nor the older name of the limit."""
    chance = random.Random(seed)

    def answer(request):
        if "max_tokens" in request:
            return 400, {"error": "Use 'max_completion_tokens' instead."}
        if "temperature" in request:
            return 400, {"error": "Only the default temperature is supported."}
        return completion(None, reasoning_content=" ".join(chance.choices(WORDS, weights, k=3)))

    return answer


def test_greedy_replies_show_other_weights(longskim, tiny, two_models, tmp_path):
    pinned, other = two_models
    lock = ["--lock", tmp_path / "lock"]
    longskim("pin", "--url", pinned.url, *lock, "--max-tokens", 6)
    assert len(json.loads((tmp_path / "lock").read_text())["probes"][0]["reply"][0]["top"]) == 5
    longskim("verify", "--url", pinned.url + "/v1/", *lock)
    longskim("verify", tiny("qwen3"), "--chat-format=raw", *lock)
    assert "at token 1," in longskim("verify", "--url", other.url, *lock, code=1).stdout


@pytest.mark.heavy
def test_samples_show_other_weights(hosted, endpoint, two_models):
    asked = Counter()  # gives a probe the same seeds in whatever order the requests come

    def only_sampling(server):
        def answer(request):
            # Random weights say little but noise at temperature 1, and all noise looks alike.
            request |= {"temperature": 0.3, "logprobs": False, "top_logprobs": None}
            prompt = request["messages"][0]["content"]
            asked[prompt] += 1
            seed = zlib.crc32(f"{prompt}{asked[prompt]}".encode())
            return 200, server.call(CHAT, request | {"seed": seed})

        return answer

    endpoint.answer = only_sampling(two_models[0])
    assert "will be sampled" in hosted("pin").stderr
    hosted("verify")
    endpoint.answer = only_sampling(two_models[1])
    assert "sampled replies differ" in hosted("verify", code=1).stdout


def test_a_reasoning_model_is_sampled_and_its_key_is_not_stored(hosted, endpoint, tmp_path):
    endpoint.answer = sampler(0)
    hosted("pin")
    assert "false-alarm rate of 0.001" in hosted("verify").stdout
    endpoint.answer = sampler(1, weights=[3, 3, 1, 1, 1, 1, 1, 1])
    hosted("verify", code=1)
    assert endpoint.keys == {"Bearer secret"} and "secret" not in (tmp_path / "lock").read_text()


@pytest.mark.slow
def test_false_alarms_come_at_the_stated_rate(hosted, endpoint):
    endpoint.answer = sampler(2)
    alarms = 0
    for _ in range(200):
        hosted("pin", "--samples", 8)
        alarms += hosted("verify", "--false-alarm-rate", 0.1, code=None).returncode
    assert 5 <= alarms <= 38  # of 20 expected, with a standard deviation of 4.2


def test_a_busy_endpoint_is_retried_and_a_broken_one_gives_no_verdict(hosted, endpoint):
    statuses, answer = [429, 503, 500], sampler(3)
    endpoint.answer = lambda request: (statuses.pop(), {}) if statuses else answer(request)
    hosted("pin", "--samples", 8)
    for reply, code, said in [
        ((503, {}), 3, "answered 503"),
        ((200, "Log in"), 3, "expected a JSON object"),
        ((200, {"choices": 1}), 3, "expected a chat completion"),
        ((401, {}), 2, "OPENAI_API_KEY"),
    ]:
        endpoint.answer = lambda _, reply=reply: reply
        assert said in hosted("verify", code=code).stderr
    endpoint.answer = lambda _: completion("")
    assert "raise --max-tokens" in hosted("pin", "--samples", 8, code=3).stderr
    endpoint.close()
    assert "connection to" in hosted("verify", code=3).stderr
