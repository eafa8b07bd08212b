"""bench/compare.py as a whole, with stand-ins for the programs. Their speeds are given, and nothing is timed."""

from contextlib import closing
from pathlib import Path
from xml.etree import ElementTree

import pytest

import dense_page
import page
from peer_llama_cpp import LlamaCpp
from processes import Process
from programs import Turns
from tools.stand_in_bench import MAIN, Bench
from work import Model, Work


@pytest.fixture
def bench(tmp_path):
    return Bench(tmp_path)


def test_only_the_peers_near_the_fastest_go_on_taking_turns(bench):
    text = bench.ok("--only", "speed/Q4_0")
    assert f"| {MAIN} | pp512 | 1.5x | 180.0 | 60.0† | 100.0 |  | **1.80x** (1.80 to 1.80) |  | yes |" in text
    assert f"| {MAIN} | tg128 | 1.3x | 24.0 | 20.0 | 19.0 |  | **1.20x** (1.20 to 1.20) | 64% | **no** |" in text

    later = ["quern pp512", "quern tg128", "llama tg128", "ik pp512", "ik tg128"]
    timed = [event for event in bench.events() if event.endswith(("pp512", "tg128"))]
    assert timed == [*later[:2], "llama pp512", *later[2:], *later, *later]

    assert text.startswith(f"before\n{dense_page.START_MARK}\n") and text.endswith(f"{page.END_MARK}\nafter\n")
    assert "old tables" not in text and "](speed.svg)" in text
    labels = [shape.text for shape in ElementTree.parse(bench.folder / "speed.svg").iter()]
    assert {MAIN, "pp512", "1.80x", "1.20x"} <= set(labels)


def test_each_test_gets_the_peers_best_flags(bench):
    bench.set("llama", pp=60, tg=20, **{"pp -fa 0": 2, "tg -fa 0": 0.5})
    text = bench.ok("--only", "speed/Q4_0", "--rounds", "1")
    assert "| 180.0 | 120.0 | 100.0 |" in text and "| pp512 | `-fa 0` |" in text
    assert "| 24.0 | 20.0 | 19.0 |" in text and "| tg128 | `-fa 1` |" in text


def test_each_program_fills_the_depth_once(bench):
    text = bench.ok("--only", "speed/depth")
    assert "| pp512 @ d4096 | 1.4x | 180.0 | 60.0† | 100.0 |" in text
    assert "| tg128 @ d4096 | 1.3x | 24.0 | 20.0 | 19.0 |" in text
    assert [bench.events().count(event) for event in ("quern start", "llama start", "ik fill")] == [1, 1, 1]
    assert not (bench.folder / "main.log").exists()


def test_sequences_share_the_weights_that_they_read(bench):
    bench.set("quern", pp=1, tg=160)
    assert "| tg64 x 8 | 1.5x | 160.0 | 20.0 | 19.0 |  | **8.00x** (8.00 to 8.00) | 63% | yes |" in bench.ok(
        "--only", "speed/sequences"
    )


def test_a_program_that_was_stopped_too_late_starts_again(bench, monkeypatch):
    bench.set("llama", pp=60, tg=20, hurries=True)
    monkeypatch.setattr("processes.Process.hold", lambda process: process.child.wait())
    peer, test = LlamaCpp("peer", bench.folder / "llama", 2), Work(generation=8)
    with closing(peer.open(Model(bench.folder, "SmolLM2-1.7B", "Q4_0"), test, (), Turns(2))) as session:
        assert [session.turn([test]) for _ in range(2)] == [{test: 20}] * 2
    assert bench.events().count("llama start") == 2


def test_a_run_resumes_and_only_redoes_what_it_is_asked_to(bench):
    bench.ok("--only", "speed/sequences", "--rounds", "1")
    bench.set("quern", pp=1, tg=50)
    others = [line for line in bench.run("--list").stdout.splitlines() if line != "speed/sequences (finished)"]
    assert "| 1.5x | 24.0 |" in bench.ok("--skip", *others)
    assert "| 1.5x | 50.0 |" in bench.ok("--only", "*/seq*", "--rounds", "1")


@pytest.mark.parametrize(
    ("job", "settings", "message"),
    [
        ("speed/Q4_0", {"failure": "out of memory"}, "out of memory"),
        ("speed/Q4_0", {"row": {"n_threads": 8}}, "on 8 threads, in place of"),
        ("speed/Q4_0", {"row": {"n_prompt": 3}}, "ran pp3 on"),
        ("speed/depth", {"forgets": True}, "no prompt eval time for 512 tokens"),
    ],
)
def test_a_peer_that_fails_or_does_other_work_leaves_no_figure(bench, job, settings, message):
    bench.set("ik", pp=100, tg=19, **settings)
    finished = bench.run("--only", job)
    assert finished.returncode == 1 and message in finished.stderr and f"failed: {job}" in finished.stderr
    assert not (bench.folder / "results.json").exists()


def test_a_failed_job_does_not_stop_the_next(bench):
    finished = bench.run("--only", "speed/avx2", "speed/sequences", "--rounds", "1")
    assert finished.returncode == 1 and "a peer built for AVX2" in finished.stderr
    assert "| tg64 x 8 | 1.5x | 24.0 |" in bench.page.read_text()


@pytest.mark.parametrize(
    ("name", "content", "words", "message"),
    [
        ("speed.md", "no marks", [], "lacks the line"),
        ("results.json", "[1]", [], "is not a file of results"),
        ("results.json", '{"version": 1, "setup": {}, "entries": {}}', [], "name another with --results"),
        ("other", "", ["--only", "sped/*"], "no job is named like 'sped/*'"),
        ("other", "", ["--openvino", "absent"], "absent does not exist"),
    ],
)
def test_bad_input_is_refused_before_anything_runs(bench, name, content, words, message):
    (bench.folder / name).write_text(content)
    finished = bench.run(*words)
    assert finished.returncode == 1 and message in finished.stderr
    assert (bench.folder / name).read_text() == content and not (bench.folder / "log").exists()


def test_a_held_program_does_not_run():
    with closing(Process(["sleep", 100])) as process:
        status = Path(f"/proc/{process.child.pid}/status")
        process.hold()
        assert "T (stopped)" in status.read_text()
        process.release()
        assert "T (stopped)" not in status.read_text()
        process.hold()
    assert not status.exists()
