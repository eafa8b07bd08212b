"""Quern and huggingface_hub use each other's downloads and locks."""

import subprocess
from pathlib import Path

import pytest
from huggingface_hub import _CACHED_NO_EXIST, hf_hub_download, scan_cache_dir, snapshot_download, try_to_load_from_cache
from huggingface_hub.utils import WeakFileLock

from hub_fixtures import FOLDER_REPO, GGUF, GGUF_REPO, marked, sharded
from hub_server import checksum


@pytest.fixture
def place(hub, user):
    """Arguments that keep huggingface_hub to the loopback hub and the test's cache."""
    return {"cache_dir": user.cache, "endpoint": hub.url, "token": False}


def test_huggingface_hub_uses_what_quern_fetched(hub, user, place):
    folder = user.pull(FOLDER_REPO)
    gguf = user.pull(GGUF_REPO)
    hub.requests.clear()

    assert Path(snapshot_download(FOLDER_REPO, local_files_only=True, **place)) == folder
    assert Path(snapshot_download(FOLDER_REPO, **place)) == folder
    assert Path(hf_hub_download(GGUF_REPO, GGUF, **place)) == gguf
    assert not hub.downloaded()
    assert try_to_load_from_cache(FOLDER_REPO, "special_tokens_map.json", user.cache) is _CACHED_NO_EXIST


def test_quern_uses_what_huggingface_hub_fetched(hub, user, place, hub_models):
    hub.repos[FOLDER_REPO] = sharded(hub.repos[FOLDER_REPO])
    hub.repos[FOLDER_REPO].pop("generation_config.json", None)
    snapshot_download(FOLDER_REPO, **place)
    hf_hub_download(GGUF_REPO, GGUF, **place)
    hub.requests.clear()

    assert user.reply(FOLDER_REPO, "--offline") == user.reply(FOLDER_REPO) == user.reply(hub_models / "tiny")
    assert user.reply(GGUF_REPO) == user.reply(hub_models / "tiny.gguf")
    assert list(user.listed()) == [FOLDER_REPO, f"{GGUF_REPO}:Q4_K_M"]
    assert not hub.requests


def test_quern_completes_what_huggingface_hub_began(hub, user, place, hub_models):
    fetched = {"config.json", "model.safetensors"}
    snapshot_download(FOLDER_REPO, allow_patterns=list(fetched), **place)
    hub.requests.clear()
    assert user.reply(FOLDER_REPO) == user.reply(hub_models / "tiny")
    assert hub.downloaded() == set(hub.repos[FOLDER_REPO]) - fetched


def test_the_cache_scans_clean_after_pull_and_rm(hub, user):
    gguf = hub.repos[GGUF_REPO][GGUF]
    user.pull(GGUF_REPO)
    hub.repos[GGUF_REPO]["Q8_0/tiny-Q8_0.gguf"] = marked(gguf, "Q8")
    user.pull(f"{GGUF_REPO}:Q8_0")

    for size in (2 * len(gguf), len(gguf)):
        scan = scan_cache_dir(user.cache)
        assert (scan.warnings, scan.size_on_disk) == ([], size)
        user.run("rm", f"{GGUF_REPO}:Q8_0" if size > len(gguf) else GGUF_REPO)


def test_quern_waits_for_the_lock_of_huggingface_hub(hub, user):
    lock = user.cache / ".locks/models--org--tiny-GGUF" / f"{checksum(GGUF, hub.repos[GGUF_REPO][GGUF])}.lock"
    lock.parent.mkdir(parents=True)
    with WeakFileLock(lock):
        process = user.start("pull", GGUF_REPO)
        assert "waiting for another program" in process.stderr.readline()
        assert not hub.downloaded()
    user.finish(process, 0)


def test_a_gguf_split_by_llama_cpp_is_fetched_and_runs(hub, user, hub_models, llama_cpp, tmp_path):
    command = [llama_cpp / "llama-gguf-split", "--split-max-tensors", "8", hub_models / "tiny.gguf", tmp_path / "a-F32"]
    subprocess.run(command, check=True, capture_output=True)
    hub.repos[GGUF_REPO] = {f"F32/{path.name}": path.read_bytes() for path in tmp_path.glob("*.gguf")}
    assert len(hub.repos[GGUF_REPO]) > 1
    assert user.reply(f"{GGUF_REPO}:F32") == user.reply(hub_models / "tiny.gguf")
