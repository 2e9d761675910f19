"""`longskim download` when a transfer fails, resumes or is large."""

import contextlib
import os
import pty
import shutil
import signal
import time
from dataclasses import replace

import pytest
from downloading import MODEL, NAME, SHARD, SHARD_BYTES, contents
from mock_hub import Reply, refusal, without_headers
from serving import wait_until


def cut(at, stall=False):
    return lambda reply: replace(reply, cut_at=at, stall=stall)


def ranges(hub, pattern=SHARD_BYTES):
    return [request.headers["range"] for request in hub.seen(pattern)]


class TestFailures:
    @pytest.mark.parametrize(
        ("pattern", "reply", "code", "phrases"),
        [
            ("", refusal(401, "RepoNotFound"), 2, ["Check the name", "private", "HF_TOKEN"]),
            ("", Reply(403), 2, ["403", "mirror"]),
            ("resolve", refusal(403, "GatedRepo", "Ask us"), 2, ["Ask us", "Accept its terms"]),
            ("", refusal(401, "", "Invalid credentials in Authorization header"), 2, ["expired"]),
            ("", refusal(418, "", "a\x1b[2Jb"), 3, ["a?[2Jb"]),
            ("", Reply(body=b"<html>Log in</html>"), 3, ["expected JSON", "HF_ENDPOINT"]),
            ("", Reply(302, {"Location": "/round"}), 3, ["more than 10 redirects"]),
            ("resolve", Reply(302, {"Location": "file:///dev/null"}), 3, ["no http or https"]),
            ("tree", Reply(200, {"Link": '<?again>; rel="next"'}, b"[]"), 3, ["that ends"]),
            ("", Reply(503, {"Retry-After": "0"}), 3, ["503", "try again"]),
            ("", Reply(429, {"Retry-After": "7200"}), 3, ["2 h 00 min"]),
            (SHARD_BYTES, Reply(206, {"Content-Range": "bytes 7-7/300000"}, b"x"), 3, ["range"]),
            (SHARD_BYTES, Reply(body=bytes(300_001)), 3, ["more than the 300000 bytes"]),
        ],
    )
    def test_cause_is_named_and_the_next_run_works(self, user, hub, pattern, reply, code, phrases):
        hub.always(pattern, reply)
        user.download(code=code)
        assert all(phrase in user.said for phrase in phrases), user.said
        hub.heal()
        assert contents(user.download()) == MODEL

    def test_hub_is_down(self, user, hub):
        hub.close()
        user.download(code=3)
        assert hub.url in user.said

    def test_blocked_storage_is_named_without_the_signature(self, user, hub):
        hub.always("storage", Reply(403))
        user.download(code=3)
        assert hub.storage_url in user.said and "hush" not in user.said

    def test_passing_errors_are_retried(self, user, hub):
        hub.next("/revision/", Reply(500))
        hub.next("/tree/", cut(10))
        hub.next(SHARD_BYTES, Reply(502))
        assert contents(user.download()) == MODEL

    def test_rate_limit_is_waited_out(self, user, hub):
        hub.next("/revision/", Reply(429, {"RateLimit": '"api";r=0;t=1'}))
        start = time.monotonic()
        user.download()
        assert time.monotonic() - start >= 1

    def test_wrong_bytes_never_enter_the_cache(self, user, hub):
        hub.always(SHARD_BYTES, lambda reply: replace(reply, body=reply.body[::-1]))
        user.download(code=1)
        assert SHARD in user.said and "wrong hash" in user.said
        assert not user.blob(SHARD).exists() and not user.partial(SHARD).exists()
        assert not (user.repository / "refs").exists()

    def test_one_failure_stops_the_other_files(self, user, hub):
        hub.always("storage", cut(10, stall=True))
        hub.always(SHARD_BYTES, Reply(404))
        user.download(code=3, HF_HUB_DOWNLOAD_TIMEOUT="1e9")
        assert "404" in user.said


class TestResume:
    def test_after_broken_connections_while_they_make_progress(self, user, hub):
        hub.always(SHARD_BYTES, cut(30_000))
        assert contents(user.download()) == MODEL
        assert ranges(hub) == [f"bytes={first}-299999" for first in range(0, 300_000, 30_000)]

    def test_after_silence(self, user, hub):
        hub.next(SHARD_BYTES, cut(1000, stall=True))
        assert contents(user.download(HF_HUB_DOWNLOAD_TIMEOUT="0.5")) == MODEL
        assert ranges(hub)[-1] == "bytes=1000-299999"

    def test_after_ctrl_c(self, user, hub):
        hub.next(SHARD_BYTES, cut(1000, stall=True))
        process, partial = user.start(HF_HUB_DOWNLOAD_TIMEOUT="1e9"), user.partial(SHARD)
        wait_until(lambda: partial.exists() and partial.stat().st_size == 1000)
        process.send_signal(signal.SIGINT)
        assert process.wait(timeout=120) == 130
        assert contents(user.download()) == MODEL
        assert ranges(hub) == ["bytes=0-299999", "bytes=1000-299999"]

    @pytest.mark.parametrize("left", [b"damaged", bytes(400_000)], ids=["damaged", "too long"])
    def test_from_a_bad_partial_file(self, user, left):
        user.leave_partial(SHARD, left)
        assert contents(user.download()) == MODEL

    def test_from_a_server_that_ignores_ranges(self, user, hub):
        hub.honours_ranges = False
        user.leave_partial(SHARD, MODEL[SHARD][:1000])
        assert contents(user.download()) == MODEL
        assert len(ranges(hub)) == 1

    def test_ranges_are_bounded_and_an_expired_address_is_renewed(self, user, hub):
        size = (64 << 20) + 5
        hub.publish(MODEL | {SHARD: bytes(size)})
        hub.next(SHARD_BYTES, lambda reply: reply, Reply(403))
        assert (user.download() / SHARD).stat().st_size == size
        assert ranges(hub) == ["bytes=0-67108863"] + ["bytes=67108864-67108868"] * 2
        assert len(hub.seen(f"resolve/.*{SHARD}")) == 2
        shutil.rmtree(user.cache)


class TestSize:
    @pytest.fixture
    def large(self, user, hub):
        """A shard of over 20 GB, whose transfer ends with exit code 3 if it ever starts."""
        if shutil.disk_usage(user.home).free < 22e9:
            pytest.skip("the question is only asked where the download would fit")
        hub.claimed_sizes[SHARD] = 20_000_000_000
        hub.always(SHARD_BYTES, Reply(403))

    @pytest.fixture
    def sizes_withheld(self, hub):
        hub.always("/tree/", Reply(400))
        hub.always("^hub", without_headers("X-Linked-Size"))
        hub.always("HEAD", lambda reply: replace(reply, sized=False))

    @pytest.mark.usefixtures("sizes_withheld")
    def test_weights_of_unknown_size_stop_at_20_gb(self, user, hub):
        length = 20_000_000_001
        user.leave_partial(SHARD, b"")
        os.truncate(user.partial(SHARD), length)
        hub.always(SHARD_BYTES, Reply(403))
        user.download(code=2)
        assert "passes 20 GB" in user.said and "--yes" in user.said
        assert user.partial(SHARD).stat().st_size == length
        user.download("--yes", code=3)

    @pytest.mark.usefixtures("sizes_withheld")
    def test_weights_of_unknown_size_stop_as_they_pass_20_gb(self, user, hub):
        length, rest = 20_000_000_000 - (1 << 20), bytes(8 << 20)
        user.leave_partial(SHARD, b"")
        os.truncate(user.partial(SHARD), length)
        span = f"bytes {length}-{length + len(rest) - 1}/*"
        hub.always(SHARD_BYTES, Reply(206, {"Content-Range": span}, rest))
        user.download(code=2)
        assert "passes 20 GB" in user.said
        assert length < user.partial(SHARD).stat().st_size < length + len(rest)

    @pytest.mark.usefixtures("sizes_withheld")
    def test_huge_file_of_unknown_size_beside_the_weights_is_refused(self, user, hub):
        length = 256 << 20
        user.leave_partial("config.json", b"")
        os.truncate(user.partial("config.json"), length)
        rest = Reply(206, {"Content-Range": f"bytes {length}-{length}/*"}, b"x")
        hub.always("GET /cached/.*/config.json", rest)
        user.download("--yes", code=2)
        assert "config.json" in user.said and "at most 256.0 MiB" in user.said
        assert not user.partial("config.json").exists()

    def test_free_disk_is_checked_first(self, user, hub):
        if shutil.disk_usage(user.home).free >= 1 << 45:
            pytest.skip("any file fits on this disk")
        hub.claimed_sizes[SHARD] = 1 << 45
        user.download("--yes", code=2)
        assert "needs 32.0 TiB" in user.said and "HF_HUB_CACHE" in user.said
        assert not hub.seen("storage")

    @pytest.mark.parametrize("command", ["download", "render"])
    @pytest.mark.parametrize("path", ["config.json", "chat_template.jinja"])
    def test_huge_file_beside_the_weights_is_refused(self, user, hub, longskim, command, path):
        hub.claimed_sizes[path] = 1 << 30
        said = longskim(command, NAME, code=2, env=user.env).stderr
        assert path in said and "found 1.0 GiB, expected at most 256.0 MiB" in said
        assert not hub.seen("resolve")

    @pytest.mark.usefixtures("large")
    def test_above_20_gb_without_a_terminal(self, user, hub):
        user.download(code=2)
        assert "18.6 GiB" in user.said and "--yes" in user.said
        assert not hub.seen("storage")
        user.download("--yes", code=3)

    @pytest.mark.usefixtures("large")
    @pytest.mark.parametrize(("typed", "code"), [(b"\n", 2), (b"no\n", 2), (b"Y\n", 3)])
    def test_above_20_gb_on_a_terminal(self, user, hub, typed, code):
        keyboard, terminal = pty.openpty()
        os.write(keyboard, typed)
        assert user.start(stdin=terminal, stderr=terminal).wait(timeout=120) == code
        assert bool(hub.seen(SHARD_BYTES)) == (code == 3)
        os.close(terminal)
        shown = b""
        with contextlib.suppress(OSError):  # how a terminal with no other end says it is empty
            while piece := os.read(keyboard, 4096):
                shown += piece
        os.close(keyboard)
        assert b"Download 18.6 GiB? [y/N]" in shown

    @pytest.mark.parametrize("hidden", ["0", "1"])
    def test_progress_bar(self, user, hub, hidden):
        hub.next(SHARD_BYTES, Reply(503, {"Retry-After": "1"}), cut(1000))
        user.download(HF_HUB_DISABLE_PROGRESS_BARS=hidden)
        assert ("% of 488.3 KiB" in user.said) == (hidden == "0"), user.said
