"""`longskim plan`, against published figures and against the engine itself."""

import json
import re

import pytest
from conftest import OUTSIDE_DATA

GIB = 1 << 30
RATES = {"bytes_per_s": 1e11, "float_ops_per_s": 1e12, "int8_ops_per_s": 4e12}
GPU = {"memory": "80G", "bytes_per_s": 3e12, "float_ops_per_s": 8e14}


@pytest.fixture
def machine(tmp_path):
    def write(encoding="utf-8", **fields):
        path = tmp_path / "machine.json"
        path.write_text(json.dumps({"memory": "2T", "cpu": RATES} | fields), encoding)
        return path

    return write


@pytest.fixture
def plan(longskim, machine):
    def run(model, *flags, **fields):
        done = longskim("plan", model, "--json", "--machine", machine(**fields), *flags)
        return json.loads(done.stdout)

    return run


def named(items, field="bytes"):
    return {item["name"]: item[field] for item in items}


def placed(plan):
    return {(home["place"], home["holds"]): home["bytes"] for home in plan["placement"]}


def test_v41_has_the_published_sizes(plan):
    found = plan("deepseek-v4.1-flash", "--context", "1M")
    assert found["log_bytes_per_token"] == 890
    assert found["weight_bytes"] == pytest.approx(510_296_708_312, rel=1e-3)
    designs = named(found["other_designs"])
    assert designs["a latent in every layer"] == 44_032
    assert designs["plain multi-head attention"] == 880_640
    assert designs["4 sources, all at 2:1"] == 2_048
    spread = named(found["carries"], "bytes_per_token_at")["windows"]
    assert spread == {"8192": 688, "131072": 43, "1048576": 5.375}


def test_k31_lists_its_latents_apart(plan):
    found = plan("kimi-k3.1-pro", "--context", "1M", "--draft", 0)
    assert named(found["logs"]) == {
        "latents": 24 * GIB >> 20,
        "their other 64 values": 24 * 128,
        "index keys": 24 * 132,
    }
    assert named(found["carries"])["delta-rule matrices"] == 69 * 96 * 128 * 128 * 4
    assert found["weight_bytes"] == pytest.approx(1_560_860_324_864 + 357_052_416, rel=1e-4)


def test_kept_scored_and_attended_rows_differ(plan):
    def rows(preset):
        return {
            (k["name"], k["scored"]): (k["layers"], k["kept"], k["attended"], k["window"])
            for k in plan(preset, "--context", 1_000_000)["layer_kinds"]
        }

    assert rows("deepseek-v4-pro") == {
        ("sparse 4:1", 250_000): (30, 250_000, 1024, 128),
        ("dense 128:1", 0): (31, 7812, 7812, 128),
    }
    assert rows("glm-5.2") == {
        ("sparse", 1_000_000): (21, 1_000_000, 2048, 0),
        ("sparse, shared selection", 0): (57, 1_000_000, 2048, 0),
    }
    assert rows("deepseek-v4.1-flash")["sparse, shared rows", 2048 * 8] == (4, 0, 512, 128)


@pytest.mark.parametrize(
    ("preset", "release"),
    [("deepseek-v4.1-flash", "deepseek-v41-flash"), ("kimi-k2.6", "kimi-k26")],
)
def test_a_released_config_plans_as_its_preset(plan, preset, release):
    folder = OUTSIDE_DATA / "models" / release
    if not folder.is_dir():
        pytest.skip(f"there is no config in {folder}")
    assert plan(folder) | {"model": preset} == plan(preset)


@pytest.mark.parametrize(
    "preset", ["qwen3", "deepseek-v3.2", "deepseek-v4-pro", "deepseek-v4.1-flash", "kimi-k3.1-pro"]
)
def test_the_engine_starts_exactly_where_the_plan_fits(plan, longskim, tiny, preset):
    folder = tiny(preset)
    flags = ["--threads", 1, "--memory", "48M", "--draft", 0, "--chunk", 32, "--sequences", 32]
    longest = plan(folder, *flags)["longest_context"]
    assert plan(folder, *flags, "--context", longest)["fits"]
    for context in longest + 1, 2 * longest:
        past = plan(folder, *flags, "--context", context)
        assert not past["fits"]
        bench = ["bench", folder, *flags, "--context", context, "--prefill", 0, "--decode", 1]
        said = longskim(*bench, code=0 if past["streams"] else 2).stderr
        assert ("streaming" if past["streams"] else "or less") in said

    found = plan(folder)
    shards = sum(path.stat().st_size for path in folder.glob("*.safetensors"))
    read = found["weight_bytes"] - named(found["weights"]).get("never read", 0)
    assert 0.97 * shards < read < shards  # the rest is headers
    state = found["log_bytes_per_token"] * found["context"] + found["carry_bytes_per_sequence"]
    assert placed(found)["RAM", "state and scratch"] - found["scratch_bytes"] == pytest.approx(
        state, rel=0.01
    )


@pytest.mark.parametrize("chunk", [512, 16384])
def test_scratch_does_not_grow_with_the_context(plan, chunk):
    flags = ["deepseek-v4.1-flash", "--chunk", chunk, "--threads", 8]
    near, far = (plan(*flags, "--context", context) for context in ("32K", "1M"))
    assert near["chunk"] == far["chunk"] == chunk
    assert near["scratch_bytes"] == far["scratch_bytes"]
    assert far["scratch_bytes"] < 4 * chunk * far["context"] / 2  # half a matrix of scores


def test_typed_rates_give_the_roofline(plan):
    found = plan("glm-5.2", "--context", "1M", "--sequences", 8, "--reasoning", 100)
    near, far = found["speeds"][0], found["speeds"][-1]
    stages = far["decode_stages"]
    head = 154_880 * 6144 * 2
    assert stages["project"] + stages["experts"] == pytest.approx((78.7e9 + head) / 1e11, rel=0.01)
    assert stages["index"] == pytest.approx(180e9 / 4e12, rel=0.01)
    assert stages["attend"] == near["decode_stages"]["attend"] == pytest.approx(22.2e-3, rel=0.01)
    assert 1 < far["batch_tokens_per_s"] / far["decode_tokens_per_s"] < 8
    # The cost of a token grows in step with its depth.
    mean = (1 / near["prefill_tokens_per_s"] + 1 / far["prefill_tokens_per_s"]) / 2
    assert far["prefill_seconds"] == pytest.approx(mean * (1 << 20), rel=0.01)
    waited = far["first_answer_seconds"] - far["prefill_seconds"]
    assert waited == pytest.approx(100 / far["decode_tokens_per_s"], rel=0.01)


def test_a_model_that_does_not_fit_is_placed_and_is_no_error(plan):
    small = {"memory": "64G", "disk_bytes_per_s": 5e9}
    roomy, tight = plan("deepseek-v4-flash"), plan("deepseek-v4-flash", **small)
    assert roomy["fits"] and not tight["fits"] and tight["longest_context"] == 0
    assert tight["streams"] and not roomy["streams"] and tight["chunk"] > roomy["chunk"]
    assert placed(tight)["disk", "routed experts"] == placed(roomy)["RAM", "routed experts"]
    in_ram = sum(size for (place, _), size in placed(tight).items() if place == "RAM")
    assert in_ram == pytest.approx(0.89 * 64 * GIB, rel=0.01)
    assert tight["speeds"][0]["decode_tokens_per_s"] < roomy["speeds"][0]["decode_tokens_per_s"] / 2


def test_machines_add_capacity_and_batch_speed_more_than_one_streams(plan):
    def on(machines, rate=1e11, **fields):
        flags = ["--context=4K", "--sequences=32"]
        return plan(
            "deepseek-v4-flash", *flags, machines=machines, network_bits_per_s=rate, **fields
        )

    assert not on(2, memory="64G")["fits"]
    three = on(3, memory="64G")
    assert three["fits"] and three["longest_context"] >= 4096
    experts = [size for (_, holds), size in placed(three).items() if holds == "routed experts"]
    assert sum(experts) == placed(on(1))["RAM", "routed experts"]

    one, eight, slow = (each["speeds"][0] for each in (on(1), on(8), on(8, 1e9)))
    gain = eight["decode_tokens_per_s"] / one["decode_tokens_per_s"]
    assert 1 < gain < 1 / one["undivided_share"]
    assert eight["batch_tokens_per_s"] / one["batch_tokens_per_s"] > gain
    assert one["exchange_bytes_per_token"] == one["decode_stages"]["exchange"] == 0
    extra = slow["decode_stages"]["exchange"] - eight["decode_stages"]["exchange"]
    assert extra == pytest.approx(8 * slow["exchange_bytes_per_token"] * (1e-9 - 1e-11))


def test_gpus_take_the_shared_weights_and_some_experts(plan):
    alone, helped = plan("deepseek-v4-flash"), plan("deepseek-v4-flash", gpu=GPU)
    first = helped["placement"][0]
    assert first["place"] == "GPU 0" and 78 * GIB < first["bytes"] < 80 * GIB
    assert 0 < placed(helped)["RAM", "routed experts"] < placed(alone)["RAM", "routed experts"]
    assert helped["speeds"][0]["decode_tokens_per_s"] > alone["speeds"][0]["decode_tokens_per_s"]
    assert plan("deepseek-v4-flash", "--device", "cpu", gpu=GPU) == alone
    assert (
        "Planned for the CPU" in plan("deepseek-v4-flash", gpu=GPU | {"memory": "4G"})["remarks"][0]
    )


def test_a_comparison_says_which_model_a_remark_is_about(longskim, machine):
    flags = ["--machine", machine(memory="64G", gpu=GPU, disk_bytes_per_s=6e9), "--context", "32K"]
    said = " ".join(longskim("plan", "qwen3", "deepseek-v4-flash", *flags).stdout.split())
    assert re.search(r"deepseek-v4-flash: This would not start\..* Try --device cpu", said)
    assert "qwen3:" not in said and "Planned for --device cuda" in said
    assert said.count("if it fitted") == 2
    assert "int8 uses no GPU" in longskim("plan", "qwen3", *flags, "--quantize=int8").stdout


@pytest.mark.parametrize(
    ("fields", "said"),
    [({}, "yes"), ({"gpu": GPU}, "yes, with the GPUs"), ({"machines": 2}, "yes, on each machine")],
)
def test_the_summary_says_what_helps_a_model_fit(longskim, machine, fields, said):
    text = longskim("plan", "deepseek-v4-flash", "--machine", machine(memory="1024G", **fields))
    assert re.search(rf"fits in .* of RAM +{said}\n", text.stdout)


def test_a_comparison_holds_each_model_to_its_own_limit(longskim, machine):
    flags = ["--machine", machine(), "--context", "128K", "--json"]
    short, long = json.loads(longskim("plan", "qwen3", "deepseek-v4-flash", *flags).stdout)
    assert (short["context"], long["context"]) == (40960, 131072)
    assert "Planned at its limit of 40,960 tokens, short of --context." in short["remarks"]
    assert "its limit" not in str(long["remarks"])


def test_the_cost_of_a_conversation(plan):
    flags = ["--context", 3000, "--turns", 3, "--reasoning", 100, "--price", "2,10,0.5"]
    assert plan("qwen3", *flags)["cost"] == pytest.approx(
        {
            "turns": 3,
            "input_tokens": 900 + 1900 + 2900,
            "cached_tokens": 900 + 1900,
            "output_tokens": 300,
            "without_hits": (5700 * 2 + 3000) / 1e6,
            "with_hits": (2900 * 2 + 1400 + 3000) / 1e6,
        }
    )


def test_several_models_stand_side_by_side(longskim, machine, tmp_path):
    page = tmp_path / "plan.html"
    flags = ["--machine", machine(name="<b>mine</b>"), "--html", page]
    text = longskim("plan", "qwen3", "deepseek-v4.1-flash", *flags).stdout
    assert re.search(r"logs, a token +114,688 B +890 B", text)
    html = page.read_text()
    assert html.count("<polyline") == 4 and "&lt;b&gt;mine" in html and "<b>mine" not in html
    assert "3 × 288 B ÷ 2" in html


@pytest.mark.heavy
def test_grouped_attention_has_its_own_rate_where_the_file_gives_one(plan):
    def decode(model, rates):
        points = [{"kernel": name, "uses": 1000, "values_per_s": rate} for name, rate in rates]
        found = plan(model, "--context", "32K", kernels=points)
        return found["speeds"][-1]["decode_tokens_per_s"]

    shared, both = [("attention", 1e4)], [("attention", 1e4), ("grouped attention", 2e4)]
    assert decode("qwen3", both) == pytest.approx(2 * decode("qwen3", shared), rel=1e-3)
    assert decode("kimi-k2.6", both) == decode("kimi-k2.6", shared)


def test_bench_saves_a_machine_that_plan_reads(longskim, tiny, tmp_path):
    saved = tmp_path / "saved.json"
    flags = ["--prefill", 1, "--decode", 1, "--threads", 1]
    longskim("bench", tiny("qwen3"), *flags, "--save-machine", saved)
    kernels = {point["kernel"] for point in json.loads(saved.read_text())["kernels"]}
    assert len(kernels) == 17
    assert "timing the kernels" in longskim("plan", "qwen3", "--machine", saved).stdout
    assert "timing the kernels" in longskim("plan", "qwen3", "--threads", 1).stdout


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_machine_file_may_have_a_byte_order_mark(plan, encoding):
    assert plan("qwen3", encoding=encoding) == plan("qwen3")


@pytest.mark.parametrize(
    ("flags", "fields", "said"),
    [
        ([], {"memroy": 1}, 'found the key "memroy"'),
        ([], {"memory": "lots"}, 'memory is "lots", expected a number of bytes'),
        ([], {"cpu": RATES | {"bytes_per_s": 80}}, "cpu.bytes_per_s is 80, expected a rate"),
        ([], {"version": 2}, "version is 2, expected 1"),
        (["--context", "1M"], {}, "expected at most 40960, the limit in qwen3"),
        (["--price", "1,2"], {}, "expected three"),
        (["--device", "cuda"], {}, '"gpu"'),
        (["kimi-k9"], {}, "expected one of llama"),
    ],
)
def test_bad_input_is_named(longskim, machine, flags, fields, said):
    assert said in longskim("plan", "qwen3", *flags, "--machine", machine(**fields), code=2).stderr
