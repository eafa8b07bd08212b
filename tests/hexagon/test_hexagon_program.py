"""The program with -dev hexagon: on the emulator, and through the stand-in for FastRPC."""

import array
import json
import os
import re
import signal
import subprocess
import time
from pathlib import Path

import pytest

from driving import PATIENCE, Program
from test_remote import REPLY, SILENCE, assert_times_add_up, children, endless, has_ended, held_reply, trips
from tiny_files import write_tiny_model

LIMIT = 2e-3  # of the NMSE against the CPU
RECIPES = Path(__file__).parents[1] / "fixtures" / "models"
VARIANTS = json.loads((RECIPES / "common.json").read_text())["variants"]
DENSE = [name for name in VARIANTS if not re.search("mamba|moe|mixtral|gpt-oss|qwen35", name)]
DENSE_OPS = (
    "embed rms_norm matmul add add_bias scale glu soft_cap columns rope_angles rope kv_write attention logit_rows"
)
TYPES = "F32 F16 BF16 Q4_0 Q5_0 Q8_0 Q4_K Q6_K"
TOKENS = ("--tokens", ",".join(str(7 * index % 256) for index in range(70)), "-ub", 23, "-c", 128)


@pytest.fixture
def cli(quern, tmp_path) -> Program:
    program = Program(quern, tmp_path)
    if "hexagon" not in program.ok("devices").text:
        pytest.skip("Quern was built without Hexagon, or there is no qemu-hexagon")
    return program


@pytest.fixture
def phone(cli, build_dir) -> Program:
    cli.environment["LD_LIBRARY_PATH"] = str(build_dir / "tests" / "hexagon")
    return cli


def tiny(build_dir: Path, variant: str, folder: Path) -> Path:
    return write_tiny_model(build_dir, variant, folder / variant)


@pytest.fixture(scope="session")
def model(build_dir, tmp_path_factory) -> Path:
    return tiny(build_dir, "aligned", tmp_path_factory.mktemp("models"))


def slowly(cli, *arguments):
    """Emulation may need more than the usual patience."""
    with cli.start(*arguments) as process:
        try:
            out, err = process.communicate(timeout=10 * PATIENCE)
        finally:
            process.kill()
    assert process.returncode == 0, (out + err).decode()
    return out.decode()


def logits(cli, *arguments):
    slowly(cli, "logits", *arguments, "-o", "logits.npy")
    return array.array("f", (cli.folder / "logits.npy").read_bytes().partition(b"\n")[2])


def distance(cli, *arguments, more=("--strict",)):
    expected, found = logits(cli, *arguments, "-dev", "cpu"), logits(cli, *arguments, "-dev", "hexagon", *more)
    assert found != expected and len(found) == len(expected)
    return sum((a - b) ** 2 for a, b in zip(found, expected, strict=True)) / sum(b * b for b in expected)


def test_every_op_of_the_dense_families_passes(cli):
    """Attention's full cases are slow, so it has the quick ones. Those lack most types of embed."""
    text = "".join(
        slowly(cli, "ops", "-dev", "hexagon", *flags) for flags in (["--quick"], ["--op", "embed"], ["--op", "matmul"])
    )
    passed = re.findall(r"^  (\w+) +(\w+).* ok$", text, re.MULTILINE)
    assert {op for op, _ in passed} >= set(DENSE_OPS.split())
    assert set(passed) >= {(op, kind) for op in ("embed", "matmul") for kind in TYPES.split()}
    assert all("frames" in line for line in re.findall("^  attention .*not supported", text, re.MULTILINE))


@pytest.mark.parametrize("variant", DENSE)
def test_a_dense_model_matches_the_cpu_with_no_layer_left_to_it(cli, build_dir, variant):
    assert distance(cli, tiny(build_dir, variant, cli.folder), *TOKENS) < 1e-5


@pytest.mark.parametrize("flags", ["--quant Q8_0", "--quant Q4_0", "--quant Q4_K_M", "-ctk q8_0 -ctv q8_0"])
def test_a_quantized_model_matches_the_cpu(cli, model, flags):
    assert distance(cli, model, *TOKENS, *flags.split()) < LIMIT


def test_smollm2_matches_the_cpu_over_16_tokens(cli):
    cli.environment = dict(os.environ)  # for the hub and its cache
    tokens = "1,9690,198,2683,359,253,5356,5646,11173,3365,3511,308,34519,28,7018,411"
    slowly(cli, "pull", name := "HuggingFaceTB/SmolLM2-135M-Instruct")
    assert distance(cli, name, "--offline", "--tokens", tokens, "--quant", "Q8_0", "-c", 64) < LIMIT


def test_what_the_dsp_lacks_goes_to_the_cpu_unless_that_is_forbidden(cli, build_dir):
    experts = tiny(build_dir, "mixtral", cli.folder)
    assert "hexagon" in cli.fails(1, "logits", experts, *TOKENS, "-dev", "hexagon", "--strict", "-o", "logits.npy")
    assert distance(cli, experts, "--tokens", "1,2,3", more=()) < LIMIT


def test_the_bits_do_not_depend_on_threads_batches_or_the_transport(cli, build_dir, model):
    command = model, *TOKENS, "--quant", "Q4_0", "-dev", "hexagon"
    alone = logits(cli, *command, "-t", 1, "-ub", 1)
    cli.environment["LD_LIBRARY_PATH"] = str(build_dir / "tests" / "hexagon")
    assert logits(cli, *command, "-t", 4, "-ub", 70) == alone


def test_the_emulator_says_what_it_is_and_is_used_only_when_named(cli, model):
    assert re.search("^hexagon .*emulated by qemu.*only when named", cli.ok("devices").text, re.MULTILINE)
    assert "hexagon" not in cli.ok("plan", model).text

    cli.environment["PATH"] = str(cli.folder)
    assert "hexagon" not in cli.ok("devices").text
    assert "install qemu-user" in cli.fails(1, "plan", model, "-dev", "hexagon")


def counts(text):
    return tuple(map(int, re.search(r"stand-in: (\d+) invocations, (\d+) kills, (\d+) kept", text).groups()))


def test_a_token_is_one_segment_one_round_trip_and_one_call(phone, model):
    command = "run", model, *REPLY, "-dev", "Hexagon", "--stats", "stats.json"
    for _ in range(3):  # a step that loses its core for a quarter of a second takes a second call
        short, long = phone.ok(*command), phone.ok(*command, "-n", 18)
        assert trips(phone.read_stats()) == {"hexagon": (1, 18, 18), "cpu": (0, 0, 0)}
        assert counts(long.err)[1:] == (0, 0)
        if counts(long.err)[0] - counts(short.err)[0] == 10:
            assert short.out == phone.ok("run", model, *REPLY, "-dev", "cpu").out
            return
    pytest.fail(f"ten more tokens took {counts(long.err)[0] - counts(short.err)[0]} more calls")


def test_host_transport_and_device_time_add_up(cli, model):
    assert_times_add_up(cli, "run", model, *REPLY, "-n", 40, "-dev", "hexagon")


@pytest.mark.parametrize(
    ("fault", "words"),
    [
        ("no-library", "ADSP_LIBRARY_PATH"),
        ("signed-only", "unsigned code"),
        ("other-version", "another version of Quern"),
        ("little-memory", "no room"),
        ("few-addresses", "no room"),
    ],
)
def test_a_phone_that_refuses_is_an_error_and_no_reason_to_emulate(phone, model, fault, words):
    phone.environment["STAND_IN_FAULT"] = fault
    message = phone.fails(1, "run", model, *REPLY, "-dev", "hexagon")
    assert words in message and counts(message)[2] == 0


@pytest.mark.parametrize(
    ("program", "harm", "words", "seconds"),
    [
        ("cli", signal.SIGKILL, "qemu-hexagon was ended by signal 9", 0),
        ("phone", signal.SIGKILL, "a call to it failed with error 0x4e", 0),
        ("phone", signal.SIGSTOP, f"no sign of life for {SILENCE} seconds", SILENCE),
    ],
)
def test_a_dsp_that_dies_or_hangs_is_an_error_in_time(request, model, program, harm, words, seconds):
    with held_reply(request.getfixturevalue(program), *endless(model), "-dev", "hexagon") as process:
        (dsp,) = children(process.pid)
        os.kill(dsp, harm)
        start = time.monotonic()
        message = process.communicate(timeout=PATIENCE)[1].decode()
        assert seconds - 1 < time.monotonic() - start < seconds + 5
    assert process.returncode == 1 and "hexagon is lost" in message and words in message
    assert has_ended(dsp) and (program == "cli" or counts(message)[1:] == (1, 0))


def test_the_emulator_ends_with_its_host(cli, model):
    with held_reply(cli, *endless(model), "-dev", "hexagon") as process:
        (dsp,) = children(process.pid)
        process.kill()
    assert has_ended(dsp)


def test_the_phones_library_needs_only_what_its_process_has(cli, build_dir):
    listing = subprocess.check_output(
        ["readelf", "-W", "--dyn-syms", build_dir / "hexagon" / "libquern_skel.so"], text=True
    )
    symbols = re.findall(r"(?:GLOBAL|WEAK) +DEFAULT +(\w+) (\w+)", listing)
    assert [name for section, name in symbols if section != "UND"] == ["quern_skel_handle_invoke"]
    assert all(name.startswith(("qurt_", "HAP_")) for section, name in symbols if section == "UND")
