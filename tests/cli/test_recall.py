"""`longskim recall` on models that run here."""

import json
import shutil
import signal
import subprocess
import sys

import numpy as np
import pytest
from checkpoints import edit_config, read_tensors, write_tensors
from conftest import NEEDLE_MODEL, SMOLLM2, download
from serving import wait_until

SPARSE = "language_model.model.layers.1.self_attn."
NOTES = "Nothing happened.\n" * 40
FACT = "The code for ORCA is 271828."
LINE = {
    "document": f"{NOTES}{FACT}\n{NOTES}",
    "question": "What is the code for ORCA?",
    "answer": "271828",
    "evidence": FACT,
}


@pytest.fixture
def recall(longskim):
    def run(*flags, model=NEEDLE_MODEL, code=0):
        return json.loads(longskim("recall", model, "--json", *flags, code=code).stdout)

    return run


@pytest.fixture
def damaged(tmp_path):
    """A copy of the needle model in which `change` has replaced one matrix of the sparse layer."""

    def make(name, change):
        folder = shutil.copytree(NEEDLE_MODEL, tmp_path / "damaged")
        tensors = read_tensors(folder / "model.safetensors")
        dtype, shape, raw = tensors[SPARSE + name]
        changed = change(np.frombuffer(raw, np.uint16).reshape(shape))
        tensors[SPARSE + name] = dtype, shape, changed.tobytes()
        write_tensors(folder / "model.safetensors", tensors)
        return folder

    return make


def shuffle_columns(matrix):
    return np.random.default_rng(1).permutation(matrix.T).T


def failures(result):
    return {cause: count for cause, count in result["failures"].items() if count}


def outcomes(result):
    return [(q["question"], q["prompt_tokens"], q["reply"]) for q in result["questions"]]


def test_the_needle_model_is_what_its_script_makes(tmp_path):
    subprocess.run([sys.executable, NEEDLE_MODEL / "make.py", tmp_path], check=True)
    made = {path.name: path.read_bytes() for path in tmp_path.iterdir()}
    assert made == {name: (NEEDLE_MODEL / name).read_bytes() for name in made}
    assert len(made) == 3


@pytest.mark.heavy
def test_the_needle_model_finds_facts_at_every_position_of_64k(recall):
    result = recall("--context=64K", "--task=distractors", "--position=0,10,30,50,70,90,100")
    assert [(cell["position"], cell["accuracy"]) for cell in result["cells"]] == [
        (position, 1) for position in (0, 10, 30, 50, 70, 90, 100)
    ]
    for question in result["questions"]:
        assert 65536 - 128 < question["prompt_tokens"] <= 65536
        [[(start, end)]] = question["evidence_tokens"]
        assert end - start == len("The code for ABCD is 12345.")
        assert abs(100 * start / 65536 - question["position"]) < 3
    # The document was read once.
    assert sum(q["prefilled_tokens"] for q in result["questions"]) < 65536


def test_a_right_answer_shows_where_it_came_from(recall):
    result = recall("--context=2K", "--trials=1")
    assert (result["accuracy"], result["accuracy_when_withheld"]) == (1, 0)
    assert result["interval"] == pytest.approx([0.5655, 1], abs=1e-4)  # Wilson's, for 5 of 5
    assert (result["precision"], result["max_tokens"], result["seed"]) == ("fast", 2048, 0)
    for question in result["questions"]:
        [layer] = question["layers"]
        [evidence] = layer["evidence"]
        assert (layer["layer"], evidence["rank"], evidence["selected"]) == (1, 1, True)
        assert evidence["attention"] > 0.99
        assert [point["reply_tokens"] for point in question["growth"]] == [1, 2, 4, 8, 16, 18]
        assert 32 / 2048 <= question["growth"][-1]["prompt_selected"] < 0.2
        assert 2 <= question["growth"][-1]["experts_selected"] <= 4


def test_a_scrambled_indexer_fails_as_not_selected(recall, damaged):
    result = recall(
        "--min-accuracy=0.5", model=damaged("indexer.wk.weight", shuffle_columns), code=1
    )
    assert result["correct"] <= 2
    assert failures(result) == {"not_selected": 20 - result["correct"]}


def test_a_scrambled_value_path_does_not(recall, damaged):
    result = recall(model=damaged("o_proj.weight", shuffle_columns))
    assert failures(result) == {"wrong_alone": 20}
    assert [(row["median_rank"], row["selected"]) for row in result["layers"]] == [(1, 1)]


def test_attention_that_ignores_names_loses_what_was_selected(recall, damaged):
    name_rows = 12
    folder = damaged("q_b_proj.weight", lambda q: np.pad(q[name_rows:], [(name_rows, 0), (0, 0)]))
    result = recall("--task=distractors", "--trials=1", model=folder)
    assert failures(result) == {"selected_but_lost": 5}


def test_a_reply_that_is_cut_is_out_of_budget(recall):
    result = recall("--context=1K", "--trials=1", "--max-tokens=8")
    assert (failures(result), result["completion_rate"]) == ({"out_of_budget": 5}, 0)


def test_top_k_is_swept_on_the_same_documents(recall):
    result = recall("--context=2K", "--trials=1", "--top-k=2,64")
    few, many = result["settings"]
    assert (few["top_k"], few["accuracy"], many["top_k"], many["accuracy"]) == (2, 0, 64, 1)
    assert failures(few) == {"not_selected": 5}
    assert few["prefill_tokens_per_s"] > 0 and many["prefill_tokens_per_s"] > 0
    asked = [question["question"] for question in result["questions"]]
    assert asked[:5] == asked[5:]


@pytest.mark.parametrize(("task", "passages"), [("correction", 2), ("chain", 4), ("repository", 3)])
def test_passages_lie_the_set_distance_apart(recall, task, passages):
    hops = ["--hops=3"] if task == "chain" else []
    flags = "--context=6K", "--trials=1", "--position=50", "--distance=1200"
    [question] = recall("--task", task, *hops, *flags)["questions"]
    starts = [start for [(start, _)] in question["evidence_tokens"]]
    assert len(starts) == passages
    assert all(1000 < gap < 1400 for gap in np.diff(starts))


def test_a_seed_decides_the_documents(recall):
    first, again, other = (recall("--context=1K", "--trials=1", "--seed", n) for n in (1, 1, 2))
    assert outcomes(first) == outcomes(again) != outcomes(other)


def test_an_interrupted_sweep_resumes_with_its_trace(build, longskim, recall, tmp_path):
    trace, whole = tmp_path / "trace", tmp_path / "whole"
    flags = ["--context=2K", "--needles=1", "--threads=1", "--cache-dir", tmp_path / "cache"]
    expected = recall(*flags, "--cache-size=0", "--trace", whole)

    command = [build / "longskim", "recall", NEEDLE_MODEL, *flags, "--trace", trace]
    process = subprocess.Popen(command, stderr=subprocess.DEVNULL)
    journals = tmp_path / "cache/recall-v1"
    wait_until(lambda: any(b"\n" in path.read_bytes() for path in journals.glob("*")))
    process.send_signal(signal.SIGINT)
    assert process.wait() == 130
    for path in trace, *journals.iterdir():
        with path.open("a") as file:
            file.write('{"half of a li')

    done = longskim(*command[1:], "--json")
    assert "resuming" in done.stderr
    assert outcomes(json.loads(done.stdout)) == outcomes(expected)
    assert trace.read_text() == whole.read_text()
    assert not list(journals.iterdir())
    last = json.loads(trace.read_text().splitlines()[-1])
    assert (last["question"], last["layer"], last["stride"]) == (19, 1, 1)
    assert len(last["rows"]) == len(last["scores"]) == 32


def test_own_questions_read_the_same_however_they_were_saved(recall, tmp_path):
    (tmp_path / "notes.txt").write_bytes(LINE["document"].replace("\n", "\r\n").encode("utf-8-sig"))
    from_file = {"file": "notes.txt", "question": LINE["question"], "answer": [1, 271828]}
    lines = [json.dumps(LINE), json.dumps(from_file | {"evidence": [f"happened.\r\n{FACT}"]})]
    (tmp_path / "clean").write_text("\n".join(lines) + "\n")
    (tmp_path / "saved").write_bytes(("\r\n" + "\r\n \r\n".join(lines)).encode("utf-8-sig"))
    clean, saved = (recall("--questions", tmp_path / name) for name in ("clean", "saved"))
    assert outcomes(clean) == outcomes(saved)
    assert [(cell["position"], cell["correct"]) for cell in clean["cells"]] == [(50, 2)]


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("{", "line 3"),
        ("[]", "line 3"),
        (json.dumps(LINE | {"evidence": "It rained."}), 'line 3: the evidence "It rained." is not'),
        (json.dumps(LINE | {"answer": ""}), "answer"),
        (json.dumps(LINE | {"anwser": "1"}), "anwser"),
        (json.dumps(LINE | {"file": "notes"}), 'line 3: expected either "document" or "file"'),
        (json.dumps(LINE | {"document": None, "file": "absent"}), "absent"),
    ],
)
def test_a_bad_line_is_named(longskim, tmp_path, line, message):
    (tmp_path / "questions").write_text(f"{json.dumps(LINE)}\n\n{line}\n")
    error = longskim("recall", NEEDLE_MODEL, "--questions", tmp_path / "questions", code=2).stderr
    assert "line 3" in error and message in error


def test_the_users_text_stays_text_in_the_report(longskim, tmp_path):
    markup = "<script>alert(1)</script>"
    line = LINE | {"question": markup + LINE["question"], "answer": "<img src=x>"}
    (tmp_path / "questions").write_text(json.dumps(line))
    page = tmp_path / "page.html"
    done = longskim("recall", NEEDLE_MODEL, "--questions", tmp_path / "questions", "--html", page)
    assert "0/1 (0–79%)" in done.stdout and "Expect about" in done.stderr
    html = page.read_text()
    assert html.count("&lt;script&gt;") == 2 and "&lt;img" in html and "<svg" in html
    assert not any(outside in html for outside in ("<script", "<img", "<link", "http"))


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--task=haystack"], "expected one of needle"),
        (["--context=2M"], "at most 1048576"),
        (["--context=256"], "with no filler takes"),
        (["--task=chain", "--distance=3K"], "must lie within --context"),
        (["--distance=100"], "several passages"),
        (["--hops=2"], "--task chain"),
        (["--effort=harder"], "harder"),
        (["--concurrency=2"], "expected --url"),
        (["--questions=x", "--trials=2"], "built-in tasks"),
        (["--html=absent/page.html"], "a folder that exists"),
    ],
)
def test_flags_that_cannot_be_honoured_are_refused(longskim, flags, message):
    assert message in longskim("recall", NEEDLE_MODEL, *flags, code=2).stderr


def test_a_dense_model_has_nothing_to_trace(longskim, tiny, tmp_path):
    for flag in "--top-k=4", f"--trace={tmp_path}/trace":
        assert "sparse layers" in longskim("recall", tiny("llama"), flag, code=2).stderr


def test_the_longest_context_leaves_room_for_the_reply(recall, tmp_path):
    folder = shutil.copytree(NEEDLE_MODEL, tmp_path / "short")
    edit_config(folder, max_position_embeddings=2048)
    result = recall("--context=2K", "--max-tokens=300", "--trials=1", model=folder)
    assert result["accuracy"] == 1
    assert all(1620 < question["prompt_tokens"] <= 1748 for question in result["questions"])


@pytest.mark.parametrize("name", [None, pytest.param(SMOLLM2, marks=pytest.mark.slow)])
def test_the_server_gives_the_same_answers(longskim, recall, serve, name):
    model = download(name, weights=True) if name else NEEDLE_MODEL
    flags = "--context=1K", "--trials=1", "--max-tokens=24", "--task=needle,correction"
    here = recall(*flags, model=model)
    done = longskim("recall", "--url", serve(model).url, "--concurrency=3", "--json", *flags)
    there = json.loads(done.stdout)
    assert outcomes(there) == outcomes(here)
    assert there["fingerprint"] == here["fingerprint"]
    assert there["reply_tokens_per_correct"] == here["reply_tokens_per_correct"] > 0
