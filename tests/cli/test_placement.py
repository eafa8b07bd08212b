"""The program with an OpenCL device, for which PoCL will do, and without one."""

import csv
import json
import re

import pytest

from driving import GREEDY


@pytest.fixture
def plan(cli, tiny_gguf, opencl):
    """The text of a plan for opencl0."""
    return lambda *flags: cli.ok("plan", tiny_gguf, "-dev", "opencl0", *flags).text


def test_a_reply_on_the_device_is_the_cpus_and_its_profile_adds_up(cli, tiny_gguf, opencl):
    cli.environment["POCL_EXTRA_BUILD_FLAGS"] = "-cl-opt-disable"  # to keep a program, PoCL compiles it a second time
    arguments = ("run", tiny_gguf, "-p", "Hi", "-n", 6, *GREEDY, "-ub", 1, "--disable", "speculation")
    first = cli.ok(*arguments, "-dev", "OpenCL0", "--strict", "-v", "--stats", "stats.json")
    assert first.out == cli.ok(*arguments, "-dev", "cpu").out
    stats = cli.read_stats()
    device = stats["devices"][0]
    assert (device["name"], device["submits"], device["round_trips"]) == ("opencl0", stats["steps"], stats["steps"])

    kept = {path.name for path in (cli.folder / "quern" / "programs").glob("opencl/*/*")}
    assert kept and kept == set(re.findall(r"compiled (\w+)", first.err))
    again = cli.ok(*arguments, "-dev", "opencl0", "-v", "--profile", "profile.csv", "--stats", "stats.json")
    assert again.out == first.out and "compiled" not in again.err

    rows = list(csv.DictReader((cli.folder / "profile.csv").open()))
    rows = [row for row in rows if row["phase"] == "decode" and row["status"] == "EXECUTED"]
    ops = [row for row in rows if row["device"] == "opencl0" and row["op"] != "transfers"]
    assert ops and all(float(row["host_ms"]) > 0 and float(row["device_ms"]) > 0 for row in ops)
    assert {"opencl0/transfers", "transfers", "submits", "waiting"} <= {row["name"] for row in rows}
    wall = float(re.search(r"decode: ([\d.]+) ms", again.err)[1])
    assert sum(float(row["host_ms"]) for row in rows) == pytest.approx(wall, abs=0.06)
    assert sum(float(row["device_ms"]) for row in rows) <= wall + 0.06


def test_tune_prints_both_curves_and_plan_uses_what_it_stored(cli, tiny_gguf, plan):
    (cli.folder / "no-programs").touch()  # keeping them would have PoCL compile each a second time
    text = cli.ok("tune", tiny_gguf, "-dev", "opencl0", "-ub", 32, "--program-cache", "no-programs").text
    assert re.search(r"rows +offload off +offload on\n +2 +[\d.]+ +[\d.]+\n +4 ", text)
    (stored,) = (cli.folder / "quern" / "tuning").iterdir()
    assert str(stored) in text and json.loads(stored.read_text()).keys() == {"version", "dense_rows"}
    assert "(measured by `quern tune`)" in plan("-ngl", 0)


def test_a_device_that_is_no_gpu_is_used_only_when_named(cli, tiny_gguf, opencl):
    devices = re.findall(r"^(opencl\d+) .*", cli.ok("devices").text, re.MULTILINE)
    named_only = re.findall(r"^(opencl\d+) .*used only when named", cli.ok("devices").text, re.MULTILINE)
    text = cli.ok("plan", tiny_gguf).text
    assert [device for device in devices if device not in text] == named_only


def test_a_missing_driver_is_an_error_only_if_its_device_is_named(cli, tiny_gguf):
    assert "opencl" not in cli.ok("plan", tiny_gguf).text
    assert re.search(
        'no device "opencl0": .*(Install|built without)', cli.fails(1, "plan", tiny_gguf, "-dev", "opencl0")
    )


def test_flags_reach_the_placement(plan):
    assert "cpu holds nothing" in plan("--strict", "-sm", "none", "-mg", 0)
    assert "opencl0 holds attn 1; ffn 1; output\n" in plan("--n-gpu-layers", 2)

    text = plan("-ot", "0.ffn=CPU", "-ot", "1.attn=cpu", "--offload-min-batch", 9, "--offload-min-batch=OpenCL0=50")
    assert "cpu holds ffn 0; attn 1\n" in text
    assert "threshold for dense weights is 50 rows (by --offload-min-batch).\n" in text
    assert "Streamed prefill plan, from 50 rows" in text


def test_a_cap_that_is_too_small_is_announced_or_refused(cli, tiny_gguf, plan):
    assert "It may take 200.0 KiB, by --device-memory, and has no room for more" in plan("--device-memory", "200K")
    arguments = ("plan", tiny_gguf, "-dev", "opencl0", "--device-memory", "200K")
    assert "does not fit in opencl0" in cli.ok(*arguments).err
    assert "--strict refuses" in cli.fails(1, *arguments, "--strict")
    assert "Without -ngl" in cli.fails(1, *arguments, "-ngl", 99)


def test_without_a_gpu_there_is_nothing_to_tune(cli, tiny_gguf):
    assert "no GPU is in use" in cli.fails(1, "tune", tiny_gguf)


def test_only_layers_are_split(cli, tiny_gguf):
    assert "ignoring -sm row" in cli.ok("plan", tiny_gguf, "-sm", "row").err
    assert "only by layers" in cli.fails(1, "plan", tiny_gguf, "-sm", "row", "--strict")


def test_the_cpus_memory_can_be_capped_too(cli, tiny_gguf):
    assert "cpu has 1.0 KiB to give" in cli.fails(1, "plan", tiny_gguf, "--device-memory", "cpu=1K")
    assert "a size such as" in cli.fails(2, "plan", tiny_gguf, "--device-memory", "lots")
