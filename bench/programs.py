"""How to ask Quern and each peer for a speed, a perplexity or a peak of memory."""

import json
import os
import re
import subprocess
import tempfile
from dataclasses import dataclass
from pathlib import Path
from typing import Any

PERPLEXITY_CONTEXT = 512

FlagChoices = tuple[tuple[str, ...], ...]


class BenchError(Exception):
    """A program failed, or printed something other than a result."""


@dataclass(frozen=True)
class Work:
    """One of llama-bench's tests."""

    prompt: int
    generation: int
    depth: int

    @staticmethod
    def named(name: str) -> "Work":
        match = re.fullmatch(r"(pp|tg)([1-9]\d*)(?:@(\d+))?", name)
        if not match:
            raise ValueError(f"{name!r} is not a test such as pp512, tg128 or tg128@4096")
        count = int(match[2])
        return Work(count * (match[1] == "pp"), count * (match[1] == "tg"), int(match[3] or 0))

    @property
    def name(self) -> str:
        return (f"pp{self.prompt}" if self.prompt else f"tg{self.generation}") + (f"@{self.depth}" * (self.depth > 0))


@dataclass(frozen=True)
class Finished:
    output: str
    log: str
    peak_bytes: int


def run(*words: object) -> Finished:
    command = [str(word) for word in words]
    with tempfile.TemporaryFile() as output, tempfile.TemporaryFile() as log:
        try:
            process = subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=output, stderr=log)
        except OSError as error:
            raise BenchError(f"cannot start {command[0]}: {error.strerror}") from error
        _, status, usage = os.wait4(process.pid, 0)
        process.returncode = os.waitstatus_to_exitcode(status)
        output.seek(0)
        log.seek(0)
        finished = Finished(
            output.read().decode(errors="replace"), log.read().decode(errors="replace"), usage.ru_maxrss * 1024
        )
    if process.returncode != 0:
        raise BenchError(f"{' '.join(command)} ended with status {process.returncode}:\n{finished.log[-2000:]}")
    return finished


@dataclass(frozen=True)
class Speed:
    tokens_per_second: float
    peak_bytes: int


class Program:
    """A program whose benchmark takes llama-bench's flags and prints its JSON."""

    name: str
    flag_choices: FlagChoices = ((),)  # the fastest of these is used

    def __init__(self, path: Path, threads: int) -> None:
        self.path = path
        self.threads = threads

    def bench_command(self) -> list[object]:
        raise NotImplementedError

    def perplexity(self, model: Path, text: Path, chunks: int) -> float:
        raise NotImplementedError

    def speed(self, model: Path, work: Work, flags: tuple[str, ...]) -> Speed:
        counts = ["-p", work.prompt, "-n", work.generation, *(["-d", work.depth] if work.depth else [])]
        finished = run(*self.bench_command(), "-m", model, *counts, "-t", self.threads, "-r", 1, "-o", "json", *flags)
        try:
            (row,) = json.loads(finished.output[finished.output.index("[") :])
        except ValueError as error:
            raise BenchError(f"{self.name} did not print one result:\n{finished.output[-2000:]}") from error

        done = Work(row["n_prompt"], row["n_gen"], row.get("n_depth", 0))
        if done != work or row["n_threads"] != self.threads:
            raise BenchError(f"{self.name} ran {done.name} on {row['n_threads']} threads, in place of {work.name}")
        return Speed(row["avg_ts"], finished.peak_bytes)


class Quern(Program):
    name = "Quern"

    def bench_command(self) -> list[object]:
        return [self.path, "bench"]

    def perplexity(self, model: Path, text: Path, chunks: int) -> float:
        counts = ["-c", PERPLEXITY_CONTEXT, "--chunks", chunks, "-t", self.threads]
        finished = run(self.path, "perplexity", model, "-f", text, *counts, "--json")
        return float(json.loads(finished.output)["perplexity"])

    def limits(self) -> dict[str, Any]:
        """The processor, and the most that it can read and multiply in a second."""
        finished = run(self.path, "ops", "--perf", "--op", "add", "-t", self.threads, "--json")
        limits: dict[str, Any] = json.loads(finished.output.splitlines()[0])
        return limits

    def memory(self, model: Path, tokens: int) -> tuple[int, int]:
        """The peak bytes of a whole run over about that many tokens, and the bytes of KV cache that it used."""
        with tempfile.TemporaryDirectory() as folder:
            stats = Path(folder) / "stats.json"
            reply = ["-n", tokens // 5, "--ignore-eos", "-t", self.threads, "--stats", stats]
            finished = run(self.path, "run", model, "--raw", "-p", " the" * (tokens - tokens // 5), *reply)
            return finished.peak_bytes, json.loads(stats.read_text())["state_bytes"]


class LlamaCpp(Program):
    """`path` is the folder of its programs."""

    name = "llama.cpp"
    flag_choices: FlagChoices = (("-fa", "0"), ("-fa", "1"))

    def bench_command(self) -> list[object]:
        return [self.path / "llama-bench", "-dev", "none", "-nopo", "1"]

    def perplexity(self, model: Path, text: Path, chunks: int) -> float:
        counts = ["-c", PERPLEXITY_CONTEXT, "-b", PERPLEXITY_CONTEXT, "--chunks", chunks, "-t", self.threads]
        finished = run(self.path / "llama-perplexity", "-m", model, "-f", text, *counts)
        match = re.search(r"Final estimate: PPL.*? = ([\d.]+)", finished.output + finished.log)
        if not match:
            raise BenchError(f"{self.name} printed no perplexity:\n{finished.log[-2000:]}")
        return float(match[1])


class IkLlamaCpp(LlamaCpp):
    name = "ik_llama.cpp"
    flag_choices = (("-fa", "1", "-rtr", "1"), ("-fa", "1", "-rtr", "0"), ("-fa", "0", "-rtr", "1"))

    def bench_command(self) -> list[object]:
        return [self.path / "llama-bench"]
