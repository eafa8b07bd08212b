"""What every program in the comparison offers, and how to ask Quern."""

import csv
import json
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from processes import Finished, run
from sessions import HeldSession, Session
from work import PERPLEXITY_CONTEXT, Model, Work

BUILT_QUERN = Path(__file__).resolve().parent.parent / "build" / "quern"

Flags = tuple[str, ...]


@dataclass(frozen=True)
class Turns:
    """How many turns a session may be asked for, and how often it runs a test in each. The last run counts."""

    count: int
    repetitions: int = 1

    def repeated(self, value: int) -> str:
        return ",".join([str(value)] * self.count)


@dataclass
class Program:
    name: str
    path: Path
    threads: int

    def attention_choices(self) -> Sequence[Flags]:
        """Flags of which the best depends on the depth and the test, and little on the file."""
        return [()]

    def weight_choices(self) -> Sequence[Flags]:
        """Flags of which the best depends on the file and the test."""
        return [()]

    def flag_changes(self, parts: Sequence[str]) -> tuple[Flags, Sequence[Flags]]:
        """Where a search starts, and the changes that it tries on a model with these parts. Each flag has a value."""
        return (), []

    def source(self, model: Model) -> Path | None:
        """What it reads. None if it takes no part on that model."""
        return model.gguf

    def open(self, model: Model, shape: Work, flags: Flags, turns: Turns) -> Session:
        """`shape` has the depth and the sequences of the tests to come."""
        raise NotImplementedError


@dataclass
class Quern(Program):
    flags: Flags = ()

    def source(self, model: Model) -> Path:
        return model.for_quern

    def words(self, command: str, *rest: object) -> list[object]:
        return [self.path, command, *rest, "-t", self.threads, *self.flags]

    def run(self, command: str, *rest: object) -> Finished:
        return run(*self.words(command, *rest))

    def open(self, model: Model, shape: Work, flags: Flags, turns: Turns) -> Session:
        words = self.words("bench", "-m", model.for_quern, "-np", shape.sequences, "-r", turns.repetitions, *flags)
        return HeldSession(lambda depth: [*words, "--no-warmup", "-d", turns.repeated(depth)], self.threads)

    def perplexity(self, model: Path, text: Path, chunks: int) -> float:
        finished = self.run("perplexity", model, "-f", text, "-c", PERPLEXITY_CONTEXT, "--chunks", chunks, "--json")
        return float(json.loads(finished.output)["perplexity"])

    def time_ops(self, *selection: str) -> list[dict[str, Any]]:
        """The limits of the processor, and then a row for each timing."""
        return [json.loads(line) for line in self.run("ops", "--perf", *selection, "--json").output.splitlines()]

    def profile(self, model: Model, test: Work, repetitions: int = 1) -> list[dict[str, str]]:
        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder) / "profile.csv"
            counts = ["-p", test.prompt, "-n", test.generation, "-r", repetitions]
            self.run("bench", model.for_quern, *counts, "--no-warmup", "--profile", path)
            return list(csv.DictReader(path.read_text().splitlines()))
