"""A server on loopback, as a user would start it."""

import http.client
import json
import re
import subprocess
import time
from pathlib import Path

from tokenizers import Tokenizer

WEATHER = {
    "name": "weather",
    "description": "The forecast",
    "parameters": {
        "type": "object",
        "properties": {"city": {"type": "string"}, "days": {"type": "integer"}},
        "required": ["city"],
    },
}
TOOLS = [{"type": "function", "function": WEATHER}]
CALLS = [{"city": 'Zürich "HB"', "days": 2}, {"city": "東京"}]
CHAT = "/v1/chat/completions"
COMPLETE = "/v1/completions"
ENDLESS = {"prompt": [1], "max_tokens": 1 << 19, "ignore_eos": True}

# A preset for each chat format, and the format's name.
FAMILIES = {
    "deepseek-v3.2": "deepseek-v3.2",
    "deepseek-v4-flash": "deepseek-v4",
    "deepseek-v4.1-flash": "deepseek-v4.1",
    "glm-5.2": "glm-5.2",
    "kimi-k2.6": "kimi-k2.6",
    "kimi-k3.1-pro": "kimi-k3",
    "kimi-linear": "kimi-linear",
    "llama": "smollm2",
    "qwen3": "qwen3",
}


def as_json(value):
    return json.dumps(value, ensure_ascii=False)


def user(text):
    return [{"role": "user", "content": text}]


def wait_until(condition, seconds=120):
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline
        time.sleep(0.01)
    return value


class Server:
    def __init__(self, command, log: Path, **options):
        self.log = log
        with log.open("w") as file:
            self.process = subprocess.Popen(list(map(str, command)), stderr=file, **options)

        def port():
            assert self.process.poll() is None, log.read_text()
            return re.search(r"serving .* at http://\S+:(\d+)", log.read_text())

        self.port = int(wait_until(port)[1])
        self.url = f"http://127.0.0.1:{self.port}"

    def stop(self):
        if self.process.poll() is None:
            self.process.terminate()
            assert self.process.wait(120) == 0, self.log.read_text()

    def send(self, path, body=None, headers=None):
        connection = http.client.HTTPConnection("127.0.0.1", self.port, timeout=300)
        data = json.dumps(body) if isinstance(body, dict) else body
        connection.request("GET" if body is None else "POST", path, data, headers or {})
        return connection

    def call(self, path, body=None, status=200, headers=None):
        response = self.send(path, body, headers).getresponse()
        text = response.read().decode()
        assert response.status == status, text
        return json.loads(text) if "json" in response.getheader("Content-Type") else text

    def streamed_choices(self, path, body):
        """The first choice of each event, from one of OpenAI's two completion routes."""
        *events, done = self.call(path, body | {"stream": True}).strip().split("\n\n")
        assert done == "data: [DONE]"
        return [json.loads(event.removeprefix("data: "))["choices"][0] for event in events]

    def metric(self, name):
        return float(re.search(rf"^\w+:{name}\{{.*\}} (\S+)", self.call("/metrics"), re.M)[1])


class Scripted(Server):
    """Its model says what it is told to."""

    def __init__(self, build, model, chat_format, folder):
        self.script = folder / "script"
        self.render = [build / "longskim", "render", model, "--chat-format", chat_format]
        self.tokenizer = Tokenizer.from_file(str(model / "tokenizer.json"))
        program = build / "scripted_server"
        super().__init__([program, model, chat_format, folder, self.script], folder / "log")

    def say(self, text):
        self.script.write_text(" ".join(map(str, self.tokenizer.encode(text).ids)))

    def say_turn(self, reasoning, content="", calls=(), first_call=0):
        """Has it write an assistant's turn as its format does, and what follows."""
        ids = [f"functions.weather:{first_call + i}" for i in range(len(calls))]
        turn = {"role": "assistant", "reasoning_content": reasoning, "content": content}
        turn["tool_calls"] = [
            {"id": id, "function": {"name": "weather", "arguments": as_json(arguments)}}
            for id, arguments in zip(ids, calls, strict=True)
        ]
        results = [{"role": "tool", "tool_call_id": id, "content": "."} for id in ids]

        def prompt(messages):
            request = {"messages": messages, "tools": TOOLS, "thinking": {"keep": "all"}}
            return subprocess.check_output(self.render, input=json.dumps(request), text=True)

        written = prompt([*user("?"), turn, *results])[len(prompt(user("?"))) :]
        self.say(written.replace("<|assistant|>", "<|user|>"))  # GLM stops by naming the next role
