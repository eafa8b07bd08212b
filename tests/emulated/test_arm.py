"""The cross-built program and unit tests, under qemu as three ARM cores. `scripts/test-arm` builds and runs them."""

import csv
import json
import os
import re
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

import pytest

BUILD = Path(__file__).resolve().parents[2] / "build-aarch64"
EVERYTHING = os.environ.get("QUERN_ARM_ALL") == "1"

# Each core's kernels, and the values of --isa that it can run.
CORES = {
    "cortex-a53": ("neon", "neon, generic"),
    "cortex-a76": ("dotprod+fp16", "dotprod, neon, generic"),
    "max": ("i8mm+fp16+bf16", "i8mm, dotprod, neon, generic"),
}


@dataclass
class Core:
    name: str

    @property
    def kernels(self) -> str:
        return CORES[self.name][0]

    def run(self, program: str, *arguments: object, page_size: int = 4096) -> str:
        qemu = ["qemu-aarch64", "-L", "/usr/aarch64-linux-gnu", "-cpu", self.name, "-p", page_size]
        command = [str(word) for word in (*qemu, BUILD / program, *arguments)]
        result = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, text=True, errors="replace")
        assert result.returncode == 0 and "SKIPPED" not in result.stdout + result.stderr, result.stdout + result.stderr
        return result.stdout

    def run_tests(self, program: str, *arguments: object, only: str = "*", page_size: int = 4096) -> None:
        """Those tests of a cmocka program that match `only`."""
        with pytest.MonkeyPatch.context() as patch:
            patch.setenv("QUERN_TEST_FILTER", only)
            assert "[       OK ]" in self.run(f"tests/{program}", *arguments, page_size=page_size)


@pytest.fixture(params=CORES)
def core(request):
    return Core(request.param)


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    path = tmp_path_factory.mktemp("arm") / "tiny.gguf"
    Core("max").run("tests/write_tiny_model", "aligned", path)
    return path


def test_devices_names_the_kernels_of_the_core(core):
    text = core.run("quern", "devices")
    assert re.search(r"^cpu +(\S+)", text, re.MULTILINE)[1] == core.kernels
    assert f"--isa {CORES[core.name][1]}\n" in text


@pytest.mark.parametrize(
    ("name", "flags", "kernels"),
    [
        ("max", ["--no-fp16"], "i8mm"),
        ("max", ["--isa", "dotprod"], "dotprod+fp16"),
        ("max", ["--isa", "neon"], "neon+fp16"),
        ("max", ["--isa", "generic"], "generic"),
        ("cortex-a53", ["--isa", "i8mm"], "neon"),
    ],
)
def test_flags_cap_the_kernels(model, tmp_path, name, flags, kernels):
    Core(name).run("quern", "run", model, "--raw", "-p", "Hi", "-n", 1, "--stats", tmp_path / "stats.json", *flags)
    assert json.loads((tmp_path / "stats.json").read_text())["devices"][0]["kernels"] == kernels


def test_no_op_of_a_step_falls_to_the_portable_kernels(core, model, tmp_path):
    core.run_tests("test_cpu_ops", only="*integer_kernel")
    path = tmp_path / "profile.csv"
    core.run("quern", "run", model, "-p", "Hi", "-n", 3, "--ignore-eos", "--quant", "Q4_0", "--profile", path)
    rows = [row for row in csv.DictReader(path.open()) if row["status"] == "EXECUTED" and row["device"] == "cpu"]
    assert {(row["phase"], row["kernel"].split()[0]) for row in rows if row["kernel"]} == {
        ("prefill", core.kernels),
        ("decode", core.kernels),
    }


@pytest.mark.parametrize("flags", [[], ["--no-fp16"]] if EVERYTHING else [[]])
def test_ops_pass(core, flags):
    """Without FP16 a core has the attention and the float products of the first core."""
    text = core.run("quern", "ops", "--isa", "i8mm", "-t", 1, *flags, *["--quick"] * (not EVERYTHING))
    kernels = core.kernels.split("+")[0] if flags else core.kernels
    assert re.search(rf"^cpu {re.escape(kernels)}: \d{{3}} passed, 0 failed, 0 not supported$", text, re.MULTILINE)


def test_every_family_matches_transformers(core):
    """The first core's run stands for the others' without FP16, since the tiny models' weights are floats."""
    own = "in_fp16" if "fp16" in core.kernels else "in_fp32"
    core.run_tests("emulated/test_arm_models", only="*" if EVERYTHING else own)


def test_whisper_matches_transformers(core):
    core.run_tests("test_whisper", only="*" if EVERYTHING else "*transformers*")


def test_logits_are_the_same_bits_however_they_are_computed(core):
    core.run_tests("test_engine_same_bits", *["aligned"] * (not EVERYTHING))


def test_fp16_attention_survives_depth_and_large_numbers():
    Core("cortex-a76").run_tests("emulated/test_arm_long_attention")


def test_every_way_of_reading_weights_gives_the_same_bits(core):
    core.run_tests("test_cpu_ops", only="*way_of_reading*")


def test_numbers_that_are_not_finite_reach_their_own_rows_and_no_others(core):
    core.run_tests("test_cpu_threads", only="*overflows*")
    core.run_tests("test_cpu_ops", only="*faults*")


def test_q8_n_holds_at_its_bounds():
    Core("max").run_tests("test_bounded")  # on every ISA


@pytest.mark.parametrize("page_size", [16384, 65536])
def test_the_model_cache_works_with_larger_pages(page_size):
    """Not its test of an empty file: with such pages qemu, unlike Linux, refuses to map one."""
    for only in ("*same_bits", "*flipped_bit*", "*larger_than_memory*"):
        Core("cortex-a53").run_tests("test_model_cache", only=only, page_size=page_size)


@pytest.mark.parametrize("program", ["test_pool", "test_stored_layouts", "test_json", "test_jinja_language"])
def test_threads_layouts_and_text_are_as_on_x86(program):
    """Here `char` has no sign."""
    Core("cortex-a53").run_tests(program, only="renders*" if "jinja" in program else "*")


def test_no_gemm_loop_spills():
    script = [sys.executable, BUILD.parent / "bench" / "arm.py", "--only", "loops", "--build", BUILD]
    result = subprocess.run(script, capture_output=True, text=True)
    assert result.returncode == 0 and "| neoverse-v2 | Q4_0 |" in result.stdout, result.stdout + result.stderr
