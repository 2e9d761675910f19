"""The vendors' own clients, in streamed conversations with tools."""

import json
from itertools import islice

import anthropic
import openai
import pytest
from conftest import SMOLLM2, download
from serving import CHAT, TOOLS, WEATHER, user, wait_until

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
CALLS = [{"city": 'Zürich "HB"', "days": 2}, {"city": "東京"}]


class ChatClient:
    """Each client's turn() gives reasoning, text, arguments, cached tokens and all tokens."""

    def __init__(self, url, question):
        self.sdk = openai.OpenAI(base_url=url + "/v1", api_key="none", max_retries=0)
        self.history = user(question)

    def turn(self, **more):
        with self.sdk.chat.completions.stream(
            model="any", messages=self.history, tools=TOOLS, **more
        ) as stream:
            reply = stream.get_final_completion()
        message, usage = reply.choices[0].message, reply.usage
        calls = message.tool_calls or []
        assert reply.choices[0].finish_reason == ("tool_calls" if calls else "stop")
        self.history.append(message.model_dump(exclude_none=True))
        self.history += [{"role": "tool", "tool_call_id": c.id, "content": "Sun"} for c in calls]
        arguments = [json.loads(call.function.arguments) for call in calls]
        cached = usage.prompt_tokens_details.cached_tokens
        reasoning = getattr(message, "reasoning_content", "")
        return reasoning, message.content or "", arguments, cached, usage.total_tokens


class MessagesClient:
    def __init__(self, url, question):
        self.sdk = anthropic.Anthropic(base_url=url, api_key="none", max_retries=0)
        self.history = user(question)

    def turn(self, **more):
        tools = [
            {
                "name": "weather",
                "description": WEATHER["description"],
                "input_schema": WEATHER["parameters"],
            }
        ]
        request = {"model": "any", "messages": self.history, "tools": tools}
        with self.sdk.messages.stream(max_tokens=32000, **request, **more) as stream:
            reply = stream.get_final_message()
        cached = reply.usage.cache_read_input_tokens
        prompt = cached + reply.usage.input_tokens
        assert self.sdk.messages.count_tokens(**request).input_tokens == prompt
        calls = [block for block in reply.content if block.type == "tool_use"]
        assert reply.stop_reason == ("tool_use" if calls else "end_turn")
        results = [{"type": "tool_result", "tool_use_id": c.id, "content": "Sun"} for c in calls]
        self.history += [{"role": "assistant", "content": reply.content}, *user(results)]
        reasoning = "".join(block.thinking for block in reply.content if block.type == "thinking")
        text = "".join(block.text for block in reply.content if block.type == "text")
        return reasoning, text, [c.input for c in calls], cached, prompt + reply.usage.output_tokens


class ResponsesClient:
    def __init__(self, url, question):
        self.sdk = openai.OpenAI(base_url=url + "/v1", api_key="none", max_retries=0)
        self.history = user(question)

    def turn(self):
        tools = [{"type": "function", **WEATHER}, {"type": "web_search"}]
        with self.sdk.responses.stream(model="any", input=self.history, tools=tools) as stream:
            reply = stream.get_final_response()
        calls = [item for item in reply.output if item.type == "function_call"]
        self.history += [item.model_dump(exclude_none=True) for item in reply.output]
        self.history += [
            {"type": "function_call_output", "call_id": c.call_id, "output": "Sun"} for c in calls
        ]
        reasoning = "".join(i.content[0].text for i in reply.output if i.type == "reasoning")
        arguments = [json.loads(call.arguments) for call in calls]
        cached = reply.usage.input_tokens_details.cached_tokens
        return reasoning, reply.output_text, arguments, cached, reply.usage.total_tokens


@pytest.mark.parametrize("preset", FAMILIES)
def test_every_turn_of_a_tool_conversation_prefills_only_its_new_tokens(preset, scripted):
    server = scripted(preset, FAMILIES[preset])
    clients = [
        kind(server.url, "Weather?") for kind in (ChatClient, MessagesClient, ResponsesClient)
    ]
    before = 0
    for turn in range(10):
        if turn == 5:
            server.stop()
            server = scripted(preset, FAMILIES[preset])
            for client in clients:
                client.sdk = type(client)(server.url, "").sdk
        thought = "" if preset in ("kimi-linear", "llama") else f"Step {turn} é"
        calls = CALLS if turn == 0 else CALLS[1:] if turn < 9 else []
        text = "" if calls else "Sunny."
        server.say_turn(thought, text, calls, first_call=turn + (turn > 0))
        replies = [client.turn() for client in clients]
        assert [reply[:3] for reply in replies] == [(thought, text, calls)] * 3
        assert replies[0][3] == before
        before = replies[0][4]
        assert {reply[4] for reply in replies} == {before}, "each dialect gives the same prompt"


@pytest.mark.parametrize("preset", ["deepseek-v4-flash", "glm-5.2", "kimi-k3.1-pro", "kimi-linear"])
def test_a_reply_that_is_not_valid_text_is_reused_when_it_comes_back(preset, serve, tiny):
    server = serve(tiny(preset))
    history, before = [], 1
    for turn in range(4):
        history += user(f"Turn {turn}")
        request = {"messages": history, "thinking": {"keep": "all"}, "max_tokens": 20, "seed": turn}
        reply = server.call(CHAT, request | {"logit_bias": dict.fromkeys(range(256, 320), -100)})
        assert reply["usage"]["prompt_cache_hit_tokens"] == before - 1
        before = reply["usage"]["total_tokens"]
        history.append(reply["choices"][0]["message"])
    assert "\\ufffd" in json.dumps(history)


@pytest.mark.parametrize("preset", ["deepseek-v4.1-flash", "kimi-k3.1-pro"])
def test_earlier_reasoning_reaches_the_prompt_in_every_dialect(preset, serve, tiny):
    server = serve(tiny(preset))

    def prompt_tokens(thought):
        call = {"name": "weather", "arguments": "{}"}
        turn = {"reasoning_content": thought, "tool_calls": [{"id": "a", "function": call}]}
        messages = [*user("?"), {"role": "assistant", **turn}]
        messages.append({"role": "tool", "tool_call_id": "a", "content": "Sun"})
        chat = server.call(CHAT, {"messages": messages, "tools": TOOLS, "max_tokens": 1})

        use = {"type": "tool_use", "id": "a", "name": "weather", "input": {}}
        blocks = [{"type": "thinking", "thinking": thought}, use]
        messages = [*user("?"), {"role": "assistant", "content": blocks}]
        messages += user([{"type": "tool_result", "tool_use_id": "a", "content": "Sun"}])
        tools = [{"name": "weather", "input_schema": WEATHER["parameters"]}]
        counted = server.call("/v1/messages/count_tokens", {"messages": messages, "tools": tools})

        items = [
            *user("?"),
            {"type": "reasoning", "content": [{"type": "reasoning_text", "text": thought}]},
            {"type": "function_call", "call_id": "a", **call},
            {"type": "function_call_output", "call_id": "a", "output": "Sun"},
        ]
        request = {"input": items, "tools": [{"type": "function", **WEATHER}]}
        response = server.call("/v1/responses", request | {"max_output_tokens": 1})
        return [
            chat["usage"]["prompt_tokens"],
            counted["input_tokens"],
            response["usage"]["input_tokens"],
        ]

    # A tiny model has a token for each byte.
    assert prompt_tokens("Hm, maybe") == [count + 7 for count in prompt_tokens("Hm")]


def test_reasoning_that_is_not_sent_back_is_reported_and_costs_only_its_own_turn(scripted):
    server = scripted("deepseek-v4-flash", "deepseek-v4")
    server.say_turn("Hm", calls=CALLS[1:])
    first = server.call(CHAT, {"messages": user("?"), "tools": TOOLS})
    calls = first["choices"][0]["message"]["tool_calls"]
    history = [*user("?"), {"role": "assistant", "tool_calls": calls}]
    history.append({"role": "tool", "tool_call_id": calls[0]["id"], "content": "Sun"})
    second = server.call(CHAT, {"messages": history, "tools": TOOLS})
    assert second["usage"]["prompt_cache_hit_tokens"] == first["usage"]["prompt_tokens"]
    assert "without its reasoning" in second["warnings"][0]


def test_a_billing_line_that_changes_does_not_spoil_the_cache(serve, tiny):
    server = serve(tiny("kimi-linear"))

    def usage(billing):
        lines = [f"x-anthropic-billing-header: {billing}", "Be brief."]
        system = [{"type": "text", "text": line} for line in lines]
        request = {"system": system, "messages": user("?"), "max_tokens": 1}
        return server.call("/v1/messages", request)["usage"]

    first = usage(1)
    assert usage(22)["cache_read_input_tokens"] == first["input_tokens"] > 0


def test_reasoning_that_is_cut_off_is_not_the_answer_streamed_or_not(serve, tiny):
    server = serve(tiny("kimi-k3.1-pro"))
    request = {"messages": user("?"), "max_tokens": 5, "logit_bias": {ord("a"): 100}}
    whole = server.call(CHAT, request)["choices"][0]
    *events, _ = server.call(CHAT, request | {"stream": True}).strip().split("\n\n")
    pieces = [json.loads(event.removeprefix("data: "))["choices"][0] for event in events]
    for parts in [whole["message"]], [piece["delta"] for piece in pieces]:
        assert "".join(part.get("reasoning_content") or "" for part in parts) == "aaaaa"
        assert not any(part.get("content") for part in parts)
    assert whole["finish_reason"] == pieces[-1]["finish_reason"] == "length"


def test_a_broken_call_is_reported_and_is_no_empty_success(scripted):
    server = scripted("qwen3", "qwen3")
    server.say("<tool_call>weather()</tool_call><|im_end|>")
    reply = server.call(CHAT, {"messages": user("?"), "tools": TOOLS})
    assert reply["choices"][0]["finish_reason"] == "length"
    assert "not a JSON object" in reply["warnings"][0]


def test_what_claude_code_sends(scripted):
    server = scripted("kimi-k3.1-pro", "kimi-k3")
    server.say_turn("Hm", "Yes")

    def request(billing):
        system = [f"x-anthropic-billing-header: {billing}", "Be brief."]
        use = {"type": "tool_use", "id": "a", "name": "search", "input": {}}
        found = [{"type": "tool_reference", "tool_name": "later"}]
        return {
            "max_tokens": 32000,
            "system": [{"type": "text", "text": text} for text in system],
            "thinking": {"type": "adaptive", "display": "omitted"},
            "tools": [
                {"name": name, "input_schema": {"pattern": "a"}, "defer_loading": name != "search"}
                for name in ("search", "later", "never")
            ],
            "messages": [
                *user([{"type": "image", "source": {}}]),
                {"role": "system", "content": "Aside"},
                {"role": "assistant", "content": [{"type": "thinking", "thinking": "T"}, use]},
                *user([{"type": "tool_result", "tool_use_id": "a", "content": found}]),
            ],
        }

    assert "images are not read" in server.call("/v1/messages?beta=true", request(1))["warnings"][0]
    assert server.call("/v1/messages?beta=true", request(22))["usage"]["input_tokens"] == 0


def test_cuts_stops_and_single_calls(scripted):
    server = scripted("qwen3", "qwen3")

    def choice(**more):
        return server.call(CHAT, {"messages": user("?"), "tools": TOOLS, **more})["choices"][0]

    server.say_turn("ab END", "one ENone END two")
    stopped = choice(stop=["END"], logprobs=True, top_logprobs=2)
    assert stopped["message"]["reasoning_content"] == "ab END"
    assert (stopped["message"]["content"], stopped["finish_reason"]) == ("one ENone ", "stop")
    assert len(stopped["logprobs"]["content"][-1]["top_logprobs"]) == 2
    cut = choice(max_tokens=4)
    assert (cut["message"]["content"], cut["finish_reason"]) == ("", "length")
    server.say_turn("a", calls=CALLS)
    assert choice(max_tokens=30)["finish_reason"] == "length"
    assert len(choice(parallel_tool_calls=False)["message"]["tool_calls"]) == 1


def test_a_stream_that_waits_gets_events_that_its_client_counts(serve, tiny):
    server = serve(tiny("deepseek-v4-flash"), "--slots=1")
    endless = {"prompt": [1], "max_tokens": 1 << 19, "ignore_eos": True}
    ahead = server.send("/v1/completions", endless)
    wait_until(lambda: server.metric("num_requests_running") == 1)
    sdk, other = ChatClient(server.url, "").sdk, MessagesClient(server.url, "").sdk
    request = {"model": "any", "messages": user("?"), "max_tokens": 1}
    with (
        sdk.chat.completions.create(**request, stream=True) as chunks,
        sdk.responses.stream(model="any", input="?", max_output_tokens=1) as responses,
        other.messages.stream(**request) as messages,
    ):
        assert [c.choices[0].delta.role for c in islice(chunks, 2)] == ["assistant", None]
        assert [event.type for event in islice(responses, 3)][1:] == ["response.in_progress"] * 2
        assert [*islice(messages, 3)][2].delta.thinking == ""
        assert server.metric("num_requests_waiting") == 3
        ahead.close()
        assert messages.get_final_message().usage.output_tokens == 1
        assert [*responses][-1].response.usage.output_tokens == 1
        assert [*chunks][-1].choices[0].finish_reason == "length"


@pytest.mark.heavy
def test_a_trained_models_reply_keeps_its_ids_when_it_comes_back(serve):
    model = download(SMOLLM2, weights=True)
    server = serve(model)
    sdk = ChatClient(server.url, "").sdk
    question = user("Name a fruit.")

    def answered(reply):
        return [*question, {"role": "assistant", "content": reply}, *user("More")]

    def count(messages):
        return server.call("/tokenize", {"messages": messages})["count"]

    # Most replies this hot have tokens that the tokenizer would not choose. Which ones do depends
    # on the CPU's rounding.
    for seed in range(20):
        first = sdk.chat.completions.create(
            model="any", messages=question, temperature=5, seed=seed, max_tokens=40
        )
        history = answered(first.choices[0].message.content)
        as_generated = count(answered("")) + first.usage.completion_tokens
        if first.choices[0].finish_reason == "length" and count(history) != as_generated:
            break
    else:
        pytest.fail("every reply has as many tokens as the tokenizer gives it")
    server.stop()
    with MessagesClient(serve(model).url, "").sdk.messages.stream(
        model="any", messages=history, max_tokens=4
    ) as stream:
        usage = stream.get_final_message().usage
    assert usage.cache_read_input_tokens == first.usage.total_tokens - 1
    assert usage.cache_read_input_tokens + usage.input_tokens == as_generated


@pytest.mark.heavy
@pytest.mark.parametrize("model", [SMOLLM2, "Qwen/Qwen3-0.6B"])
def test_a_trained_model_calls_a_tool_and_uses_its_result(model, serve):
    server = serve(download(model, weights=True))
    settings = {"extra_body": {"thinking_token_budget": 64, "temperature": 0}}
    for kind, must_call, must_answer in (
        (ChatClient, "required", "none"),
        (MessagesClient, {"type": "any"}, {"type": "none"}),
    ):
        client = kind(server.url, "What is the weather in Paris?")
        *_, calls, _, tokens = client.turn(tool_choice=must_call, **settings)
        assert "Paris" in calls[0]["city"]
        _, answer, calls, cached, _ = client.turn(tool_choice=must_answer, **settings)
        assert answer and not calls
        assert cached >= tokens - 1
