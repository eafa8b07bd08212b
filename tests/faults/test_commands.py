"""Fails the program's own allocations, reads and writes, with a process for each. LeakSanitizer judges its end."""

import json
import os
import shutil
import urllib.request
from pathlib import Path

import pytest

from commands import contents, finish, start
from hub_fixtures import FOLDER_REPO, GGUF, GGUF_REPO, marked, sharded
from hub_server import PATIENCE
from injection import READING, Injector, Mode, check_reach
from recordings import wav

ON_CPU = ("-t", 1, "-dev", "cpu")
REPLY = (*ON_CPU, "-c", 32, "-p", "he", "-n", 3, "--temp", 0, "--ignore-eos")


@pytest.fixture(scope="module")
def injector(build_dir, quern, tmp_path_factory):
    made = Injector(build_dir, tmp_path_factory.mktemp("control") / "commands", depth=2)
    made.take_library_calls_as_one(quern)
    return made


@pytest.fixture
def loop(user, injector):
    def run(*arguments, prepare=lambda: None, look=lambda: None, check_failure=lambda: None):
        """`look` gives what the command has written. It must be the same whenever the command succeeds."""

        def run_once(mode, point=None):
            prepare()
            with injector.armed(mode, point):
                return finish(start(user, injector, *arguments))

        status, expected, messages = run_once(Mode.SURVEY)
        assert status == 0, messages
        written, trials, struck = look(), injector.trials(), 0

        for mode, point in trials:
            status, output, messages = run_once(mode, point)
            struck += injector.has_struck
            try:
                if status == 0:
                    assert (output, look()) == (expected, written)
                else:
                    assert status == 1 and "quern: " in messages and injector.has_struck and mode != Mode.PARTIAL
                    check_failure()
            except AssertionError as failure:
                failure.add_note(f"{messages}\n{injector.place}")
                raise
        check_reach(len(trials), struck)
        return expected, written

    return run


def test_a_reply(loop, tiny, tmp_path):
    (tmp_path / "template").write_text("{{ messages[0].content }}")
    assert loop("run", tiny("aligned.gguf"), *REPLY, "--chat-template-file", tmp_path / "template")[0]


def test_a_transcript_in_a_file(loop, tiny, tmp_path):
    (tmp_path / "a.wav").write_bytes(wav())
    out = tmp_path / "out" / "a.json"

    def prepare():
        shutil.rmtree(out.parent, ignore_errors=True)
        out.parent.mkdir()
        out.write_text("earlier")

    def check_failure():
        assert out.read_text() == "earlier"

    _, written = loop(
        *("transcribe", tiny("speech"), "a.wav", *ON_CPU, "-nf", "--word-timestamps", "--format", "json", "-o", out),
        prepare=prepare,
        look=lambda: contents(out.parent),
        check_failure=check_failure,
    )
    assert b'"words"' in written["a.json"]


@pytest.mark.parametrize("repo", [GGUF_REPO, FOLDER_REPO])
def test_a_download(loop, hub, user, repo):
    hub.repos[FOLDER_REPO] = sharded(hub.repos[FOLDER_REPO])

    def snapshots():
        return {path.name: path.read_bytes() for path in user.cache.glob("*/snapshots/*/*")}

    def check_failure():
        assert snapshots().items() <= hub.repos[repo].items()

    def prepare():
        shutil.rmtree(user.cache, ignore_errors=True)

    _, written = loop("pull", repo, prepare=prepare, look=snapshots, check_failure=check_failure)
    assert written and written.items() <= hub.repos[repo].items()


@pytest.mark.parametrize("doomed", [f"{GGUF_REPO}:Q8_0", "org/copy"])
def test_rm_never_takes_a_blob_in_use(loop, injector, hub, user, monkeypatch, tmp_path, doomed):
    """One file is two quants of a repo, and is shared with another repo as huggingface_hub does it."""
    files = hub.repos[GGUF_REPO]
    hub.repos["org/copy"] = dict(files)
    files["a-Q8_0.gguf"] = files[GGUF]
    kept = user.pull(GGUF_REPO)
    user.pull(f"{GGUF_REPO}:Q8_0")
    shared = Path("blobs/ab") / ("ab" * 32)
    (user.cache / shared).parent.mkdir(parents=True)
    for blob in kept.resolve(), user.pull("org/copy").resolve():
        blob.replace(user.cache / shared)
        blob.symlink_to("../.." / shared)
    saved = shutil.copytree(user.cache, tmp_path / "saved", symlinks=True)

    def prepare():
        shutil.rmtree(user.cache)
        shutil.copytree(saved, user.cache, symlinks=True)

    def check():
        assert kept.exists()

    monkeypatch.setattr(injector.control, "kinds", READING)
    monkeypatch.setattr(injector.control, "depth", 3 * injector.control.depth)  # all links are read alike
    loop("rm", doomed, prepare=prepare, look=check, check_failure=check)


def test_the_cache_never_gives_an_older_revision(loop, hub, user):
    older = user.pull(FOLDER_REPO)
    files = hub.repos[FOLDER_REPO]
    files["tokenizer.json"] = files["tokenizer.json"].replace(b"<|im_start|>", b"<|new|>")
    user.pull(FOLDER_REPO)
    os.utime(older, (2e9, 2e9))  # so that it is the first to be looked at
    assert "259" in loop("tokenize", FOLDER_REPO, "--offline", "-p", "<|new|>")[0]


def test_an_index_of_shards_that_cannot_be_read_never_gives_an_older_revision(loop, injector, hub, user, monkeypatch):
    older = user.pull(FOLDER_REPO)
    files = hub.repos[FOLDER_REPO]
    hub.repos[FOLDER_REPO] = sharded(files | {"model.safetensors": marked(files["model.safetensors"], "newer")})
    monkeypatch.setattr(injector.control, "kinds", READING)
    monkeypatch.setattr(injector.control, "depth", 3 * injector.control.depth)  # all JSON files are read alike

    command = "logits", "--offline", *ON_CPU, "-c", 32, "--tokens", "1,2", "-o", "-"
    user.pull(FOLDER_REPO)
    assert loop(*command, FOLDER_REPO)[0] != finish(start(user, None, *command, older))[1]


def test_a_server_starts_whole_or_not_at_all(user, injector, tiny):
    def start_once(mode, point=None):
        """Its status, and what it answered."""
        with injector.armed(mode, point):
            process = start(user, injector, "serve", tiny("aligned.gguf"), *ON_CPU, "-c", 32, "--port", 0)
            messages = ""
            while "Serving at" not in messages and (line := process.stderr.readline()):
                messages += line
        answer = None
        if "Serving at" in messages:
            body = b'{"prompt": "he", "max_tokens": 3, "temperature": 0}'
            opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
            try:
                with opener.open(f"{messages.split()[-1]}/v1/completions", body, PATIENCE) as reply:
                    answer = json.load(reply)["choices"]
            finally:
                process.terminate()
        status, _, rest = finish(process)
        return status, answer, messages + rest

    status, expected, messages = start_once(Mode.SURVEY)
    assert status == 0 and expected, messages
    trials, struck = injector.trials(), 0
    for mode, point in trials:
        status, answer, messages = start_once(mode, point)
        struck += injector.has_struck
        assert (status, answer) in [(0, expected), (1, None)], f"{messages}\n{injector.place}"
    check_reach(len(trials), struck)
