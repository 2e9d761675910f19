"""Random weights say anything, so whatever holds of their replies is enforced."""

import json

import jsonschema
import pytest
from serving import CALLS, CHAT, FAMILIES, TOOLS, user

SHORT = {"type": "string", "minLength": 1, "maxLength": 4}
SCHEMA = {
    "type": "object",
    "properties": {
        "name": SHORT,
        "kind": {"enum": ["a", "b c", 3, None]},
        "size": {"type": ["integer", "null"]},
        "stars": {"type": "integer", "minimum": -1.5, "exclusiveMaximum": 12},
        "tags": {"type": "array", "items": {"$ref": "#/$defs/tag"}, "minItems": 1, "maxItems": 3},
    },
    "required": ["name", "stars", "tags"],
    "additionalProperties": False,
    "$defs": {"tag": {"anyOf": [SHORT, {"type": "number"}, {"const": {"x": [True]}}]}},
}


def schema_format(schema, strict=True):
    return {"type": "json_schema", "json_schema": {"name": "n", "schema": schema, "strict": strict}}


@pytest.mark.parametrize("preset", FAMILIES)
def test_answers_and_calls_satisfy_their_schema(preset, scripted):
    server = scripted(preset, FAMILIES[preset])
    tools = [*TOOLS, {"type": "function", "function": {"name": "f", "parameters": SCHEMA}}]
    named = {"type": "function", "function": {"name": "f"}}
    for seed in range(4):
        request = {"messages": user("?"), "seed": seed, "max_tokens": 3000}
        request |= {"thinking_token_budget": 5} if seed else {"reasoning_effort": "none"}
        reply = server.call(CHAT, request | {"response_format": schema_format(SCHEMA)})
        message = reply["choices"][0]["message"]
        jsonschema.validate(json.loads(message["content"]), SCHEMA)
        assert seed == 0 or len(message.get("reasoning_content", "")) <= 5

        choice = server.call(CHAT, request | {"tools": tools, "tool_choice": named})["choices"][0]
        assert choice["finish_reason"] == "tool_calls"
        (call,) = choice["message"]["tool_calls"]
        assert call["function"]["name"] == "f"
        jsonschema.validate(json.loads(call["function"]["arguments"]), SCHEMA)

    # What the format itself writes is allowed, and a call is not once it is forbidden.
    server.say_turn("Hm", calls=CALLS[:1])
    request = {"messages": user("?"), "tools": TOOLS}
    server.call(CHAT, request | {"tool_choice": "required"})
    request["tool_choice"] = "none"
    if preset == "llama":  # whose calls are ordinary text
        assert server.call(CHAT, request)["choices"][0]["finish_reason"] == "stop"
    else:
        server.call(CHAT, request, status=500)


def test_what_cannot_be_enforced_is_named(serve, tiny):
    server = serve(tiny("qwen3"))

    def ask(schema, strict, status):
        request = {"messages": user("?"), "max_tokens": 1}
        return server.call(
            CHAT, request | {"response_format": schema_format(schema, strict)}, status
        )

    loose = {"properties": {"a": {"type": "string", "pattern": "x+"}}}
    assert "pattern" in ask(loose, True, 400)["error"]["message"]
    assert "pattern" in ask(loose, False, 200)["warnings"][0]
    assert "maximum" in ask({"type": "number", "maximum": 1}, True, 400)["error"]["message"]
    ask({"type": "integer", "minimum": -1e300, "maximum": 2**64}, True, 200)
    ask({"type": "integer", "minimum": 0, "exclusiveMinimum": True}, False, 200)
    no_integer = {"type": "integer", "exclusiveMinimum": 1, "maximum": 1.5}
    assert "no integer" in ask(no_integer, True, 400)["error"]["message"]
    for broken in ({"$ref": "#"}, {"$ref": "#/no"}, {"type": "text"}, {"enum": []}, {"items": 3}):
        assert ask(broken, False, 400)["error"]["param"] == "response_format"
