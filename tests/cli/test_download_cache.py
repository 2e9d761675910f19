"""What `longskim download` keeps in the cache, and shares there with other clients."""

import fcntl
import os
from pathlib import Path

import pytest
from downloading import INDEX, MODEL, NAME, NEWER, OTHER_SHARD, SHARD, SHARD_BYTES, UNREAD, contents
from mock_hub import Reply


class TestModelArgument:
    def test_folder_wins_over_hub_name(self, user, hub):
        (user.home / NAME).mkdir(parents=True)
        assert user.download() == Path(NAME)
        user.download("--update", code=2)
        assert "is a folder" in user.said
        assert not hub.requests

    @pytest.mark.parametrize(
        "model",
        ["./a", "../a", "/no/such", "a/b/c", "a/", "a", "", "a/b--c", "a/b@", "a/b@../../x"],
    )
    def test_missing_path_or_bad_name(self, user, hub, model):
        user.download(model=model, code=2)
        assert f"no folder '{model}'" in user.said
        assert not hub.requests

    @pytest.mark.parametrize(
        ("name", "remedy"), [("q4.gguf", "safetensors release"), ("config.json", "the folder")]
    )
    def test_file(self, user, name, remedy):
        (user.home / name).touch()
        user.download(model=name, code=2)
        assert remedy in user.said

    @pytest.mark.parametrize(
        ("files", "cause"),
        [
            (["tiny-Q4_K_M.gguf"], "GGUF files, and longskim reads the safetensors release"),
            (["config.json", "pytorch_model.bin"], "no model.safetensors"),
            (["model.safetensors"], "no config.json"),
        ],
    )
    def test_repository_of_another_kind(self, user, hub, files, cause):
        hub.publish(dict.fromkeys(files, b"{}"))
        user.download(code=2)
        assert cause in user.said
        assert not user.cache.exists()


class TestCache:
    @pytest.mark.parametrize("command", [["run", NAME, "Hi"], ["serve", NAME], ["bench", NAME]])
    def test_no_weights_are_fetched_to_run_an_unknown_family(self, user, hub, longskim, command):
        said = longskim(*command, code=2, env=user.env).stderr
        assert 'model_type is "tiny"' in said and not hub.seen("storage")

    def test_download_warns_of_an_unknown_family(self, user, hub, tiny):
        assert contents(user.download()) == MODEL and "cannot run the model" in user.said
        hub.publish(NEWER | {"config.json": (tiny("qwen3") / "config.json").read_bytes()})
        user.download("--update")
        assert "downloading" in user.said and "cannot run" not in user.said

    def test_fetches_only_what_the_engine_reads(self, user, commit):
        folder = user.download()
        assert folder == user.repository / "snapshots" / commit
        assert contents(folder) == MODEL
        assert "488.4 KiB in 7 files" in user.said
        assert os.readlink(folder / SHARD) == f"../../blobs/{user.blob(SHARD).name}"
        assert set((user.repository / "blobs").iterdir()) == {user.blob(path) for path in MODEL}
        refs = contents(user.repository / "refs")
        assert refs == {"main": commit.encode(), "longskim/main": commit.encode()}

    def test_unsharded_model(self, user, hub):
        files = {"config.json": b"{}", "model.safetensors": b"weights"}
        hub.publish(files | UNREAD)
        assert contents(user.download()) == files

    def test_files_with_the_same_bytes(self, user, hub):
        files = MODEL | {OTHER_SHARD: MODEL[SHARD]}
        hub.publish(files)
        assert contents(user.download()) == files
        assert len(hub.seen("storage GET")) == 1

    def test_revisions(self, user, hub, commit):
        newer = hub.publish(NEWER, ref="refs/pr/7")
        assert user.download(model=f"{NAME}@refs/pr/7").name == newer
        assert contents(user.download(model=f"{NAME}@{commit}")) == MODEL
        assert contents(user.download(model=f"{NAME}@refs/pr/7", HF_HUB_OFFLINE="1")) == NEWER
        user.download(model=f"{NAME}@v9", code=2)
        assert "no such revision" in user.said and "v9" in user.said

    def test_keeps_its_commit_until_updated(self, user, hub):
        first = user.download()
        newer = hub.publish(NEWER)
        (user.repository / "refs/main").write_text(newer)
        hub.heal()
        assert user.download() == first
        assert (hub.requests, user.said) == ([], "")

        second = user.download("--update")
        assert (second.name, contents(second), contents(first)) == (newer, NEWER, MODEL)
        assert len(hub.seen("storage GET")) == 1
        assert user.download() == second

    def test_failed_update_leaves_the_old_commit(self, user, hub):
        first = user.download()
        hub.publish(NEWER)
        hub.always("storage", Reply(403))
        user.download("--update", code=3)
        assert user.download() == first

    def test_mends_at_the_same_commit(self, user, hub):
        folder = user.download()
        hub.publish(NEWER)
        os.truncate(user.blob(SHARD), 5)
        user.blob(OTHER_SHARD).unlink()
        (folder / "tokenizer.json").unlink()
        user.download(code=2, HF_HUB_OFFLINE="1")
        assert SHARD in user.said and OTHER_SHARD in user.said
        assert contents(user.download()) == MODEL

    @pytest.mark.parametrize("path", [SHARD, INDEX])
    def test_update_finds_damage_of_the_same_size(self, user, path):
        user.download()
        user.blob(path).write_bytes(bytes(len(MODEL[path])))
        assert contents(user.download("--update")) == MODEL

    def test_does_not_trust_the_name_of_a_blob(self, user):
        user.blob(SHARD).parent.mkdir(parents=True)
        user.blob(SHARD).write_bytes(bytes(len(MODEL[SHARD])))
        assert contents(user.download()) == MODEL

    @pytest.mark.parametrize("switch", ["HF_HUB_OFFLINE", "TRANSFORMERS_OFFLINE"])
    def test_offline_mode(self, user, hub, switch):
        user.download(code=2, **{switch: "True"})
        assert switch in user.said
        assert not hub.requests
        assert user.download() == user.download(**{switch: "on"})
        user.download("--update", code=2, **{switch: "1"})

    @pytest.mark.parametrize(
        ("env", "cache"),
        [
            ({"XDG_CACHE_HOME": "~/x"}, "x/huggingface/hub"),
            ({"XDG_CACHE_HOME": "~/x", "HF_HOME": "$HOME/${PART}s", "PART": "p"}, "ps/hub"),
            ({"HF_HOME": "~/x", "HUGGINGFACE_HUB_CACHE": "old"}, "old"),
            ({"HUGGINGFACE_HUB_CACHE": "old", "HF_HUB_CACHE": "~/$UNSET"}, "$UNSET"),
        ],
    )
    def test_cache_variables(self, user, env, cache):
        assert user.download(**env).parents[2] == user.home / cache

    @pytest.mark.parametrize(
        ("name", "value"),
        [
            ("HF_ENDPOINT", "mirror"),
            ("HF_HUB_ETAG_TIMEOUT", "soon"),
            ("HF_TOKEN", "hush\nhush"),
            ("HF_HOME", "/dev/null"),
        ],
    )
    def test_bad_variable_is_named(self, user, name, value):
        user.download(code=2, **{name: value})
        assert name in user.said and "hush" not in user.said

    def test_without_symlinks(self, user):
        user.blob(SHARD).parent.mkdir(parents=True)
        user.blob(SHARD).write_bytes(MODEL[SHARD])
        folder = user.download(HF_HUB_DISABLE_SYMLINKS="1")
        assert contents(folder) == MODEL
        assert not any(path.is_symlink() for path in folder.rglob("*"))
        assert list((user.repository / "blobs").iterdir()) == [user.blob(SHARD)]

    def test_waits_for_another_writer(self, user, hub):
        lock = user.cache / ".locks" / user.repository.name / f"{user.blob(SHARD).name}.lock"
        lock.parent.mkdir(parents=True)
        with lock.open("w") as held:
            fcntl.flock(held, fcntl.LOCK_EX)
            process = user.start()
            assert any("waiting" in line for line in process.stderr)
            user.blob(SHARD).write_bytes(MODEL[SHARD])
        assert contents(Path(process.stdout.read().strip())) == MODEL
        assert not hub.seen(SHARD_BYTES)


class TestOtherClients:
    def test_python_accepts_our_cache(self, user):
        folder = user.download()
        printed = user.python(
            "scan = hf.scan_cache_dir()\n"
            "assert not scan.warnings, scan.warnings\n"
            f"assert [repo.nb_files for repo in scan.repos] == [{len(MODEL)}]\n"
            f"print(hf.hf_hub_download('{NAME}', '{SHARD}'))",
            HF_HUB_OFFLINE="1",
        )
        assert Path(printed) == folder / SHARD

    def test_pythons_snapshot_is_reused_and_pinned(self, user, hub):
        folder = Path(user.python(f"print(hf.snapshot_download('{NAME}'))"))
        hub.heal()
        assert user.download() == folder
        assert not hub.seen("resolve")
        assert not hub.requests or not (user.repository / "trees").exists()
        (user.repository / "refs/main").write_text(hub.publish(NEWER))
        assert user.download() == folder

    def test_snapshot_without_tokenizer_is_completed_once(self, user, hub, commit):
        user.leave_foreign_snapshot(commit, set(MODEL) - {"tokenizer.json"})
        hub.publish(NEWER)
        assert contents(user.download()) == MODEL
        assert len(hub.seen("resolve")) == 1
        hub.heal()
        user.download()
        assert not hub.requests

    @pytest.mark.parametrize("offline", ["0", "1"])
    def test_snapshot_runs_without_the_hub(self, user, hub, commit, offline):
        folder = user.leave_foreign_snapshot(commit, MODEL)
        hub.close()
        assert user.download(HF_HUB_OFFLINE=offline) == folder
        assert "without generation_config.json" in user.said

    def test_snapshot_without_weights_holds_nothing_back(self, user, hub, commit):
        user.leave_foreign_snapshot(commit, ["config.json"])
        hub.publish(NEWER)
        assert contents(user.download()) == NEWER
        assert (user.repository / "refs/main").read_text() == commit

    def test_cache_that_cannot_take_our_ref(self, user, commit):
        folder = user.leave_foreign_snapshot(commit, MODEL)
        (user.repository / "refs/longskim").touch()  # read-only modes would not stop root
        assert user.download(HF_HUB_OFFLINE="1") == folder
