"""`render`: how a request is read, and how each format writes it."""

import json

import pytest
from conftest import OUTSIDE_DATA
from downloading import NAME

QUESTION = {"role": "user", "content": "Q"}
TOOL = {"type": "function", "function": {"name": "f"}}
VENDORS_CASES = sorted(path.parent.name for path in OUTSIDE_DATA.glob("models/*/encoding.jsonl"))


def reply(*arguments, **fields):
    """An assistant message that calls `f` with each of `arguments`, under the ids c0, c1..."""
    calls = [
        {"id": f"c{i}", "type": "function", "function": {"name": "f", "arguments": text}}
        for i, text in enumerate(arguments)
    ]
    return {"role": "assistant", "content": "A", "tool_calls": calls} | fields


def result(call, **fields):
    return {"role": "tool", "tool_call_id": call, "content": f"of {call}"} | fields


@pytest.fixture
def render(longskim, tmp_path):
    """Renders for a folder that holds only a config. `model` is its type, or all of it."""

    def run(model, *messages, code=0, flags=(), stdin=None, **fields):
        config = {"model_type": model} if isinstance(model, str) else model
        (tmp_path / "config.json").write_text(json.dumps(config))
        request = json.dumps({"messages": messages or [QUESTION]} | fields).encode()
        stdin = request if stdin is None else stdin
        return longskim("render", tmp_path, *flags, stdin=stdin, code=code)

    return run


@pytest.mark.parametrize("model", VENDORS_CASES)
def test_prompts_equal_the_vendors(longskim, model):
    folder = OUTSIDE_DATA / "models" / model
    for line in (folder / "encoding.jsonl").read_bytes().splitlines():
        case = json.loads(line)
        done = longskim("render", folder, stdin=json.dumps(case["request"]).encode())
        assert done.stdout == case["prompt"], case["name"]


DSML_CALL = (
    '<｜DSML｜{0}>\n<｜DSML｜{1}invoke name="f">\n'
    '<｜DSML｜{1}parameter name="n" string="false">100.0</｜DSML｜{1}parameter>\n'
    "</｜DSML｜{1}invoke>\n</｜DSML｜{0}><｜end▁of▁sentence｜>"
)
K2_CALL = (
    '<|tool_calls_section_begin|><|tool_call_begin|>c0<|tool_call_argument_begin|>{"n":1e2}'
    "<|tool_call_end|><|tool_calls_section_end|><|im_end|>"
    "<|im_system|>tool<|im_middle|>## Return of c0\nof c0<|im_end|>"
    "<|im_assistant|>assistant<|im_middle|>"
)
TOOL_TURNS = {
    "deepseek_v32": f"<think>R</think>A\n\n{DSML_CALL.format('function_calls', '')}\n\n"
    "<function_results>\n<result>of c0</result>\n</function_results>\n\n<think>",
    "deepseek_v4": f"<think>R</think>A\n\n{DSML_CALL.format('tool_calls', '')}"
    "<｜User｜><tool_result>of c0</tool_result><｜Assistant｜><think>",
    "deepseek_v41": f"<think>R</think>A\n\n{DSML_CALL.format(' calls', ' ')}"
    "<｜User｜><tool_result>of c0</tool_result><｜Assistant｜><think>",
    "glm_moe_dsa": "<think>R</think>A<tool_call>f<arg_key>n</arg_key><arg_value>100.0</arg_value>"
    "</tool_call><|observation|><tool_response>of c0</tool_response><|assistant|><think>",
    "kimi_k25": f"<think>R</think>A{K2_CALL}<think>",
    "kimi_linear": f"assistant<|im_middle|>A{K2_CALL}",
    "kimi_k3": '<|open|>argument key="n" type="number"<|sep|>1e2<|close|>argument<|sep|>'
    "<|close|>call<|sep|><|close|>tools<|sep|><|close|>message<|sep|><|end_of_msg|>"
    '<|open|>message role="tool" tool="f" index="1"<|sep|>of c0<|close|>message<|sep|>'
    '<|end_of_msg|><|open|>message role="assistant"<|sep|><|open|>think<|sep|>',
    "bailing_hybrid": "<think>R</think>A\n<tool_call>f\n<arg_key>n</arg_key>\n"
    "<arg_value>100.0</arg_value>\n</tool_call><|role_end|><role>OBSERVATION</role>\n"
    "<tool_response>\nof c0\n</tool_response><|role_end|><role>ASSISTANT</role>\n<think>",
    "qwen3": '<think>\nR\n</think>\n\nA\n<tool_call>\n{"name": "f", "arguments": {"n":1e2}}\n'
    "</tool_call><|im_end|>\n<|im_start|>user\n<tool_response>\nof c0\n</tool_response><|im_end|>\n"
    "<|im_start|>assistant\n",
}


@pytest.mark.parametrize("model", TOOL_TURNS)
def test_tool_turn(render, model):
    done = render(model, QUESTION, reply('{"n":1e2}', reasoning="R"), result("c0"), tools=[TOOL])
    assert done.stdout.endswith(TOOL_TURNS[model]) and done.stderr == ""


@pytest.mark.parametrize("model", TOOL_TURNS)
def test_partial_reply_ends_the_prompt(render, model):
    partial = render(model, QUESTION, reply(partial=True)).stdout
    assert partial.startswith(render(model).stdout) and partial.endswith("A")
    assert render(model, QUESTION, reply(), continue_final_message=True).stdout == partial


def test_json_is_spelled_as_python_spells_it(render):
    numbers = (
        "1E2, -0, -0.0, 1e-7, 0.0001, 0.00001, 1e15, 1e16, 5e-324, 123456789012345678901234567"
    )
    arguments = f'{{"a": 1, "b": 2, "a": [{numbers}, "\\u00e9\\/\\u001f\\u007f\\b"]}}'
    expected = json.dumps(json.loads(arguments)["a"], ensure_ascii=False)
    prompt = render("glm_moe_dsa", QUESTION, reply(arguments)).stdout
    assert f"f<arg_key>a</arg_key><arg_value>{expected}</arg_value><arg_key>b" in prompt


@pytest.mark.parametrize(
    ("model", "marks"),  # what each effort puts in the prompt, the default first
    [
        ("deepseek_v4", ["", "", "", "", "", "Absolute", "Absolute", "Absolute"]),
        (
            {"model_type": "deepseek_v4", "dspark_block_size": 5},
            ["", "", "", "Absolute", "Absolute", "Absolute", "Beyond", "Beyond"],
        ),
        ("deepseek_v41", ["75", "50", "50", "75", "75", "75", "100", "100"]),
        ("glm_moe_dsa", ["Max<", "Max<", "Max<", "High<", "High<", "Max<", "Max<", "Max<"]),
        ("kimi_k31", ["max", "low", "low", "high", "high", "max", "max", "max"]),
    ],
)
def test_efforts(render, model, marks):
    efforts = [None, "minimal", "low", "medium", "high", "xhigh", "max", "ultra"]
    for effort, mark in zip(efforts, marks, strict=True):
        prompt = render(model, reasoning_effort=effort).stdout
        named = prompt.replace("thinking_effort=", "Effort: ").partition("Effort: ")[2]
        assert named.startswith(mark) if mark else named == "", effort


def test_every_spelling_of_the_thinking_switches(render):
    def prompt(**fields):
        return render("kimi_k25", QUESTION, reply(reasoning_content="R"), QUESTION, **fields).stdout

    off, kept = prompt(reasoning_effort="none"), prompt(thinking={"keep": "all"})
    assert off.endswith("</think>") and "<think>R" in kept and "<think>R" not in prompt()
    assert prompt(thinking={"type": "disabled"}, reasoning_effort="max") == off
    assert prompt(chat_template_kwargs={"thinking": False}) == off
    assert prompt(chat_template_kwargs={"enable_thinking": False}) == off
    assert prompt(chat_template_kwargs={"thinking": False}, thinking={"type": "enabled"}) != off
    assert prompt(chat_template_kwargs={"preserve_thinking": True}) == kept
    assert prompt(thinking={"clear_thinking": False}) == kept
    assert "Effort: 7 " in render("deepseek_v41", reasoning_effort=7).stdout


def test_folder_tells_releases_apart(render, tmp_path):
    dated = {"model_type": "deepseek_v4", "dspark_block_size": 5}
    (tmp_path / "encoding").mkdir()
    (tmp_path / "encoding/encoding_dsv4.py").write_text("MAX = 'Absolute maximum'")
    assert "Absolute" in render(dated, reasoning_effort="max").stdout
    flags = ["--chat-format", "deepseek-v4"]
    assert "Beyond" in render(dated, reasoning_effort="max", flags=flags).stdout

    (tmp_path / "chat_template.jinja").write_text("{{ messages }}")
    always = render("kimi_k25", reasoning_effort="none")
    assert always.stdout.endswith("<think>") and "K2.7-Code" in always.stderr
    for model in ["deepseek_v32", "glm_moe_dsa", "bailing_hybrid"]:  # V3.2-Exp, GLM 5.1, Ling 2.6
        assert "--chat-format" in render(model, code=2).stderr


def test_what_cannot_be_honoured_is_reported(render):
    lowest = render("kimi_k3", thinking={"type": "disabled"})
    assert "thinking_effort=low" in lowest.stdout and "cannot be switched off" in lowest.stderr
    assert "means 'max'" in render("glm_moe_dsa", reasoning_effort="low").stderr
    assert "cannot be kept" in render("deepseek_v32", thinking={"keep": "all"}).stderr
    assert "opens no reply" in render("deepseek_v4", QUESTION, reply()).stderr
    assert "not a JSON object" in render("glm_moe_dsa", QUESTION, reply("{")).stderr

    swapped = [QUESTION, reply("{}", "{}"), result("c1"), result("c0")]
    assert "order of their calls" in render("glm_moe_dsa", *swapped).stderr
    for model in ["deepseek_v4", "kimi_k3"]:
        done = render(model, *swapped)
        assert done.stdout.index("of c0") < done.stdout.index("of c1") and done.stderr == ""

    image = {"type": "image_url", "image_url": {"url": "data:image/png;base64,AAAA"}}
    done = render("kimi_k3", {"role": "user", "content": [image]})
    assert "image was left out" in done.stdout and "messages[0].content[0]" in done.stderr


def test_kimi_k2_declares_tools_in_typescript_if_it_can(render):
    def declared(parameters):
        tool = {"type": "function", "function": {"name": "f", "parameters": parameters}}
        return render("kimi_k25", tools=[tool]).stdout.split("<|im_middle|>")[1]

    properties = {
        "z": {"type": "array", "items": {"type": "integer", "minimum": 0}},
        "a": {"description": "One\n\ntwo", "enum": ["x", None], "default": True},
        "b": {"anyOf": [{"$ref": "#/$defs/B"}, {"type": ["object", "null"]}]},
    }
    definitions = {"B": {"type": "object", "additionalProperties": False}}
    assert declared({"properties": properties, "required": ["z"], "$defs": definitions}).startswith(
        "# Tools\n\n## functions\nnamespace functions {\ninterface B {\n  [k: string]: never\n}\n"
        "type f = (_: {\n  z: Array<\n    // minimum: 0\n    number\n  >,\n"
        '  // One\n\n  // two\n  // Default: True\n  a?: "x" | None,\n  b?: B | {} | null\n'
        "}) => any;\n}\n"
    )
    recursive = declared({"properties": {"next": {"$ref": "#"}}})
    assert "interface parameters {\n  next?: parameters\n}\ntype f = (_: parameters)" in recursive
    assert declared({"properties": {"a": {"const": 1}}}).startswith('[{"function":{"name":"f",')


def test_ling_says_in_its_first_turn_whether_to_think(render):
    def first_turn(*system, **fields):
        messages = [{"role": "system", "content": text} for text in system]
        prompt = render("bailing_hybrid", *messages, QUESTION, **fields).stdout
        return prompt.removeprefix("<role>SYSTEM</role>").partition("<|role_end|>")[0]

    assert render("bailing_hybrid", reasoning_effort="none").stdout == (
        "<role>SYSTEM</role>detailed thinking off<|role_end|><role>HUMAN</role>Q<|role_end|>"
        "<role>ASSISTANT</role>\n<think></think>"
    )
    assert first_turn("S", "later") == "S\ndetailed thinking on"
    assert first_turn("detailed thinking off") == "detailed thinking off"
    with_tools = first_turn("S", tools=[TOOL])
    assert with_tools.startswith("S\n# Tools\n") and f"\n{json.dumps(TOOL)}\n" in with_tools
    assert with_tools.endswith("...\n</tool_call>\ndetailed thinking on")


def test_ling_keeps_earlier_reasoning_unless_told_not_to(render):
    def prompt(earlier, **fields):
        return render("bailing_hybrid", QUESTION, earlier, QUESTION, **fields).stdout

    kept = prompt(reply(reasoning="\nR\n"))
    assert "<role>ASSISTANT</role>\n<think>R</think>A<|role_end|>" in kept
    assert prompt(reply(content="<think>\nR\n</think>\n\nA")) == kept
    assert prompt(reply(reasoning="R"), thinking={"clear_thinking": True}) == prompt(reply())


def test_namespace_qualifies_a_tool(render):
    tool = TOOL | {"namespace": {"name": "files", "description": "Files."}}
    prompt = render("deepseek_v41", tools=[tool]).stdout
    assert '{"name": "files::f", "description": "Files.\\n"}' in prompt


@pytest.mark.parametrize(
    ("fields", "words"),
    [
        ({"messages": []}, "messages: found [], expected a list of at least one"),
        ({"messages": ["Hi"]}, 'messages[0]: found "Hi"'),
        ({"messages": [{"role": "robot"}]}, 'messages[0].role: found "robot", expected one of'),
        ({"messages": [QUESTION | {"content": 1}]}, "messages[0].content: found 1"),
        ({"messages": [QUESTION | {"content": [{"type": "file"}]}]}, "content[0].type"),
        ({"messages": [{"role": "tool"}]}, "messages[0].tool_call_id: found nothing"),
        ({"messages": [result("c9")]}, "messages[0]: found a tool result"),
        ({"messages": [reply([])]}, "tool_calls[0].function.arguments"),
        ({"messages": [reply(partial=True), QUESTION]}, "messages[0].partial"),
        ({"messages": [QUESTION | {"tools": [TOOL]}]}, "messages[0].role"),
        ({"messages": [{"role": "system", "content": "S", "tools": [TOOL]}]}, "[0].content"),
        ({"messages": [{"role": "system", "tools": [TOOL, TOOL]}]}, "tools[1].function.name"),
        ({"tools": [{"type": "web_search"}]}, "tools[0].type"),
        ({"tools": [{"type": "function"}]}, "tools[0].function.name"),
        ({"functions": []}, "expected tools and tool_choice"),
        ({"tool_choice": "required"}, "tool_choice: "),
        ({"tool_choice": TOOL}, "tool_choice.function.name"),
        ({"reasoning_effort": "huge"}, 'reasoning_effort: found "huge", expected none, minimal'),
        ({"reasoning_effort": 101}, "from 1 to 100"),
        ({"thinking": {"type": "on"}}, "thinking.type"),
        ({"response_format": {"type": "json_schema"}}, "response_format.json_schema.name"),
        ({"add_generation_prompt": False}, "add_generation_prompt"),
    ],
)
def test_bad_request_names_the_field(render, fields, words):
    done = render("kimi_k3", code=2, **fields)
    assert words in done.stderr and done.stdout == ""


def test_input_is_json_within_limits(render):
    def refusal(text):
        return render("kimi_k3", stdin=text.encode(), code=2).stderr

    assert "expected valid JSON" in refusal("")
    assert "an object with a list of messages" in refusal("7")
    assert "128 levels" in refusal("[" * 100_000)
    assert "10000 keys" in refusal(json.dumps(dict.fromkeys(range(10_001))))
    saved_by_windows = json.dumps({"messages": [QUESTION]}).encode("utf-16")
    assert render("kimi_k3", stdin=saved_by_windows).stdout == render("kimi_k3").stdout


def test_hub_name_fetches_no_weights(longskim, hub, tmp_path):
    env = {"HOME": str(tmp_path), "HF_ENDPOINT": hub.url}
    request = json.dumps({"messages": [QUESTION], "reasoning_effort": "max"}).encode()
    files = {"config.json": b'{"model_type": "deepseek_v4"}', "model.safetensors": b"weights"}

    def prompt(**more):
        return longskim("render", NAME, stdin=request, env=env | more).stdout

    hub.publish(files | {"encoding/encoding_dsv4.py": b"Beyond maximum"})
    assert "Beyond" in prompt() == prompt(HF_HUB_OFFLINE="1")
    assert not hub.seen(".*safetensors")
    newer = hub.publish(files)  # a download is not held to the commit that was rendered
    assert newer in longskim("download", NAME, env=env).stdout
    assert "Absolute" in prompt()
