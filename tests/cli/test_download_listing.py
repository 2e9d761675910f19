"""How `longskim download` asks a hub for a model's files, and where its token goes."""

from dataclasses import replace

import pytest
from downloading import INDEX, MODEL, NAME, OTHER_SHARD, SHARD, contents, index_of
from mock_hub import Reply, without_headers


def edit_body(old, new):
    return lambda reply: replace(reply, body=reply.body.replace(old, new))


def with_header(name, value):
    return lambda reply: replace(reply, headers=reply.headers | {name: value})


class TestToken:
    def test_goes_to_the_endpoint_only(self, user, hub):
        hub.page_size, hub.next_page_host = 4, hub.storage_url
        user.download(HF_TOKEN=" hf_hush\n")
        sent = {(r.host, r.headers.get("authorization")) for r in hub.requests}
        assert sent == {("hub", "Bearer hf_hush"), ("storage", None)}
        assert not hub.seen("storage GET /api")

    def test_does_not_follow_a_mirror_to_another_hub(self, user, hub):
        hub.always("hub .*/tree/", Reply(404))
        for path in MODEL.keys() - {OTHER_SHARD}:
            there = f"{hub.storage_url}/{NAME}/resolve/main/{path}"
            hub.always(f"hub .*/resolve/.*/{path}", Reply(308, {"Location": there}))
        assert contents(user.download(HF_TOKEN="hf_hush")) == MODEL
        assert "no hash" not in user.said
        assert {r.headers.get("authorization") for r in hub.seen("storage")} == {None}

    @pytest.mark.parametrize("looks_like_the_hub", [False, True])
    def test_does_not_follow_a_redirected_listing(self, user, hub, looks_like_the_hub):
        host = hub.storage_url
        if looks_like_the_hub:  # whose address is then only a user's name and password
            host = host.replace("http://", f"{hub.url}@")
        there = f"{host}/api/models/{NAME}/revision/main"
        hub.always("^hub .*/revision/", Reply(307, {"Location": there}))
        assert contents(user.download(HF_TOKEN="hf_hush")) == MODEL
        assert hub.seen("storage GET /api")
        assert not [r for r in hub.seen("^storage") if "hf_hush" in str(r.headers)]

    @pytest.mark.parametrize(
        ("env", "sent"),
        [
            ({}, "Bearer from_home"),
            ({"HF_TOKEN_PATH": "~/other"}, "Bearer from_path"),
            ({"HF_TOKEN_PATH": "~/other", "HUGGING_FACE_HUB_TOKEN": "old"}, "Bearer old"),
            ({"HUGGING_FACE_HUB_TOKEN": "old", "HF_TOKEN": "new"}, "Bearer new"),
            ({"HF_TOKEN": "new", "HF_HUB_DISABLE_IMPLICIT_TOKEN": "yes"}, None),
        ],
    )
    def test_sources(self, user, hub, env, sent):
        user.cache.mkdir(parents=True)
        (user.cache.parent / "token").write_text("from_home\n")
        (user.home / "other").write_text("from_path")
        user.download(**env)
        assert {r.headers.get("authorization") for r in hub.seen("^hub")} == {sent}


class TestListing:
    def test_pages_on_a_mirror_with_a_path(self, user, hub):
        hub.prefix, hub.page_size = "/mirror/hf", 3
        assert contents(user.download(HF_ENDPOINT=f"{hub.url}/mirror/hf/")) == MODEL
        assert len(hub.seen("/tree/")) == 4
        assert not hub.seen("HEAD")

    @pytest.mark.parametrize("variable", ["http_proxy", "HTTP_PROXY"])
    def test_through_a_proxy(self, user, hub, variable):
        assert contents(user.download(**{variable: hub.storage_url})) == MODEL
        assert hub.seen(f"storage GET {hub.url}/api/") and not hub.seen("^hub")

    def test_renamed_repository(self, user, hub):
        hub.former_name = "maker/old"
        assert contents(user.download(model="maker/old", HF_TOKEN="hf_hush")) == MODEL
        assert all("authorization" in request.headers for request in hub.seen(NAME))

    @pytest.mark.parametrize("absent", ["/tree/", "/api/"])
    def test_mirror_with_fewer_routes(self, user, hub, absent):
        hub.always(absent, Reply(404))
        assert contents(user.download()) == MODEL
        assert all(user.blob(path).exists() for path in MODEL)

    @pytest.mark.parametrize("mask", [b"*" * 64, b"../" * 20 + b"evil"])
    def test_unusable_hash_is_asked_for_again(self, user, hub, mask):
        hub.always("/tree/", edit_body(user.blob(SHARD).name.encode(), mask))
        assert contents(user.download()) == MODEL
        assert user.blob(SHARD).exists()

    def test_proxy_that_drops_hashes_and_sizes(self, user, hub):
        hub.always("/tree/", Reply(400))
        hub.always("^hub", without_headers("X-Linked-Etag", "X-Linked-Size", "ETag"))
        hub.always("", lambda reply: replace(reply, sized=False))
        assert contents(user.download()) == MODEL
        assert "no hash" in user.said and "no size" in user.said

    def test_proxy_that_hides_the_commit(self, user, hub, commit):
        hub.always("/api/", Reply(404))
        hub.always("", without_headers("X-Repo-Commit"))
        user.download(code=3)
        assert "@COMMIT" in user.said
        assert contents(user.download(model=f"{NAME}@{commit}")) == MODEL

    @pytest.mark.parametrize("shard", ["../" * 6 + "out.safetensors", "{home}/out.safetensors"])
    def test_index_cannot_leave_the_cache(self, user, hub, shard):
        shard = shard.format(home=user.home)
        hub.publish(MODEL | {INDEX: index_of(SHARD, shard), shard: b"out"})
        user.download(code=2)
        assert "inside the model's folder" in user.said
        assert not list(user.home.parent.rglob("out.safetensors"))

    def test_commit_cannot_leave_the_cache(self, user, hub, commit):
        hub.always("/revision/", edit_body(commit.encode(), b"../../../../out"))
        user.download(code=3)
        assert not list(user.home.iterdir())

    def test_commit_in_a_header_cannot_leave_the_cache(self, user, hub):
        hub.always("/api/", Reply(404))
        hub.always("HEAD", with_header("X-Repo-Commit", "../../../../out"))
        user.download(code=3)
        assert not list(user.home.iterdir())

    def test_hash_in_a_header_cannot_leave_the_cache(self, user, hub):
        hub.always("/tree/", Reply(404))
        hub.always("HEAD", with_header("X-Linked-Etag", '"../../../../../out"'))
        assert contents(user.download()) == MODEL
        assert [path.name for path in user.home.iterdir()] == [".cache"]

    def test_listed_path_cannot_leave_the_cache(self, user, hub):
        hub.publish(MODEL | {"../" * 6 + "config.json": b"out"})
        assert contents(user.download()) == MODEL
        assert [path.name for path in user.home.iterdir()] == [".cache"]

    def test_absent_shards_are_all_named(self, user, hub):
        hub.publish(MODEL | {INDEX: index_of(SHARD, "a.safetensors", "b.safetensors")})
        user.download(code=2)
        assert "a.safetensors, b.safetensors" in user.said
