"""What a user sees of CUDA with a driver that works, and with each that does not."""

import csv
import re
import subprocess

import pytest

ASK = ("-p", "Why is the sky blue, and the grass green?", "-n", 8, "--temp", 0, "--ignore-eos")


def devices_of(stats):
    return [device["name"] for device in stats["devices"]]


def test_a_gpu_is_listed_with_the_notice_and_used_unasked(cli, model):
    listing = cli.ok("devices").text
    assert re.search(r"^cuda0 +cuda +8 +8\.0 GiB +Stand-in 0.*, sm_90$", listing, re.MULTILINE)
    assert "CUDA has not run on hardware" in listing

    on_gpu = cli.ok("run", model, *ASK, "--strict", "--stats", "stats.json")
    assert devices_of(cli.read_stats()) == ["cuda0", "cpu"]
    assert on_gpu.out == cli.ok("run", model, *ASK, "-dev", "cpu").out != b""


def test_a_profile_has_the_devices_own_times(cli, model):
    cli.ok("run", model, *ASK, "--profile", "profile.csv")
    with (cli.folder / "profile.csv").open() as file:
        rows = [row for row in csv.DictReader(file) if "cuda0" in ",".join(row.values())]
    assert len(rows) > 5 and all(float(row["device_ms"]) > 0 for row in rows)


@pytest.mark.parametrize(
    ("absence", "reason"),
    [("library", "libcuda.so.1 cannot be loaded"), ("gpu", "finds no GPU"), ("stub", "is the toolkit's stub")],
)
def test_without_a_driver_or_a_gpu_the_cpu_runs_in_silence(cli, model, toolkit, absence, reason):
    library = cli.folder / "first" / "libcuda.so.1"
    if absence == "library":
        library.touch()
    elif absence == "gpu":
        cli.environment["CUDA_VISIBLE_DEVICES"] = ""
    else:
        library.symlink_to(next(toolkit.glob("lib*/**/stubs/libcuda.so")))

    outcome = cli.ok("run", model, *ASK, "--strict", "--stats", "stats.json")
    assert devices_of(cli.read_stats()) == ["cpu"] and "cuda" not in outcome.err
    assert reason in cli.fails(1, "run", model, *ASK, "-dev", "cuda0")


@pytest.mark.parametrize(
    ("setting", "reason"),
    [
        ("version=11040", "driver is too old: it supports CUDA 11.4"),
        ("start_error=803", "(CUDA error 803). After an update of the driver, restart the machine"),
        ("architecture=61", "sm_61, is too old"),
        ("memory=1000", "opening it failed: out of memory"),
    ],
)
def test_a_gpu_that_does_not_open_is_announced_or_refused(cli, model, setting, reason):
    cli.environment["QUERN_STAND_IN"] = setting
    outcome = cli.ok("run", model, *ASK, "--stats", "stats.json")
    assert devices_of(cli.read_stats()) == ["cpu"]
    assert "cuda0 is left out" in outcome.err and reason in outcome.err

    assert "--strict refuses a fallback" in cli.fails(1, "run", model, *ASK, "--strict")
    assert reason in cli.fails(1, "run", model, *ASK, "-dev", "cuda0")
    assert reason in cli.ok("devices").err


def test_a_gpu_that_is_nearly_full_shares_the_model(cli, model):
    cli.environment["QUERN_STAND_IN"] = f"memory={1 << 19}"
    outcome = cli.ok("run", model, *ASK, "-c", 1024, "-ub", 16)
    assert "does not fit in cuda0" in outcome.err
    assert outcome.out == cli.ok("run", model, *ASK, "-dev", "cpu").out
    assert "--strict refuses" in cli.fails(1, "run", model, *ASK, "-c", 1024, "-ub", 16, "--strict")


def test_a_lost_gpu_ends_the_run_with_its_reason(cli, model):
    cli.environment["QUERN_STAND_IN"] = "lost_after=5"
    assert "cuda0 was lost" in cli.fails(1, "run", model, *ASK)


def test_prompts_do_without_cublas_even_under_strict(cli, model):
    for version in (12, 13):
        (cli.folder / "first" / f"libcublas.so.{version}").touch()
    outcome = cli.ok("run", model, *ASK, "--strict")
    assert outcome.err.count("prompts will be slower") == 1 and "LD_LIBRARY_PATH" in outcome.err
    assert outcome.out == cli.ok("run", model, *ASK, "-dev", "cpu").out


@pytest.mark.parametrize("setting", ["", "cannot_pin=1"])
def test_mapped_weights_are_pinned_or_the_user_is_told(cli, model, setting):
    cli.environment["QUERN_STAND_IN"] = setting
    streaming = ("run", model, *ASK, "-ngl", 0, "--model-cache", "kept", "--stats", "stats.json")
    cli.ok(*streaming)
    assert cli.ok(*streaming, "--strict").err.count("copies will be slower") == bool(setting)
    assert cli.read_stats()["devices"][0]["streamed_bytes"] > 0


def test_a_gpu_that_shares_the_ram_leaves_the_host_some(cli):
    cli.environment["QUERN_STAND_IN"] = f"memory={1 << 50} integrated=1"
    gpu, cpu = (
        re.search(rf"^{name} .* ([\d.]+) GiB", cli.ok("devices").text, re.MULTILINE) for name in ("cuda0", "cpu")
    )
    assert float(gpu[1]) == pytest.approx(0.75 * float(cpu[1]), rel=0.2)


def functions_of(library):
    symbols = subprocess.run(["nm", "-D", "--defined-only", library], capture_output=True, text=True, check=True).stdout
    return set(re.findall(r" T (cu\w+)", symbols))


def test_the_real_libraries_have_every_function_that_the_stand_ins_have(stand_in, toolkit):
    for own, real in (("libcuda.so", "lib*/**/stubs/libcuda.so"), ("libcublas.so", "lib*/**/libcublas.so")):
        assert set() < functions_of(stand_in / own) <= functions_of(next(toolkit.glob(real)))
