"""`longskim cache`."""

import json


def test_stored_state_is_listed_and_cleared_model_by_model(longskim, tiny, tmp_path):
    place = ["--cache-dir", tmp_path / "store"]
    models = [tiny("kimi-linear"), tiny("deepseek-v4-flash")]

    def listing():
        return json.loads(longskim("cache", "--json", *place).stdout)

    def reused(model):
        done = longskim("run", model, "Hello", "--max-tokens=1", "--threads=1", *place)
        return "(0 reused)" not in done.stderr

    assert listing()["bytes"] == 0 and not (tmp_path / "store").exists()
    assert not any([reused(model) for model in models])
    found = listing()
    files = (tmp_path / "store").glob("*/state/*/*")
    assert found["bytes"] == sum(path.stat().st_size for path in files)
    assert [entry["model"] for entry in found["models"]] == [str(path) for path in models[::-1]]
    assert all(entry["snapshots"] > 0 for entry in found["models"])
    assert str(models[0]) in longskim("cache", *place).stdout

    assert "expected one that" in longskim("cache", "clear", "..", *place, code=2).stderr
    longskim("cache", "clear", found["models"][0]["id"], *place)
    assert reused(models[0]) and not reused(models[1])
    (tmp_path / "store/notes.txt").write_text("mine")
    assert "Cleared" in longskim("cache", "clear", *place).stdout
    assert listing()["models"] == [] and (tmp_path / "store/notes.txt").exists()


def test_rows_of_one_model_differ_in_their_settings(longskim, tiny, tmp_path):
    place = ["--cache-dir", tmp_path]
    for flag in ["--draft=0", "--precision=exact", "--quantize=int8"]:
        longskim("run", tiny("glm-5.2"), "Hello", "--max-tokens=1", "--threads=1", flag, *place)
    rows = json.loads(longskim("cache", "--json", *place).stdout)["models"]
    expected = {"fast", "exact, draft layers", "fast, int8, draft layers"}
    assert {row["settings"] for row in rows} == expected
    assert "fast, int8" in longskim("cache", *place).stdout
