"""Kills a download, a `quantize` and a cache write among their writes, and stops one there while a second runs."""

import contextlib
import os
import random
import shutil
import signal
import subprocess

import pytest

from commands import contents, finish, start
from hub_fixtures import FOLDER_REPO, GGUF, GGUF_REPO, wait_until
from injection import IS_EXHAUSTIVE, WRITING, Injector, Mode, check_reach

SAMPLES = 5  # points of each test, unless all are tried
LOGITS = ("-t", "1", "-dev", "cpu", "-c", "32", "--tokens", "1,2,3", "-o", "-")


class Download:
    def __init__(self, user, hub, repo):
        self.user, self.folder, self.files = user, user.cache, hub.repos[repo]
        self.command = ("pull", repo)
        self.use = ("logits", repo, "--offline", *LOGITS)

    def check(self, is_whole):
        """What has its name is whole, and the model is either right or refused."""
        for path in self.folder.glob("*/snapshots/*/*"):
            assert path.read_bytes() == self.files[path.name]
        for path in self.folder.glob("*/blobs/*"):
            assert path.read_bytes() in self.files.values() or (path.suffix == ".incomplete" and not is_whole)


class Quantize:
    def __init__(self, user, model):
        self.folder = user.home / "out"
        self.command = ("quantize", model, self.folder / "out.gguf", "Q8_0", "-t", "1")
        self.use = None
        self.expected = None

    def check(self, is_whole):
        found = contents(self.folder)
        self.expected = self.expected or found
        assert found == self.expected if is_whole else found.get("out.gguf") in (None, self.expected["out.gguf"])


class CacheWrite:
    def __init__(self, user, model):
        self.folder = user.home / "weights"
        self.command = ("logits", model, *LOGITS, "--quant", "Q8_0", "--model-cache", self.folder)
        self.use = None

    def check(self, is_whole):
        assert not is_whole or [path.suffix for path in self.folder.iterdir()] == [".weights"]


@pytest.fixture(params=["download", "download-folder", "quantize", "cache"])
def job(request, user, hub, tiny):
    if request.param.startswith("download"):
        return Download(user, hub, FOLDER_REPO if "folder" in request.param else GGUF_REPO)
    return (Quantize if request.param == "quantize" else CacheWrite)(user, tiny("aligned.gguf"))


@pytest.fixture
def injector(build_dir, tmp_path):
    made = Injector(build_dir, tmp_path / "control", depth=0)
    made.control.kinds = WRITING
    return made


def empty(folder):
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir()


def survey(user, injector, job, seed):
    """The output of a run that is left alone, and the points to try."""
    empty(job.folder)
    with injector.armed(Mode.SURVEY):
        status, output, messages = finish(start(user, injector, *job.command))
    assert status == 0, messages
    job.check(is_whole=True)
    points = [group.first for group in injector.groups()]
    return output, points if IS_EXHAUSTIVE else random.Random(seed).sample(points, SAMPLES)


def check_clean_run(process, expected):
    status, output, messages = finish(process)
    assert (status, output) == (0, expected) and "damaged" not in messages, messages


def test_what_a_kill_leaves_is_never_used_and_the_next_run_mends_it(user, injector, job):
    expected, points = survey(user, injector, job, seed=1)
    right = job.use and finish(start(user, None, *job.use))[1]
    killed = 0
    for point in points:
        empty(job.folder)
        with injector.armed(Mode.KILL, point):
            killed += finish(start(user, injector, *job.command))[0] == -signal.SIGKILL
        job.check(is_whole=False)
        if job.use:
            status, output, messages = finish(start(user, None, *job.use))
            assert (status, output) == (0, right) or (status == 1 and "offline mode" in messages), messages

        check_clean_run(start(user, None, *job.command), expected)
        job.check(is_whole=True)
    check_reach(len(points), killed)
    assert killed


def overtake(user, job, first):
    """Runs a second while `first` is stopped, until it ends or has to wait."""
    second = start(user, None, *job.command)
    with contextlib.suppress(subprocess.TimeoutExpired):
        second.wait(0.4)
    first.send_signal(signal.SIGCONT)
    return second


def has_stopped(process):
    """Waits until it stops or ends."""
    return os.waitid(os.P_PID, process.pid, os.WSTOPPED | os.WEXITED | os.WNOWAIT).si_code == os.CLD_STOPPED


def test_two_at_once_both_succeed(user, injector, job):
    expected, points = survey(user, injector, job, seed=2)
    stopped = 0
    for point in points:
        empty(job.folder)
        with injector.armed(Mode.STOP, point):
            first = start(user, injector, *job.command)
            stopped += has_stopped(first)
            second = overtake(user, job, first)
            check_clean_run(first, expected)
            check_clean_run(second, expected)
        job.check(is_whole=True)
    check_reach(len(points), stopped)
    assert stopped


@pytest.mark.parametrize("is_killed", [False, True])
def test_two_downloads_to_a_disk_without_locks(user, hub, injector, is_killed):
    job = Download(user, hub, GGUF_REPO)
    expected, _ = survey(user, injector, job, seed=3)

    def find_lock():
        for group in injector.groups():
            empty(job.folder)
            with injector.armed(Mode.KILL, group.first):
                finish(start(user, injector, *job.command))
            if injector.control.place.startswith(b"flock"):
                return group.first

    def hold(reply):
        reply.cut_at, reply.hold = 100_000, True

    point = find_lock()
    empty(job.folder)
    hub.faults[GGUF] = [hold]
    with injector.armed(Mode.ONCE, point):
        first = start(user, injector, *job.command)
        wait_until(lambda: any(path.stat().st_size == 100_000 for path in job.folder.glob("*/blobs/*")))
    if is_killed:
        first.kill()
        finish(first)
    check_clean_run(start(user, None, *job.command), expected)
    hub.release.set()
    if not is_killed:
        check_clean_run(first, expected)
    job.check(is_whole=True)
