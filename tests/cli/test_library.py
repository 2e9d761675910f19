"""The Python module, and the installed C++ library and program."""

import importlib
import os
import re
import signal
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from conftest import NEEDLE_MODEL, ROOT

QUESTION = "The code for ORCA is 271828.\nThe sky is blue.\nWhat is the code for ORCA?"


@pytest.fixture(scope="module")
def module(build):
    if not (build / "python/longskim").exists():
        pytest.skip("the Python module was not built")
    sys.path.insert(0, str(build / "python"))
    return importlib.import_module("longskim")


@pytest.fixture
def model(module, tiny):
    return module.load(tiny("deepseek-v4-flash"), threads=1)


def test_chat_streams_what_the_command_answers(model, longskim, tiny):
    flags = ["--max-tokens=20", "--seed=1", "--effort=none"]
    expected = longskim("run", tiny("deepseek-v4-flash"), "Why?", *flags).stdout
    reply = model.chat("Why?", max_tokens=20, seed=1, effort="none")
    pieces = list(reply)
    assert len(pieces) > 1
    assert "".join(piece.content for piece in pieces).rstrip("\n") == expected.rstrip("\n")
    assert list(reply) == []
    cut = model.chat([{"role": "user", "content": "Why?"}], max_tokens=4, temperature=0)
    assert "".join(piece.reasoning for piece in cut) and cut.finish_reason == "length"


def test_generate_continues_with_the_likeliest_token_of_the_logits(module, model, logits, tiny):
    ids = model.tokenize("Once upon a time")
    found = model.logits(np.array(ids))
    assert found.dtype == np.float32
    assert np.array_equal(found, logits(tiny("deepseek-v4-flash"), ids, "fast"))

    needle = module.load(NEEDLE_MODEL)
    reply = needle.generate(QUESTION, temperature=0)
    answer = reply.text()
    assert "271828" in answer and reply.finish_reason == "stop"
    assert needle.logits(needle.tokenize(QUESTION))[-1].argmax() == needle.tokenize(answer)[0]


def test_threads_get_the_replies_that_they_would_alone(model):
    def ask(seed):
        return model.generate("Go" * seed, max_tokens=12, seed=seed).text()

    abandoned = model.generate("Never read to its end", seed=0)
    next(abandoned)
    with ThreadPoolExecutor(4) as pool:
        together = list(pool.map(ask, range(1, 13)))
    abandoned.close()
    assert list(abandoned) == [] and abandoned.finish_reason is None
    assert together == [ask(seed) for seed in range(1, 13)]


def test_a_reply_keeps_its_model(module):
    assert "271828" in module.load(NEEDLE_MODEL).chat(QUESTION, temperature=0).text()


@pytest.mark.parametrize("call", ["logits", "generate"])
def test_ctrl_c_stops_a_long_call_while_other_threads_run(model, call):
    text = "A long prompt. " * 13_000  # minutes of work
    ids = model.tokenize(text)
    signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job starts with none
    timer = threading.Timer(0.5, os.kill, [os.getpid(), signal.SIGINT])  # which needs the GIL
    timer.start()
    with pytest.raises(KeyboardInterrupt):
        model.logits(ids) if call == "logits" else model.generate(text).text()
    timer.join()
    assert model.logits([1, 2]).shape[0] == 2


def test_bad_input_is_named(module, model, tmp_path):
    for call, complaint in [
        (lambda: module.load(tmp_path), "config.json"),
        (lambda: module.load(NEEDLE_MODEL, precision="rough"), "precision: found 'rough'"),
        (lambda: module.load(NEEDLE_MODEL, threads=0), "threads: found 0"),
        (lambda: module.load(NEEDLE_MODEL, context=8).generate("x" * 9), "at most 8"),
        (lambda: model.chat([]), "messages: found none"),
        (lambda: model.chat([{"role": "boss", "content": ""}]), "boss"),
        (lambda: model.chat([{"role": "user", "content": "", "images": ""}]), "images"),
        (lambda: model.generate("x", temperature=float("nan")), "temperature: found nan"),
        (lambda: model.generate(""), "no tokens"),
        (lambda: model.logits([10**6]), "token id 1000000"),
    ]:
        with pytest.raises(ValueError, match=re.escape(complaint)):
            call()


def test_an_argument_of_the_wrong_type_is_named(module):
    model = module.load(NEEDLE_MODEL)
    for call, name in [
        (lambda: module.load(NEEDLE_MODEL, context="4K"), "context"),
        (lambda: module.plan(NEEDLE_MODEL, memory=2e9), "memory"),
        (lambda: model.chat({"role": "user", "content": "Hi"}), "message"),
        (lambda: model.chat([{"role": "user", "content": [{"text": "Hi"}]}]), "content"),
    ]:
        with pytest.raises(TypeError, match=f"^{name}: found"):
            call()


def test_plan_gives_the_commands_fields(module):
    whole, halved = (module.plan(NEEDLE_MODEL, context=size) for size in (1 << 20, 1 << 19))
    assert whole["peak_bytes"] - halved["peak_bytes"] >= whole["log_bytes_per_token"] << 19


def test_the_python_example_answers(module, build):
    command = [sys.executable, ROOT / "examples/ask.py", NEEDLE_MODEL, QUESTION]
    env = os.environ | {"PYTHONPATH": str(build / "python")}
    assert b"271828" in subprocess.check_output(command, env=env)


def test_the_installed_program_and_the_cpp_example_answer(build, tmp_path, tuned_kernels):
    def run(*command):
        return subprocess.check_output(command, cwd=tmp_path, input=b"").decode()

    run("cmake", "--install", build, "--prefix", tmp_path / "prefix")
    program = tmp_path / "prefix/bin/longskim"
    assert "271828" in run(program, "run", NEEDLE_MODEL, QUESTION)
    assert re.search(f"\nCPU: .*, {tuned_kernels[0]} kernels.*\nGPU", run(program, "--version"))
    run("cmake", ROOT / "examples/cpp", "-GNinja", f"-DCMAKE_PREFIX_PATH={tmp_path}/prefix")
    run("cmake", "--build", ".")
    assert "271828" in run(tmp_path / "ask", NEEDLE_MODEL, QUESTION)


def test_every_command_has_help_with_an_example(longskim):
    commands = re.findall(r"^  (\w+) ", longskim("--help").stdout.split("Subcommands")[1], re.M)
    assert "cache" in commands
    assert longskim("help").stdout == longskim("--help").stdout
    assert longskim("help", "run").stdout == longskim("run", "--help").stdout
    for command in commands:
        assert f"Example:\n  longskim {command} " in longskim(command, "--help").stdout
