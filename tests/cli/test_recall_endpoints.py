"""`longskim recall --url`, on an endpoint that reads its prompts with regular expressions."""

import json
import re

import pytest
from mock_endpoint import streamed


def text_of(request):
    return "\n".join(message["content"] for message in request["messages"])


def reply(request, *deltas, finish="stop"):
    return streamed(*deltas, finish=finish, prompt_tokens=len(text_of(request).split()))


def solve(text):
    """Each task has one answer, which follows from the prompt alone."""
    if test := re.search(r"What does (\w+) print", text):
        caller, metal = re.search(rf'def {test[1]}\(\):\n +print\((\w+)\("(\w+)"', text).groups()
        table = re.search(rf"def {caller}\(metal\):\n +return (\w+)", text)[1]
        return re.search(rf'def {table}\(metal\):\n.*"{metal}": (\d+)', text)[1]
    if not (asked := re.search(r"What is the code for (\w+)", text)):
        return "Who knows?"
    value = asked[1]
    while not value.isdigit():
        value = re.findall(rf"The code for {value} is .*?(\w+)\.", text)[-1]
    return value


def reader(request):
    answer = solve(text_of(request))
    return reply(request, {"reasoning": "Hm."}, {"content": answer[:2]}, {"content": answer[2:]})


def agent(request):
    """Searches for a function, reads its file, and follows what that calls."""
    if "tools" not in request:
        return reader(request)
    last = request["messages"][-1]["content"]
    if found := re.match(r"(\S+\.py): def", last):
        name, arguments = "read_file", {"path": found[1]}
    elif wanted := re.search(r"What does (\w+)|import (\w+)", last):
        name, arguments = "search", {"text": f"def {wanted[1] or wanted[2]}"}
    else:
        return reader(request)
    written = json.dumps(arguments)
    pieces = [
        {"id": "c", "function": {"name": name, "arguments": written[:5]}},
        {"function": {"arguments": written[5:]}},
    ]
    calls = [{"tool_calls": [piece | {"index": 0}]} for piece in pieces]
    return reply(request, *calls, finish="tool_calls")


@pytest.fixture
def recall(longskim, endpoint):
    def run(answer, *flags, code=0):
        endpoint.answer = answer
        flags = "--url", endpoint.url, "--model=hosted", "--trials=1", "--json", *flags
        done = longskim("recall", *flags, code=code)
        return json.loads(done.stdout) if done.stdout else done.stderr

    return run


def test_every_task_can_be_solved_and_is_cut_to_length(recall):
    tasks = "needle,distractors,correction,chain,repository"
    result = recall(reader, "--task", tasks, "--context=2K,16K", "--concurrency=4")
    assert (result["answered"], result["accuracy"], result["fingerprint"]) == (50, 1, "fp_mock")
    assert all(0 <= q["context"] - q["prompt_tokens"] < 100 for q in result["questions"])
    reasoning, answer = result["first_reasoning_seconds"], result["first_answer_seconds"]
    assert 0 < reasoning["p50"] <= answer["p50"] <= answer["p95"]
    assert result["reply_tokens_per_correct"] == 3


def test_an_agent_reaches_the_answer_through_the_tools(recall):
    result = recall(agent, "--task=agent", "--distractors=2")
    assert (result["accuracy"], result["completion_rate"]) == (1, 1)
    assert {question["turns"] for question in result["questions"]} == {7}


def test_an_agent_that_guesses_or_never_ends(recall):
    def guesses(request):
        return reply(request, {"content": "7"}) if "tools" in request else reader(request)

    def never_ends(request):
        call = {"index": 0, "function": {"name": "read_file", "arguments": "[]"}}
        return reply(request, {"tool_calls": [call]}) if "tools" in request else reader(request)

    assert recall(guesses, "--task=agent")["failures"]["not_fetched"] == 5
    result = recall(never_ends, "--task=agent")
    assert (result["failures"]["out_of_budget"], result["completion_rate"]) == (5, 0)


@pytest.mark.parametrize(
    ("written", "accuracy"),
    [("It is **{right}**.", 1), ("{right}0", 0), ("One of {every}", 0), ("", 0)],
)
def test_only_the_one_number_is_right(recall, written, accuracy):
    def answer(request):
        text = text_of(request)
        content = written.format(right=solve(text), every=re.findall(r"\d+", text))
        return reply(request, {"reasoning_content": solve(text)}, {"content": content})

    assert recall(answer)["accuracy"] == accuracy


def test_a_model_that_sees_only_the_end_misses_in_context(recall):
    def answer(request):
        try:
            return reply(request, {"content": solve(text_of(request)[-2000:])})
        except IndexError:
            return reply(request, {"content": "None."})

    result = recall(answer, "--min-accuracy=0.21", code=1)
    assert [cell["correct"] for cell in result["cells"]] == [0, 0, 0, 0, 1]
    assert result["failures"]["missed"] == 4


def test_efforts_are_swept_and_a_refused_temperature_is_left_out(recall):
    efforts = []

    def answer(request):
        if "temperature" in request:
            return 400, {"error": {"message": "Unsupported value: 'temperature'"}}
        efforts.append(request.get("reasoning_effort"))
        return reader(request)

    result = recall(answer, "--effort=low,max")
    assert (result["accuracy"], result["temperature"]) == (1, None)
    assert efforts[-10:] == ["low"] * 5 + ["max"] * 5


def test_failures_that_pass_are_retried(recall):
    faults = ["529", "429", "cut", "error"]

    def answer(request):
        status, events = reader(request)
        fault = faults.pop() if faults and len(text_of(request)) > 10_000 else None
        if fault == "cut":
            return status, events[:2]
        if fault == "error":
            return status, [*events[:2], {"error": {"message": "overloaded"}}, *events[2:]]
        return (int(fault), {}) if fault else (status, events)

    result = recall(answer)
    assert not faults
    assert [question["reply"] for question in result["questions"]] == [
        question["answers"][0] for question in result["questions"]
    ]


def test_a_failure_that_stays_is_no_wrong_answer_and_is_asked_again(recall):
    asked = []

    def answer(request, fails=False):
        question = text_of(request).splitlines()[-1]
        if len(text_of(request)) < 10_000:  # one of the requests that size a document
            return reader(request)
        asked.append(question)
        return (503, {}) if fails and question == asked[0] else reader(request)

    result = recall(lambda request: answer(request, fails=True), "--min-accuracy=1", code=3)
    assert (result["answered"], result["unanswered"], result["accuracy"]) == (4, 1, 1)
    assert "503" in result["questions"][0]["error"]
    failed, asked = asked[0], []
    assert recall(answer)["answered"] == 5
    assert asked == [failed]


def test_an_endpoint_that_never_answers_gives_no_verdict(recall):
    assert "500" in recall(lambda request: (500, {}), code=3)
    assert "OPENAI_API_KEY" in recall(lambda request: (401, {}), code=2)
    assert "usage" in recall(lambda request: (200, reader(request)[1][:-1]), code=2)
