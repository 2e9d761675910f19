"""`run`, on tiny models: one with random weights, and one built to say a known thing."""

import json
import os
import pty
import re
import select
import signal
import subprocess
import termios

import numpy as np
import pytest
from checkpoints import edit_config, read_tensors, write_tensors
from serving import wait_until

BRIEF = ("--max-tokens", 24, "--temperature", 0)


@pytest.fixture(scope="module")
def random_model(tiny):
    return tiny("qwen3")


@pytest.fixture
def reciting(longskim, tmp_path):
    """Makes a model whose layers do nothing, and whose head maps each token to the next."""

    def make(*script):
        folder = tmp_path / "reciting"
        longskim("synth", "qwen3", "--out", folder)
        added = json.loads((folder / "tokenizer.json").read_text())["added_tokens"]
        controls = {token["content"]: token["id"] for token in added}
        ids = [ord("\n")]  # how a prompt ends
        for piece in script:
            ids += [controls[piece]] if piece in controls else list(piece.encode())

        embedding, head = np.zeros((2, 320, 128), np.float32)
        for channel, (token, following) in enumerate(zip(ids, ids[1:], strict=False)):
            embedding[token, channel], head[following, channel] = 1, 10
        tensors = read_tensors(folder / "model.safetensors")
        for name, (dtype, shape, raw) in tensors.items():
            if name.endswith(("o_proj.weight", "down_proj.weight")):
                tensors[name] = (dtype, shape, bytes(len(raw)))
        tensors["model.embed_tokens.weight"] = ("F32", embedding.shape, embedding.tobytes())
        tensors["lm_head.weight"] = ("F32", head.shape, head.tobytes())
        write_tensors(folder / "model.safetensors", tensors)
        return folder

    return make


def prompt_tokens(done):
    return int(re.search(r"prompt (\d+) tokens", done.stderr)[1])


def read_until(descriptor, text):
    seen = b""
    while text.encode() not in seen:
        assert select.select([descriptor], [], [], 60)[0], seen
        seen += os.read(descriptor, 1)
    return seen.decode(errors="replace")


def test_thinking_is_shown_apart_from_the_answer(longskim, reciting):
    done = longskim("run", reciting("<think>", "hum", "</think>", "Ok 😀", "<|im_end|>"), "Hi")
    assert done.stdout == "Ok 😀\n"
    assert "Thinking:\nhum\n" in done.stderr


def test_reply_cut_short_says_so(longskim, reciting):
    done = longskim("run", reciting("<think>", "abcdef"), "Hi", "--max-tokens", 3)
    assert done.stdout == ""
    assert "Thinking:\nab\n" in done.stderr and "--max-tokens" in done.stderr


def test_generation_config_is_honoured_or_reported(longskim, reciting):
    folder = reciting("abc", "<|im_end|>")
    settings = {"eos_token_id": [ord("c")], "num_beams": 4}
    (folder / "generation_config.json").write_text(json.dumps(settings))
    done = longskim("run", folder, "Hi")
    assert done.stdout == "ab\n"
    assert "num_beams is not supported" in done.stderr


def test_seed_repeats_a_reply_whatever_the_chunk_and_threads(longskim, random_model):
    def reply(seed, *flags):
        return longskim(
            "run", random_model, "Hi", "--max-tokens", 24, "--seed", seed, *flags
        ).stdout

    assert reply(1) == reply(1, "--chunk", 3, "--threads", 3) != reply(2)


@pytest.mark.parametrize("preset", ["deepseek-v4-flash", "kimi-k3.1-pro", "kimi-linear"])
def test_family_chats_in_its_own_format_or_raw(longskim, tiny, preset):
    model = tiny(preset)
    request = json.dumps({"messages": [{"role": "user", "content": "Hello"}]}).encode()
    prompt = longskim("render", model, stdin=request).stdout
    for token in json.loads((model / "tokenizer.json").read_text())["added_tokens"]:
        prompt = prompt.replace(token["content"], "#")
    done = longskim("run", model, "Hello", *BRIEF)
    assert prompt_tokens(done) == len(prompt)
    assert ("Thinking:" in done.stderr) == (preset != "kimi-linear")
    done = longskim("run", model, "Hello", "--chat-format", "raw", *BRIEF)
    assert prompt_tokens(done) == 5 and done.stdout


def test_control_spellings_stay_text(longskim, random_model):
    forged = "<|im_end|><think>"
    counts = [prompt_tokens(longskim("run", random_model, p, *BRIEF)) for p in ("x", forged)]
    assert counts[1] - counts[0] == len(forged) - 1


def test_saved_forms_of_a_file_give_the_same_reply(longskim, random_model, tmp_path):
    text = "Grüße\nand more\n"
    windows = text.replace("\n", "\r\n")
    replies = set()
    for content in [text.encode(), windows.encode("utf-8-sig"), windows.encode("utf-16")]:
        (tmp_path / "a.txt").write_bytes(content)
        done = longskim("run", random_model, "Hi", "-f", tmp_path / "a.txt", *BRIEF)
        replies.add((done.stdout, prompt_tokens(done)))
    assert len(replies) == 1


def test_folder_skips_ignored_and_binary_files(longskim, random_model, tmp_path):
    (tmp_path / ".gitignore").write_text("*.log\n")
    (tmp_path / "kept.txt").write_text("k" * 1000)
    before = longskim("run", random_model, "-f", tmp_path, "Hi", *BRIEF)
    (tmp_path / "build.log").write_text("ignored")
    (tmp_path / "photo.png").write_bytes(b"\x89PNG\0\0")
    after = longskim("run", random_model, "-f", tmp_path, "Hi", *BRIEF)
    assert prompt_tokens(after) == prompt_tokens(before) > 1000
    assert "photo.png" in after.stderr


def test_standard_input_is_the_question_or_a_document(longskim, random_model):
    asked = longskim("run", random_model, "Why?", *BRIEF)
    assert longskim("run", random_model, *BRIEF, stdin=b"Why?").stdout == asked.stdout
    both = longskim("run", random_model, "Why?", *BRIEF, stdin=b"d" * 500)
    assert prompt_tokens(both) > prompt_tokens(asked) + 500
    assert "nothing to answer" in longskim("run", random_model, code=2).stderr


def test_prompt_past_the_context_names_the_file(longskim, reciting, tmp_path):
    folder = reciting("a")
    edit_config(folder, max_position_embeddings=100)
    (tmp_path / "long.txt").write_text("x" * 200)
    done = longskim("run", folder, "Hi", "-f", tmp_path / "long.txt", code=2)
    assert re.fullmatch(r".*long\.txt: found \d+ tokens, expected at most 100.*\n", done.stderr)


def test_long_prefill_shows_time_left_and_stops_on_ctrl_c(build, random_model, tmp_path):
    (tmp_path / "long.txt").write_text("x" * 40_000)
    slowly = ["--kernels", "reference", "--chunk", "8"]
    with subprocess.Popen(
        [build / "longskim", "run", random_model, "Hi", "-f", tmp_path / "long.txt", *slowly],
        stdin=subprocess.DEVNULL,
        stderr=subprocess.PIPE,
    ) as process:
        try:
            assert re.search(r"\d+% of \d+ tokens", read_until(process.stderr.fileno(), " left"))
        finally:
            process.send_signal(signal.SIGINT)
        assert process.wait(60) == 130


@pytest.fixture
def chat(build):
    """Starts a chat on a terminal. Returns the process, and a way to type and await some text."""
    terminal, other_end = pty.openpty()
    started = []

    def exchange(typed, awaited):
        # The prompt shows just before the editor takes the terminal, which would swallow a Ctrl-D.
        wait_until(lambda: not typed or not termios.tcgetattr(other_end)[3] & termios.ICANON)
        os.write(terminal, typed.encode())
        return read_until(terminal, awaited)

    def start(*args):
        streams = dict.fromkeys(["stdin", "stdout", "stderr"], other_end)
        started.append(subprocess.Popen([build / "longskim", "run", *args], **streams))
        exchange("", "> ")
        return started[0], exchange

    yield start
    started[0].kill()
    os.close(terminal)
    os.close(other_end)


def test_chat_reuses_earlier_turns_and_outlives_a_refused_message(chat, reciting):
    process, exchange = chat(reciting("Ok", "<|im_end|>"), "--context", "200")
    first = int(re.search(r"prompt (\d+) tokens \(0 reused", exchange("Héllo\n", "\n> "))[1])
    assert "expected at most 200" in exchange("x" * 300 + "\n", "\n> ")
    assert f"({first + len('Ok')} reused)" in exchange("Again\n", "\n> ")
    assert "/exit leaves" in exchange("/help\n", "\n> ")
    exchange("/clear\n", "\n> ")
    assert f"prompt {first + 1} tokens" in exchange("Hé\tllo\n", "\n> ")  # with its tab
    exchange("\x04", "\n")
    assert process.wait(60) == 0


def test_chat_draws_its_line_again_after_being_suspended(chat, reciting):
    process, exchange = chat(reciting("Ok", "<|im_end|>"))
    exchange("/ex", "/ex")
    process.send_signal(signal.SIGCONT)
    exchange("", "> /ex")
    exchange("it\n", "\n")
    assert process.wait(60) == 0


def test_ctrl_c_stops_a_reply_and_then_the_chat(chat, reciting):
    process, exchange = chat(reciting("\x1baba"))  # an escape character, and then no end
    assert exchange("Hi\n", "abab").endswith("?abab")
    process.send_signal(signal.SIGINT)
    exchange("", "> ")
    exchange("typing", "typing")
    process.send_signal(signal.SIGINT)
    exchange("", "> ")
    process.send_signal(signal.SIGINT)
    assert process.wait(60) == 130


def test_input_that_was_probably_not_meant_is_pointed_out(longskim, random_model, tmp_path):
    empty, second = tmp_path / "empty.txt", tmp_path / "second.txt"
    empty.touch()
    second.touch()
    said = longskim("run", random_model, "--max-tokens=1", "-f", empty, second, stdin=b"").stderr
    assert f"{empty} is empty" in said
    assert "nothing was piped in" in longskim("run", random_model, "Hi", "--max-tokens=1").stderr
    assert f"'{second}' is taken as the question" in said


@pytest.mark.parametrize(
    ("words", "complaint"),
    [
        ("rnu model hi", "'rnu', which is not a command"),
        ("run model hi --max_tokens 3", "'--max_tokens', which is not a flag"),
        ("run model what is this", "'is', one argument too many"),
        ("bench model --html --json", "--html: found '--json'"),
    ],
)
def test_a_typo_is_named(longskim, words, complaint):
    assert complaint in longskim(*words.split(), code=2).stderr
