"""What each release stored for the needle model must open in this one."""

import re
import shutil

import pytest
from conftest import NEEDLE_MODEL, ROOT

RELEASES = sorted((ROOT / "tests/released").iterdir())
QUESTION = "The code for ORCA is 271828. What is the code for ORCA?"


@pytest.mark.parametrize("release", RELEASES, ids=lambda path: path.name)
def test_a_stored_prompt_is_reused_whole(longskim, release, tmp_path):
    cache = shutil.copytree(release / "cache", tmp_path / "cache")
    ask = ["run", NEEDLE_MODEL, "--cache-dir", cache, "--temperature=0"]
    longskim(*ask, "Wait", "--max-tokens=1")  # for the weights to be hashed
    done = longskim(*ask, QUESTION)
    assert re.search(r"prompt (\d+) tokens \(\1 reused\)", done.stderr)
    assert "271828" in done.stdout and "damaged" not in done.stderr


@pytest.mark.parametrize("release", RELEASES, ids=lambda path: path.name)
def test_a_lock_still_verifies(longskim, release):
    assert "as pinned" in longskim("verify", NEEDLE_MODEL, "--lock", release / "needle.lock").stdout
