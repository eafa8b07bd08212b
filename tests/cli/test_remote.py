"""The program with a worker, and as the ranks of an MPI job on this machine."""

import contextlib
import csv
import json
import math
import os
import re
import shlex
import shutil
import signal
import struct
import subprocess
import sys
import time
from pathlib import Path

import pytest

from driving import GREEDY, PATIENCE, Program, Terminal
from test_transcribe import LOW
from tiny_files import write_tiny_model

SILENCE = 10  # seconds, as docs/remote.md states
FAMILIES = shlex.split(
    "llama3 mistral qwen2-window qwen3 phi3 granite gemma3 gemma4 gemma4-moe gpt-oss granitemoe mixtral qwen3moe "
    "qwen35 qwen35moe mamba falcon-mamba"
)
MPIRUN = shlex.split(
    "--allow-run-as-root --oversubscribe --bind-to none --mca oob_tcp_if_include lo --mca pml ob1 --mca btl tcp,self "
    "--mca btl_tcp_if_include lo --mca odls_base_sigkill_timeout 0"
)
TOKENS = ("--tokens", ",".join(str(7 * index % 256) for index in range(60)), "-t", 1)
REPLY = ("-p", "Hi", "-n", 8, *GREEDY, "-t", 1, "--disable", "speculation")


@pytest.fixture
def mpirun(cli) -> Program:
    if not shutil.which("mpirun") or not (cli.path.parent / "quern-mpi.so").exists():
        pytest.skip("Quern was built without Open MPI")
    program = Program(Path(shutil.which("mpirun")), cli.folder)
    leaks = {"LSAN_OPTIONS": "detect_leaks=0"}  # Open MPI's
    program.environment = cli.environment | leaks | {"HWLOC_COMPONENTS": "-opencl,-gl"}
    return program


def job(cli, *arguments, ranks=3):
    """mpirun's arguments. Shares by count give even a tiny model a part on each rank."""
    return *MPIRUN, "-n", ranks, cli.path, *arguments, "-dev", "mpi", "-ts", ",".join(["1"] * ranks)


def children(process: int) -> list[int]:
    """Oldest first."""
    found = []
    for stat in Path("/proc").glob("[0-9]*/stat"):
        with contextlib.suppress(OSError):
            fields = stat.read_text().rpartition(")")[2].split()
            found += [(int(fields[19]), int(stat.parent.name))] if int(fields[1]) == process else []
    return [child for _, child in sorted(found)]


def has_ended(process: int) -> bool:
    deadline = time.monotonic() + PATIENCE
    with contextlib.suppress(OSError):
        while Path(f"/proc/{process}/stat").read_text().rpartition(")")[2].split()[0] != "Z":
            if time.monotonic() > deadline:
                return False
            time.sleep(0.02)
    return True


def processor_seconds(process: int) -> float:
    fields = Path(f"/proc/{process}/stat").read_text().rpartition(")")[2].split()
    return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")


@contextlib.contextmanager
def held_reply(program: Program, *arguments):
    """A reply that has begun, and is far too long to end by itself."""
    with program.start(*arguments, stdin=subprocess.DEVNULL) as process:
        try:
            assert os.read(process.stdout.fileno(), 1), process.stderr.read()
            yield process
        finally:
            process.terminate()


def endless(model):
    return "run", model, "-p", "Hi", "-c", 200000, *GREEDY, "-t", 1


@pytest.fixture
def family(request, cli, build_dir):
    """A tiny model's name, with its logits on the CPU."""
    name = request.param + (".gguf" if request.param in ("llama3", "gpt-oss", "qwen35moe") else "")
    write_tiny_model(build_dir, request.param, cli.folder / name)
    cli.ok("logits", name, *TOKENS, "-dev", "cpu", "-o", "cpu.npy")
    return name, (cli.folder / "cpu.npy").read_bytes()


@pytest.mark.parametrize("family", FAMILIES, indirect=True)
def test_a_worker_gives_the_cpus_bits(cli, family):
    cli.ok("logits", family[0], *TOKENS, "-dev", "worker", "--strict", "-o", "far.npy")
    assert (cli.folder / "far.npy").read_bytes() == family[1]


@pytest.mark.parametrize("family", FAMILIES, indirect=True)
def test_ranks_give_the_cpus_bits(cli, mpirun, family):
    mpirun.ok(*job(cli, "logits", family[0], *TOKENS, "--strict", "-ub", 7, "-o", "far.npy"))
    assert (cli.folder / "far.npy").read_bytes() == family[1]


@pytest.mark.parametrize("family", ["qwen35moe"], indirect=True)
def test_chunks_that_return_to_a_rank_give_the_cpus_bits(cli, mpirun, family):
    flags = "--cpu-moe", "-ub", 7, "-o", "far.npy", "--stats", "stats.json"
    mpirun.ok(*job(cli, "logits", family[0], *TOKENS, *flags, ranks=2))
    assert (cli.folder / "far.npy").read_bytes() == family[1]
    assert all(device["segments"] > 1 for device in cli.read_stats()["devices"])


def test_whisper_hears_the_same_on_a_worker_and_on_ranks(cli, mpirun, whisper_folder):
    (cli.folder / "low.wav").write_bytes(LOW)
    command = "transcribe", whisper_folder, "low.wav", "-t", 1, "--no-fallback", "--word-timestamps", "-o"
    cli.ok(*command, "cpu.json", "-dev", "cpu")
    cli.ok(*command, "worker.json", "-dev", "worker")
    mpirun.ok(*job(cli, *command, "mpi.json"))
    texts = [(cli.folder / f"{name}.json").read_text() for name in ("cpu", "worker", "mpi")]
    assert '"avg_logprob"' in texts[0] and '"words"' in texts[0] and len(set(texts)) == 1


def trips(stats):
    return {one["name"]: (one["segments"], one["submits"], one["round_trips"]) for one in stats["devices"]}


def test_a_token_is_one_segment_and_one_round_trip_on_a_worker(cli, tiny_gguf):
    command = "run", tiny_gguf, *REPLY, "--quant", "Q4_0"
    assert cli.ok(*command, "-dev", "WORKER", "--stats", "stats.json").out == cli.ok(*command, "-dev", "cpu").out
    assert trips(cli.read_stats()) == {"worker": (1, 8, 8), "cpu": (0, 0, 0)}


def test_a_token_is_one_segment_and_one_round_trip_on_each_rank(cli, mpirun, tiny_gguf):
    command = "run", tiny_gguf, *REPLY, "--raw"  # so that the prompt is one chunk
    assert mpirun.ok(*job(cli, *command, "--stats", "stats.json")).out == cli.ok(*command, "-dev", "cpu").out
    assert trips(cli.read_stats()) == {"mpi0": (1, 8, 8), "mpi1": (1, 8, 8), "mpi2": (1, 8, 8), "cpu": (0, 0, 0)}


def test_parallel_replies_form_a_group_for_each_rank(cli, mpirun, tiny_gguf):
    flags = "-p", 0, "-n", 10, "-np", 6, "-r", 1, "-t", 1, "--no-warmup", "--stats", "stats.json", "--profile", "p.csv"
    mpirun.ok(*job(cli, "bench", tiny_gguf, *flags))
    steps = 1 + 9 * 3  # the first token of each is its prompt, and those share a step
    assert trips(cli.read_stats()) == {f"mpi{rank}": (1, steps, steps) for rank in range(3)} | {"cpu": (0, 0, 0)}


def test_steps_in_flight_on_ranks_keep_their_bits_through_drafts_preemptions_and_cancels(cli, mpirun, build_dir):
    shutil.copy(cli.path.parent / "quern-mpi.so", cli.folder)  # a program looks for it beside itself
    program = shutil.copy(build_dir / "tests" / "test_flights", cli.folder)
    assert mpirun.ok(*MPIRUN, "-n", 3, program, "mpi").err.count("[  PASSED  ] 4 test(s)") == 4


def test_ranks_chat_when_mpirun_is_on_a_terminal(cli, mpirun, tiny_gguf):
    with Terminal(mpirun, *job(cli, "run", tiny_gguf, "-n", 4, *GREEDY, "-t", 1, "--stats", "stats.json")) as terminal:
        for line in "Hi", "Again":
            terminal.expect("\n> ")
            terminal.type(line + "\n")
        terminal.expect("\n> ")
        terminal.type("\x04")
        assert terminal.finish() == 0
    assert cli.read_stats()["cached_tokens"] > 0


def assert_times_add_up(program, *command, share_of_ops=0.0):
    errors = []
    for _ in range(5):  # a process that loses its core between two clocks' readings spoils one try
        text = program.ok(*command, "--profile", "p.csv", "-v").err.partition("decode: ")[2]
        parts = re.search(r"host ([\d.]+) ms \+ transport ([\d.]+) ms \+ device ([\d.]+) ms", text).groups()
        assert all(float(part) > 0 for part in parts)

        rows = [row for row in csv.DictReader((program.folder / "p.csv").open()) if row["phase"] == "decode"]
        computing = sum(float(row["device_ms"]) for row in rows if row["op"] != "transfers")
        assert computing == pytest.approx(float(parts[2]), abs=0.01)
        error = abs(sum(map(float, parts)) / sum(float(row["host_ms"]) for row in rows) - 1)
        share = 1 - sum(float(row["device_ms"]) for row in rows if row["op"] == "between_ops") / computing
        if error <= 0.03 and share > share_of_ops:
            return rows
        errors.append((error, share))
    pytest.fail(f"the errors of the sum, and the ops' shares of the device's time, are {errors}")


@pytest.mark.parametrize("device", ["worker", "worker:ref", "mpi"])
def test_host_transport_and_device_time_add_up(request, cli, tiny_gguf, device):
    command = "run", tiny_gguf, *REPLY, "-n", 40 if device == "worker:ref" else 400
    if device == "mpi":
        rows = assert_times_add_up(request.getfixturevalue("mpirun"), *job(cli, *command, ranks=2))
    else:
        rows = assert_times_add_up(cli, *command, "-dev", device, share_of_ops=0.9 if device == "worker:ref" else 0.5)
    between = [float(row["device_ms"]) for row in rows if row["op"] == "between_ops"]
    assert len(between) == (2 if device == "mpi" else 1) and min(between) > 0


@pytest.mark.parametrize("far_side", ["worker", "mpi"])
def test_a_far_side_computes_on_its_own_gpu(request, cli, tiny_gguf, opencl, far_side):
    cli.environment["POCL_EXTRA_BUILD_FLAGS"] = "-cl-opt-disable"  # so that PoCL has these programs from another test
    command = "run", tiny_gguf, *REPLY, "-n", 4, "--raw", "-ub", 1, "--strict", "--stats", "stats.json", "-dev"
    expected = cli.ok(*command, "cpu").out
    if far_side == "worker":
        assert cli.ok(*command, "worker:opencl0").out == expected
    else:
        ranks = [("-n", 1, cli.path, *command, device, "-ts", "1,1") for device in ("mpi", "mpi:opencl0")]
        assert request.getfixturevalue("mpirun").ok(*MPIRUN, *ranks[0], ":", *ranks[1]).out == expected

    *others, gpu, host = cli.read_stats()["devices"]
    assert gpu["submits"] > 0 and gpu["kernels"] != host["kernels"]
    assert all(other["submits"] > 0 and other["kernels"] == host["kernels"] for other in others)


def test_a_rank_with_no_copy_or_a_different_one_is_sent_its_weights(cli, mpirun, tiny_gguf):
    model = tiny_gguf.read_bytes()
    changed = model[:-4096] + bytes(4096)
    for folder, content in (".", model), ("same", model), ("other", changed), ("none", None):
        (cli.folder / folder).mkdir(exist_ok=True)
        if content:
            (cli.folder / folder / "model.gguf").write_bytes(content)
    command = cli.path, "logits", "model.gguf", *TOKENS, "-o", "far.npy", "-dev", "mpi", "-ts"
    cli.ok("logits", "model.gguf", *TOKENS, "-o", "cpu.npy")

    for folder, warnings in ("same", []), ("other", ["different weights in its"]), ("none", ["no copy of"]):
        ranks = "-n", 1, *command, "0,1", ":", "-n", 1, "-wdir", cli.folder / folder, *command, "0,1"
        assert re.findall(r"mpi1 has (.*) model.gguf, so", mpirun.ok(*MPIRUN, *ranks).err) == warnings
        assert (cli.folder / "far.npy").read_bytes() == (cli.folder / "cpu.npy").read_bytes()
        (cli.folder / "far.npy").unlink()


def enlarge(folder: Path, layers: int, width: int) -> int:
    """Gives a llama that shape, and one small number for all of its weights. Returns their bytes."""
    config = json.loads((folder / "config.json").read_text())
    config |= {"num_hidden_layers": layers, "hidden_size": width, "intermediate_size": width}
    config |= {"head_dim": width // 4, "num_attention_heads": 4, "num_key_value_heads": 4, "tie_word_embeddings": True}
    (folder / "config.json").write_text(json.dumps(config))

    shapes = {"embed_tokens": [config["vocab_size"], width], "norm": [width]}
    matrices = [f"self_attn.{name}" for name in "qkvo"] + [f"mlp.{name}" for name in ("gate", "up", "down")]
    for layer in range(layers):
        shapes |= {f"layers.{layer}.{name}_proj": [width, width] for name in matrices}
        shapes |= {f"layers.{layer}.{name}_layernorm": [width] for name in ("input", "post_attention")}
    header, size = {}, 0
    for name, shape in shapes.items():
        start, size = size, size + 4 * math.prod(shape)
        header[f"model.{name}.weight"] = {"dtype": "F32", "shape": shape, "data_offsets": [start, size]}

    text = json.dumps(header).encode()
    (folder / "model.safetensors").write_bytes(struct.pack("<Q", len(text)) + text + b"\x3a" * size)
    return size


WITH_PEAK = """
import os, pathlib, resource, subprocess, sys
subprocess.run(sys.argv[1:], check=True)
peak = 1024 * resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss
pathlib.Path("peak" + os.environ["OMPI_COMM_WORLD_RANK"]).write_text(str(peak))
"""


def test_none_of_three_ranks_holds_more_than_45_percent_of_a_model(cli, mpirun, own_folder):
    """By the system's count of each rank's resident memory, less that with a tiny model."""

    def peaks():
        command = cli.path, "logits", own_folder, "--tokens", "1,2", "-c", 64, "-t", 1, "-o", "far.npy", "-dev", "mpi"
        mpirun.ok(*MPIRUN, "-n", 3, sys.executable, "-c", WITH_PEAK, *command, "--strict")
        return [int((cli.folder / f"peak{rank}").read_text()) for rank in range(3)]

    idle = peaks()
    size = enlarge(own_folder, layers=12, width=768)
    shares = [(peak - base) / size for peak, base in zip(peaks(), idle, strict=True)]
    (own_folder / "model.safetensors").unlink()  # pytest would keep it
    assert max(shares) <= 0.45 and sum(shares) > 0.9, shares


def test_a_worker_that_dies_is_an_error_after_only_right_tokens(cli, tiny_gguf):
    with cli.start(*endless(tiny_gguf), "-dev", "worker", stdin=subprocess.DEVNULL) as process:
        first = b""
        while len(first) < 32:
            first += os.read(process.stdout.fileno(), 32) or pytest.fail("the reply ended")
        os.kill(children(process.pid)[0], signal.SIGKILL)
        out, err = process.communicate(timeout=SILENCE)
    assert process.returncode == 1 and b"worker is lost: its process was ended by signal 9" in err

    said = (first + out)[:-4]  # less a newline, and a character that may have been cut
    assert cli.ok(*endless(tiny_gguf), "-dev", "cpu", "-n", 2 * len(said)).out.startswith(said)


def test_a_worker_ends_with_its_host(cli, tiny_gguf):
    with held_reply(cli, *endless(tiny_gguf), "-dev", "worker") as process:
        (worker,) = children(process.pid)
        process.kill()
    assert has_ended(worker)


def test_a_rank_that_hangs_ends_the_job_in_time_and_those_that_wait_sleep(cli, mpirun, tiny_gguf):
    with held_reply(mpirun, *job(cli, *endless(tiny_gguf))) as process:
        ranks = children(process.pid)
        last = next(rank for rank in ranks if b"OMPI_COMM_WORLD_RANK=2\0" in Path(f"/proc/{rank}/environ").read_bytes())
        os.kill(last, signal.SIGSTOP)
        stopped = time.monotonic()
        time.sleep(1)
        before = [processor_seconds(rank) for rank in ranks]
        time.sleep(4)
        assert all(processor_seconds(rank) - start < 0.2 for rank, start in zip(ranks, before, strict=True))

        _, err = process.communicate(timeout=PATIENCE)
    assert time.monotonic() - stopped < 2 * SILENCE
    assert process.returncode == 1 and b"mpi2 is lost: it gave no sign of life for 10 seconds" in err
    assert all(has_ended(rank) for rank in ranks)


def test_a_rank_that_dies_ends_the_job(cli, mpirun, tiny_gguf):
    with held_reply(mpirun, *job(cli, *endless(tiny_gguf), ranks=2)) as process:
        os.kill(children(process.pid)[-1], signal.SIGKILL)
        out, err = process.communicate(timeout=2 * SILENCE)
    assert process.returncode != 0 and re.search(rb"exited on signal 9|mpi1 is lost", out + err)


def test_without_the_module_only_mpi_is_refused(cli, tiny_gguf):
    assert b"libmpi" not in cli.path.read_bytes()
    alone = Program(shutil.copy(cli.path, cli.folder / "quern"), cli.folder)
    assert "quern-mpi.so, which is missing" in alone.fails(1, "run", tiny_gguf, *REPLY, "-dev", "mpi")
    assert alone.ok("run", tiny_gguf, *REPLY, "-dev", "worker").out


def test_a_worker_names_a_device_that_it_lacks(cli, tiny_gguf):
    assert 'worker: there is no device "abacus"' in cli.fails(2, "run", tiny_gguf, *REPLY, "-dev", "worker:abacus")
