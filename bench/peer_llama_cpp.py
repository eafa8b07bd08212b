"""How to ask llama.cpp and ik_llama.cpp. The `path` of each is the folder of its programs.

Some of ik_llama.cpp's programs leave a log where they run, so they run in a temporary folder.
"""

import re
import tempfile
from collections.abc import Sequence
from pathlib import Path

from processes import BenchError, Finished, run
from programs import Flags, Program, Turns
from sessions import FreshSession, HeldSession, Session, Speeds
from work import PERPLEXITY_CONTEXT, Model, Work, digits

CELL_GROUP = 256  # both programs round the context to a multiple of this


def batched_speed(finished: Finished, test: Work) -> float:
    """From llama-batched-bench's table, whose columns are PP, TG, B, N_KV, T_PP, S_PP, T_TG, S_TG, T and S."""
    for line in f"{finished.output}\n{finished.log}".splitlines():
        cells = [cell.strip() for cell in line.strip().strip("|").split("|")]
        if len(cells) == 10 and cells[1:3] == [str(test.generation), str(test.sequences)]:
            return float(cells[7])
    raise BenchError(f"llama-batched-bench printed no result for {test.name}:\n{finished.log[-2000:]}")


def printed_seconds(log: str, name: str, tokens: int) -> float:
    """From llama-cli's timings. `eval` runs from the first token of the reply to the last."""
    match = re.search(rf"main: +{name} time = +([\d.]+) ms / +(\d+) ", log)
    if not match or int(match[2]) != tokens:
        raise BenchError(f"llama-cli printed no {name} time for {tokens} tokens:\n{log[-2000:]}")
    return float(match[1]) / 1000


class LlamaCpp(Program):
    def attention_choices(self) -> Sequence[Flags]:
        return [("-fa", "1"), ("-fa", "0")]

    def flag_changes(self, parts: Sequence[str]) -> tuple[Flags, Sequence[Flags]]:
        return ("-fa", "1"), [("-ub", "128"), *[("-fa", "0")] * ("attention" in parts)]

    def tool(self, name: str, model: Model, flags: Flags) -> list[object]:
        return [self.path / name, "-m", model.gguf, "-t", self.threads, *flags]

    def open_batched(self, model: Model, flags: Flags) -> Session:
        def measure(test: Work) -> float:
            context = test.sequences * (test.generation // CELL_GROUP + 1) * CELL_GROUP
            counts = ["-c", context, "-npp", 1, "-ntg", test.generation, "-npl", test.sequences]
            with tempfile.TemporaryDirectory() as folder:
                return batched_speed(run(*self.tool("llama-batched-bench", model, flags), *counts, folder=folder), test)

        return FreshSession(measure)

    def open(self, model: Model, shape: Work, flags: Flags, turns: Turns) -> Session:
        if shape.sequences > 1:
            return self.open_batched(model, flags)
        words = [*self.tool("llama-bench", model, flags), "-dev", "none", "-nopo", 1, "-r", turns.repetitions]
        return HeldSession(lambda depth: [*words, "--no-warmup", "-d", turns.repeated(depth)], self.threads)

    def perplexity(self, model: Path, text: Path, chunks: int) -> float:
        counts = ["-c", PERPLEXITY_CONTEXT, "-b", PERPLEXITY_CONTEXT, "--chunks", chunks, "-t", self.threads]
        finished = run(self.path / "llama-perplexity", "-m", model, "-f", text, *counts)
        match = re.search(r"Final estimate: PPL.*? = ([\d.]+)", finished.output + finished.log)
        if not match:
            raise BenchError(f"{self.name} printed no perplexity:\n{finished.log[-2000:]}")
        return float(match[1])


class SavedDepthSession(Session):
    """ik_llama.cpp's benchmarks fill the depth anew for each sample. Its llama-cli can load it from a file."""

    def __init__(self, command: list[object]) -> None:
        self.command = command
        self.folder: tempfile.TemporaryDirectory[str] | None = None

    def complete(self, folder: str, prompt: int, steps: int, context: int, *flags: str) -> str:
        # The last token that is sampled takes no step.
        counts = ["-p", digits(prompt), "-n", steps + 1, "-c", context, "--ignore-eos", "--temp", 0]
        return run(*self.command, *counts, "--prompt-cache", "kv", *flags, folder=folder).log

    def turn(self, tests: Sequence[Work]) -> Speeds:
        depth = tests[0].depth
        if not self.folder:
            self.folder = tempfile.TemporaryDirectory()
            self.context = depth + max(test.prompt + test.generation for test in tests) + CELL_GROUP
            printed_seconds(self.complete(self.folder.name, depth, 0, self.context), "prompt eval", depth)

        speeds = {}
        for test in tests:
            prompt = test.prompt or 1
            log = self.complete(self.folder.name, depth + prompt, test.generation, self.context, "--prompt-cache-ro")
            seconds = printed_seconds(log, "prompt eval", prompt)
            if test.generation:
                seconds = printed_seconds(log, "eval", test.generation + 1)
            speeds[test] = (test.prompt + test.generation) / seconds
        return speeds

    def close(self) -> None:
        if self.folder:
            self.folder.cleanup()
        self.folder = None


class IkLlamaCpp(LlamaCpp):
    def weight_choices(self) -> Sequence[Flags]:
        return [("-rtr", "1"), ("-rtr", "0")]

    def flag_changes(self, parts: Sequence[str]) -> tuple[Flags, Sequence[Flags]]:
        start, shared = super().flag_changes(parts)
        own = {"attention": [("-mqkv", "1")], "experts": [("-muge", "1"), ("-fmoe", "0")]}
        return start, [("-rtr", "1"), *shared, *(change for part in parts for change in own[part])]

    def open(self, model: Model, shape: Work, flags: Flags, turns: Turns) -> Session:
        # Only in llama-bench does -rtr take a value.
        pairs = dict(zip(flags[::2], flags[1::2], strict=True))
        switches = ("-fa", pairs.get("-fa", "1"), *["-rtr"] * (pairs.get("-rtr") == "1"))
        if shape.sequences > 1:
            return self.open_batched(model, switches)
        if shape.depth:
            return SavedDepthSession(self.tool("llama-cli", model, switches))

        words = [self.path / "llama-bench", "-m", model.gguf, *flags, "-r", turns.repetitions]
        return HeldSession(lambda _: [*words, "-t", turns.repeated(self.threads)], self.threads)
