"""What the server makes of a chat's history and of its reply, asked with no SDK."""

import json

import pytest
from serving import CALLS, CHAT, TOOLS, WEATHER, user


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
    pieces = server.streamed_choices(CHAT, request)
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
