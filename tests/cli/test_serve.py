"""`longskim serve`: errors, access, completions, the queue, faults and stopping."""

import json
import random
import resource
import signal
import socket
import time

import numpy as np
import pytest
from serving import CHAT, COMPLETE, ENDLESS, user, wait_until


def long_prompt(tokens, seed=0):
    ids = random.Random(seed).choices(range(256), k=tokens)
    return {"prompt": ids, "max_tokens": 3, "seed": 1, "logprobs": 0, "ignore_eos": True}


def test_bad_requests_get_their_dialects_error(serve, tiny):
    server = serve(tiny("qwen3"), "--context=64")
    for field, value in [
        ("temperature", -1),
        ("max_tokens", "many"),
        ("n", 2),
        ("messages", []),
        ("logit_bias", {"x": 1}),
        ("tool_choice", "required"),
        ("stop", 3),
    ]:
        error = server.call(CHAT, {"messages": user("?"), field: value}, 400)["error"]
        assert (error["type"], error["param"]) == ("invalid_request_error", field)
    for body in (b"{", b"[]", b"\xff", b'{"a":' + b"[" * 200 + b"]" * 200 + b"}"):
        assert server.call("/v1/messages", body, 400)["type"] == "error"
    long = {"messages": user("x" * 99), "max_tokens": 1}
    assert server.call(CHAT, long, 400)["error"]["code"] == "context_length_exceeded"
    assert "tokens > 64 maximum" in server.call("/v1/messages", long, 400)["error"]["message"]
    assert server.call(COMPLETE, {"prompt": [1, 999]}, 400)["error"]["param"] == "prompt[1]"
    server.call("/v1/responses", {"input": "?", "previous_response_id": "r"}, 400)
    assert "Anthropic" in server.call("/v1/v1/models", status=404)["error"]["message"]
    assert server.call("/v1/models")["data"][0]["created_at"].endswith("Z")
    server.call(CHAT, b"", 413, {"Content-Length": str(65 << 20), "Expect": "100-continue"})
    server.call(CHAT, iter([b" " * (1 << 20)] * 65), 413)
    assert server.call(COMPLETE, ENDLESS)["usage"]["completion_tokens"] == 64
    assert "/v1/v1/models: refused, with status 404" in server.log.read_text()
    assert "xxx" not in server.log.read_text()


def test_access(serve, tiny, longskim):
    model = tiny("qwen3")
    server = serve(model, "--allow-host=box")
    server.call("/v1/models", headers={"Host": "box:80", "Origin": "http://box:80"})
    server.call("/v1/models", status=403, headers={"Host": "elsewhere.test"})
    server.call(COMPLETE, {"prompt": "?"}, 403, {"Origin": "http://elsewhere.test"})
    assert "--port" in longskim("serve", model, "--port", server.port, code=2).stderr
    assert "--api-key" in longskim("serve", model, "--port=0", "--host=0.0.0.0", code=2).stderr

    locked = serve(model, "--api-key=secret")
    locked.call("/health")
    locked.call("/metrics", status=401, headers={"x-api-key": "secre"})
    locked.call("/metrics", headers={"x-api-key": "secret"})
    locked.call("/metrics", headers={"Authorization": "Bearer secret"})


def test_completions_score_prompts_and_stream_the_same(serve, tiny, logits):
    model = tiny("kimi-linear")
    server = serve(model)
    ids = list(b"A prompt that is longer than the rows of logits that one step has room for")
    request = {"prompt": [ids, ids[:9]], "max_tokens": 5, "echo": True, "logprobs": 2, "seed": 1}
    whole = server.call(COMPLETE, request)["choices"]
    rows = logits(model, ids, "fast")
    wanted = [row[id] - np.logaddexp.reduce(row) for row, id in zip(rows, ids[1:], strict=False)]
    scores = whole[0]["logprobs"]["token_logprobs"]
    assert scores[0] is None
    assert scores[1 : len(ids)] == pytest.approx(wanted, abs=1e-4)

    pieces = server.streamed_choices(COMPLETE, request)
    for index, choice in enumerate(whole):
        assert "".join(p["text"] for p in pieces if p["index"] == index) == choice["text"]
    assert server.call("/detokenize", server.call("/tokenize", {"prompt": "é"})) == {"prompt": "é"}


@pytest.mark.parametrize("stream", [False, True])
def test_a_full_queue_refuses_and_a_disconnect_frees_its_place(stream, serve, tiny):
    server = serve(tiny("kimi-linear"), "--slots=1", "--queue=1")

    def counts():
        return server.metric("num_requests_running"), server.metric("num_requests_waiting")

    connections = [server.send(COMPLETE, ENDLESS | {"stream": stream})]
    wait_until(lambda: counts() == (1, 0))
    connections.append(server.send(COMPLETE, ENDLESS | {"stream": stream}))
    wait_until(lambda: counts() == (1, 1))
    assert server.call(COMPLETE, ENDLESS, 429)["error"]["type"] == "rate_limit_error"
    connections.pop().close()
    wait_until(lambda: counts() == (1, 0))
    connections.pop().close()
    wait_until(lambda: counts() == (0, 0))


def leave_at_first_progress(server, request):
    connection = server.send(COMPLETE, request | {"stream": True, "return_progress": True})
    for line in connection.getresponse():
        seen = json.loads(line[6:] or "{}").get("prompt_progress")
        if seen and seen["processed"] > seen["cache"]:
            connection.sock.shutdown(socket.SHUT_RDWR)
            wait_until(lambda: server.metric("num_requests_running") == 0)
            return seen
    pytest.fail("none of the prompt was left to read")


def test_a_retry_resumes_a_prefill_that_kept_its_client_informed(serve, tiny):
    server = serve(tiny("kimi-k3.1-pro"), "--chunk=64")
    request = long_prompt(200_000)
    first = leave_at_first_progress(server, request)
    assert leave_at_first_progress(server, request)["cache"] >= first["processed"]


def test_a_disconnect_stops_a_prefill_that_is_not_streamed(serve, tiny):
    server = serve(tiny("kimi-k3.1-pro"), "--chunk=64")
    request = long_prompt(200_000)
    connection = server.send(COMPLETE, request)
    wait_until(lambda: server.metric("num_requests_running") == 1)
    connection.close()
    wait_until(lambda: server.metric("num_requests_running") == 0)
    assert leave_at_first_progress(server, request)["cache"] < len(request["prompt"])
    wait_until(lambda: "the client left" in server.log.read_text())


@pytest.mark.heavy
def test_kills_during_writes_and_a_shared_folder_never_give_a_wrong_answer(serve, tiny):
    model = tiny("kimi-k3.1-pro")
    cold = serve(model, "--cache-size=0")
    neighbour = serve(model, "--cache-size=8M")
    restored = 0
    for round in range(50):
        victim = serve(model, "--cache-size=8M")
        request = long_prompt(600, round)
        victim.send(COMPLETE, request).getresponse()
        time.sleep(round % 5 / 2000)
        victim.process.kill()
        victim.process.wait()
        survivor = neighbour if round % 2 else serve(model, "--cache-size=8M")
        reply = survivor.call(COMPLETE, request)
        assert reply["choices"] == cold.call(COMPLETE, request)["choices"]
        restored += reply["longskim"]["tokens_from_disk"]
        if survivor is not neighbour:
            survivor.stop()
    assert restored > 0


def test_a_full_or_unusable_disk_only_costs_the_cache(serve, tiny, tmp_path):
    def fill_disk():
        signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
        resource.setrlimit(resource.RLIMIT_FSIZE, (20_000, 20_000))

    model, request = tiny("kimi-k3.1-pro"), long_prompt(600)
    full = serve(model, preexec_fn=fill_disk)
    wanted = full.call(COMPLETE, request)["choices"]
    full.stop()
    assert "memory only" in full.log.read_text()
    assert not list(tmp_path.rglob("*.incomplete"))
    assert serve(model).call(COMPLETE, request)["choices"] == wanted

    (tmp_path / "other").mkdir()
    (tmp_path / "cache").rename(tmp_path / "other/cache")
    (tmp_path / "cache").write_text("a file")
    assert serve(model).call(COMPLETE, request)["choices"] == wanted


def test_sigterm_lets_a_request_end_and_stores_it_for_run(serve, tiny, longskim, tmp_path):
    model = tiny("kimi-linear")
    server = serve(model, "--slots=1", "--queue=1")
    # The request waits behind another until the signal is seen, so it can be short enough to end
    # within the grace period on any machine.
    ahead = server.send(COMPLETE, ENDLESS)
    wait_until(lambda: server.metric("num_requests_running") == 1)
    request = {"messages": user("x" * 300), "max_tokens": 2, "stream": True}
    response = server.send(CHAT, request).getresponse()
    wait_until(lambda: server.metric("num_requests_waiting") == 1)
    server.process.terminate()
    wait_until(lambda: server.send(COMPLETE, ENDLESS).getresponse().status == 503)
    ahead.close()
    assert response.read().endswith(b"data: [DONE]\n\n")
    assert server.process.wait(120) == 0
    assert "stopping once" in server.log.read_text()
    done = longskim("run", model, "x" * 300, "--max-tokens=1", "--cache-dir", tmp_path / "cache")
    tokens = done.stderr.split("prompt ")[-1].split()[0]
    assert f"({tokens} reused)" in done.stderr
