"""`--profile`: what its rows count, and that they account for the wall time."""

import csv
import json

import pytest

from driving import GREEDY

PROMPT = ("--raw", "-p", "0123456789", "-t", 1, "--disable", "speculation", *GREEDY)


def profile_of(cli, *arguments):
    outcome = cli.ok(*arguments, "--profile", "profile.csv", "--stats", "stats.json")
    with (cli.folder / "profile.csv").open() as file:
        return outcome, list(csv.DictReader(file))


def calls(rows, phase, op):
    return [int(row["calls"]) for row in rows if (row["phase"], row["op"]) == (phase, op)]


def test_the_rows_add_up_to_the_wall_time(cli, tiny_gguf):
    _, rows = profile_of(cli, "run", tiny_gguf, *PROMPT, "-n", 1000, "-dev", "ref")
    stats = cli.read_stats()
    wall = stats["first_token_ms"] + 999 * stats["next_token_ms"]
    assert sum(float(row["host_ms"]) for row in rows) == pytest.approx(wall, rel=0.03)
    for phase in ("prefill", "decode"):
        assert sum(float(row["share"]) for row in rows if row["phase"] == phase) == pytest.approx(1, abs=0.001)


def test_phases_are_counted_apart_and_the_reply_is_the_same(cli, tiny_gguf):
    arguments = ("run", tiny_gguf, *PROMPT, "-n", 8, "-ub", 4, "--quant", "Q8_0", "--isa", "generic")
    outcome, rows = profile_of(cli, *arguments)
    assert outcome.out == cli.ok(*arguments).out
    assert "prefill: " in outcome.err and "steps 7, rows 7" in outcome.err

    assert (calls(rows, "prefill", "qkv"), calls(rows, "decode", "qkv")) == ([3, 3], [7, 7])
    # The last layer's feed-forward runs only in the step that wants logits.
    assert calls(rows, "prefill", "gated_linear") == [3, 1]
    assert len({(row["phase"], row["name"]) for row in rows}) == len(rows)

    kernels = {row["op"]: row["kernel"] for row in rows}
    assert (kernels["qkv"], kernels["attention"]) == ("generic Q8_0", "generic F16")
    # One row of Q8_0 is two operations for each weight, and 34 bytes for 32 of them.
    row = next(row for row in rows if (row["phase"], row["op"]) == ("decode", "qkv"))
    assert float(row["gb_per_s"]) == pytest.approx(float(row["gflop_per_s"]) * 34 / 64, abs=0.002)


@pytest.mark.parametrize(("flags", "status"), [((), "OPTIMIZED_OUT"), (("--disable", "fusion"), "EXECUTED")])
def test_fused_ops_are_listed(cli, tiny_gguf, flags, status):
    _, rows = profile_of(cli, "run", tiny_gguf, "-p", "Hi", "-n", 1, *flags)
    matmuls = [row["status"] for row in rows if (row["phase"], row["op"]) == ("prefill", "matmul")]
    assert matmuls == [status] * (2 * 7 + 1)
    assert {row["status"] for row in rows if row["phase"] == "decode"} <= {"NOT_RUN", "OPTIMIZED_OUT"}


def test_the_timeline_has_every_step_in_order(cli, tiny_gguf):
    cli.ok("run", tiny_gguf, *PROMPT, "-n", 5, "--profile", "timeline.JSON")
    timeline = json.loads((cli.folder / "timeline.JSON").read_text())
    assert timeline["otherData"]["steps_left_out"] == 0
    tracks = {event["tid"]: event["args"]["name"] for event in timeline["traceEvents"] if event["ph"] == "M"}
    assert sorted(tracks.values()) == ["cpu", "host"]

    spans = [event for event in timeline["traceEvents"] if event["ph"] == "X"]
    assert [span["cat"] for span in spans if span["name"] == "sampling"] == ["prefill"] + ["decode"] * 4
    for track in tracks:
        own = [span for span in spans if span["tid"] == track]
        assert own and all(a["ts"] + a["dur"] <= b["ts"] + 1e-4 for a, b in zip(own, own[1:], strict=False))


def test_a_full_timeline_says_that_it_is_cut(cli, tiny_gguf):
    flags = ("-p", 0, "-n", 10, "-r", 4000, "-t", 1, "--no-warmup")
    outcome, rows = profile_of(cli, "bench", tiny_gguf, *flags)
    assert "is cut before the last" in outcome.err
    assert calls(rows, "decode", "qkv") == [40000, 40000]


def test_bad_paths_are_named(cli, tiny_gguf):
    assert ".csv" in cli.fails(2, "run", tiny_gguf, "-p", "Hi", "--profile", "profile.txt")
    outcome = cli.call("run", tiny_gguf, "-p", "Hi", "-n", 1, "--profile", "absent/profile.csv")
    assert outcome.status == 1 and "cannot write absent/profile.csv" in outcome.err
