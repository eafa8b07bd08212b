"""The cache: where it is, starting with no network, updating and repairing, `list` and `rm`."""

import os
import shutil
from pathlib import Path

import pytest

from hub_fixtures import FOLDER_REPO, GGUF, GGUF_REPO, marked, sharded
from hub_server import checksum, commit_of

Q8 = "tiny-Q8_0.gguf"


@pytest.fixture
def two_quants(hub, user):
    hub.repos[GGUF_REPO][Q8] = marked(hub.repos[GGUF_REPO][GGUF], "Q8")
    return user.pull(GGUF_REPO), user.pull(f"{GGUF_REPO}:Q8_0")


@pytest.mark.parametrize(
    ("variables", "folder"),
    [
        ({"HF_HUB_CACHE": "~/a", "HF_HOME": "~/b", "XDG_CACHE_HOME": "~/c"}, "a"),
        ({"HF_HUB_CACHE": "", "HF_HOME": "b", "XDG_CACHE_HOME": "~/c"}, "b/hub"),
        ({"HF_HUB_CACHE": "", "XDG_CACHE_HOME": "~/c"}, "c/huggingface/hub"),
        ({"HF_HUB_CACHE": ""}, ".cache/huggingface/hub"),
    ],
)
def test_the_layout_is_the_standard_one(hub, user, variables, folder):
    user.environment |= variables
    user.pull(FOLDER_REPO)

    files = hub.repos[FOLDER_REPO]
    repo = user.home / folder / "models--org--tiny"
    assert (repo / "refs/main").read_text() == commit_of(files)
    links = {path.name: os.readlink(path) for path in (repo / "snapshots" / commit_of(files)).iterdir()}
    assert links == {name: f"../../blobs/{checksum(name, content)}" for name, content in files.items()}


@pytest.mark.parametrize(("name", "local"), [(FOLDER_REPO, "tiny"), (GGUF_REPO, "tiny.gguf")])
def test_a_cached_model_starts_with_no_request(hub, user, hub_models, name, local):
    first = user.reply(name)
    hub.requests.clear()
    assert user.reply(name) == first == user.reply(hub_models / local)
    assert not hub.requests


def test_offline_mode_makes_no_request(hub, user):
    assert "offline mode" in user.refused("run", FOLDER_REPO, "-p", "hello", "--offline")
    user.environment["HF_HUB_OFFLINE"] = "True"
    assert "offline mode" in user.refused("run", FOLDER_REPO, "-p", "hello")
    assert "offline mode" in user.refused("pull", FOLDER_REPO)
    assert not hub.requests


@pytest.mark.parametrize("name", ["tokenizer.json", "tokenizer_config.json", "model-00002-of-00002.safetensors"])
def test_a_partial_snapshot_is_completed(hub, user, name):
    hub.repos[FOLDER_REPO] = sharded(hub.repos[FOLDER_REPO])
    link = user.pull(FOLDER_REPO) / name
    expected = user.reply(FOLDER_REPO)
    link.resolve().unlink()
    link.unlink()

    hub.requests.clear()
    assert user.reply(FOLDER_REPO) == expected
    assert hub.downloaded() == {name}


def test_a_snapshot_that_may_lack_optional_files_runs_with_the_hub_gone(hub, user):
    hub.repos[FOLDER_REPO].pop("generation_config.json", None)
    user.pull(FOLDER_REPO)
    shutil.rmtree(user.cache / "models--org--tiny/.no_exist")
    hub.close()
    output, messages = user.finish(user.start("run", FOLDER_REPO, "-p", "hello", "-n", "8", "--ignore-eos"), 0)
    assert output and "without generation_config.json" in messages


def test_a_missing_template_file_is_asked_for_only_if_there_is_no_other_template(hub, user):
    files = hub.repos[FOLDER_REPO]
    files.setdefault("generation_config.json", b"{}")
    files["chat_template.jinja"] = b"{{ messages[0].content }}"
    for config, expected in ((b'{"chat_template": "{{ messages }}"}', set()), (b"{}", {"chat_template.jinja"})):
        files["tokenizer_config.json"] = config
        link = user.pull(FOLDER_REPO) / "chat_template.jinja"
        link.resolve().unlink()
        hub.requests.clear()
        link.unlink()
        user.reply(FOLDER_REPO)
        assert hub.downloaded() == expected


def test_a_cache_copied_without_its_links_is_used(hub, user):
    user.pull(FOLDER_REPO)
    shutil.copytree(user.cache, user.home / "copy", ignore=shutil.ignore_patterns("blobs"))
    user.environment["HF_HUB_CACHE"] = str(user.home / "copy")
    hub.requests.clear()
    user.pull(FOLDER_REPO)
    assert user.reply(FOLDER_REPO)
    assert not hub.downloaded()


def test_pull_updates_and_fetches_only_what_changed(hub, user):
    old = user.pull(FOLDER_REPO)
    hub.repos[FOLDER_REPO]["config.json"] += b"\n"
    hub.requests.clear()
    new = user.pull(FOLDER_REPO)
    assert hub.downloaded() == {"config.json"}
    assert (old.parent.parent / "refs/main").read_text() == new.name != old.name
    assert list(user.listed()) == [FOLDER_REPO]


def test_an_update_that_fails_leaves_the_old_revision_in_use(hub, user):
    def refuse(reply):
        reply.status = 403

    expected = user.reply(FOLDER_REPO)
    hub.repos[FOLDER_REPO]["model.safetensors"] += b"more"
    hub.faults["model.safetensors"] = [refuse]
    assert "403" in user.refused("pull", FOLDER_REPO)
    assert user.reply(FOLDER_REPO, "--offline") == expected


def test_a_quant_from_an_older_commit_still_starts_offline(hub, user):
    expected = user.reply(GGUF_REPO)
    hub.repos[GGUF_REPO][Q8] = marked(hub.repos[GGUF_REPO][GGUF], "Q8")
    user.pull(f"{GGUF_REPO}:Q8_0")
    assert user.reply(GGUF_REPO, "--offline") == expected


@pytest.mark.parametrize("damage", [lambda content: content[:1000], lambda content: bytes(len(content))])
def test_pull_repairs_a_damaged_file(hub, user, damage):
    weights = user.pull(FOLDER_REPO) / "model.safetensors"
    weights.write_bytes(damage(weights.read_bytes()))
    user.pull(FOLDER_REPO)
    assert weights.read_bytes() == hub.repos[FOLDER_REPO]["model.safetensors"]


def test_list_shows_names_that_run_takes(user, two_quants):
    folder = user.pull(FOLDER_REPO)
    (user.cache / "datasets--org--text/snapshots/abc").mkdir(parents=True)
    listed = user.listed()
    assert [(name, columns[0]) for name, columns in listed.items()] == [
        (FOLDER_REPO, "safetensors"),
        (f"{GGUF_REPO}:Q4_K_M", "gguf"),
        (f"{GGUF_REPO}:Q8_0", "gguf"),
    ]
    for name, columns in listed.items():
        assert "incomplete" not in columns
        assert user.reply(name, "--offline")

    (folder / "model.safetensors").unlink()
    assert user.listed()[FOLDER_REPO][-1] == "incomplete"


def test_rm_of_a_quant_leaves_the_others(hub, user, two_quants):
    user.run("rm", f"{GGUF_REPO}:q8_0")
    assert list(user.listed()) == [f"{GGUF_REPO}:Q4_K_M"]
    assert user.blobs() == {checksum(GGUF, hub.repos[GGUF_REPO][GGUF])}

    user.run("rm", f"{GGUF_REPO}:Q4_K_M")
    assert not list(user.cache.glob("models--*"))


def test_rm_of_a_split_quant_takes_every_part_but_no_blob_in_use(hub, user):
    gguf = hub.repos[GGUF_REPO][GGUF]
    hub.repos[GGUF_REPO] |= {"Q8_0/a-00001-of-00002.gguf": gguf, "Q8_0/a-00002-of-00002.gguf": marked(gguf, "2")}
    kept = user.pull(GGUF_REPO)
    user.pull(f"{GGUF_REPO}:Q8_0")
    user.run("rm", f"{GGUF_REPO}:Q8_0")
    assert user.blobs() == {checksum(GGUF, gguf)}
    assert [path.name for path in kept.parent.rglob("*.gguf")] == [GGUF]


def test_rm_of_a_repo_leaves_other_repos(user, two_quants):
    user.pull(FOLDER_REPO)
    user.run("rm", FOLDER_REPO)
    assert [path.name for path in user.cache.glob("models--*")] == ["models--org--tiny-GGUF"]
    assert all(path.exists() for path in two_quants)


@pytest.mark.parametrize(
    ("name", "status", "words"),
    [
        ("org/other", 1, "not in the cache"),
        (f"{GGUF_REPO}:Q4_K", 1, "which has Q4_K_M, Q8_0"),
        (f"{FOLDER_REPO}:Q8_0", 1, "no such GGUF"),
        (f"{GGUF_REPO}:", 2, "not the name"),
        (f"hf.co/{GGUF_REPO}/tree/main/Q8_0", 2, "quern list"),
        ("../cache", 2, "not the name"),
    ],
)
def test_rm_of_anything_else_deletes_nothing(user, two_quants, name, status, words):
    user.pull(FOLDER_REPO)
    before = set(user.home.rglob("*"))
    assert words in user.refused("rm", name, status=status)
    assert set(user.home.rglob("*")) == before


@pytest.mark.parametrize("suffix", ["", ":Q4_K_M"])
@pytest.mark.parametrize("part", [".", "blobs", "blobs/*", "snapshots", "snapshots/*"])
def test_rm_follows_no_link_out_of_the_cache(user, part, suffix):
    repo = user.pull(GGUF_REPO).parents[2]
    moved = repo if part == "." else next(repo.glob(part))
    outside = user.home / "outside"
    shutil.copytree(repo, outside, symlinks=True)
    shutil.rmtree(moved) if moved.is_dir() else moved.unlink()
    moved.symlink_to(outside / moved.relative_to(repo))
    before = set(outside.rglob("*"))

    process = user.start("rm", GGUF_REPO + suffix)
    process.communicate(timeout=60)
    assert process.returncode in ((0, 1) if suffix else (0,))
    assert set(outside.rglob("*")) == before


def test_rm_frees_a_file_that_repos_share_with_the_last_of_them(hub, user):
    hub.repos["org/copy"] = hub.repos[GGUF_REPO]
    shared = Path("blobs/ab") / ("ab" * 32)
    (user.cache / shared).parent.mkdir(parents=True)
    for name in (GGUF_REPO, "org/copy"):
        blob = user.pull(name).resolve()
        blob.replace(user.cache / shared)
        blob.symlink_to("../.." / shared)

    user.run("rm", "org/copy")
    assert user.reply(GGUF_REPO, "--offline")
    user.run("rm", f"{GGUF_REPO}:Q4_K_M")
    assert not (user.cache / shared).exists()
