"""The vendors' own clients, in streamed conversations with tools."""

import json
from itertools import islice

import anthropic
import openai
import pytest
from conftest import SMOLLM2, download
from serving import CALLS, COMPLETE, ENDLESS, FAMILIES, TOOLS, WEATHER, user, wait_until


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


def test_a_stream_that_waits_gets_events_that_its_client_counts(serve, tiny):
    server = serve(tiny("deepseek-v4-flash"), "--slots=1")
    ahead = server.send(COMPLETE, ENDLESS)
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
