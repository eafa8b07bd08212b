"""The instructions that each op executes under qemu, for the first token after a prompt and for the next one."""

import csv
import json
import re
import tempfile
from collections import Counter
from dataclasses import dataclass, replace
from pathlib import Path

from emulation import build_clock, output_of
from page import table
from processes import BenchError, say
from work import digits

LAYERS = 2
PHASES = {"prefill": "first token", "decode": "next token"}
MAIN_OPS = ("matmul", "qkv", "linear", "gated_linear", "attention", "rms_norm", "rope", "kv_write", "glu", "add")

# Each adds to the one before.
STAGES = {
    "portable": ("--isa", "generic", "--disable", "fusion,speculation"),
    "NEON": ("--no-fp16", "--disable", "fusion,speculation"),
    "fusion": ("--no-fp16", "--disable", "speculation"),
    "FP16": ("--disable", "speculation"),
}

Counts = dict[str, Counter[str]]  # by phase, and then by op


@dataclass(frozen=True)
class Emulation:
    cpu: str
    tokens: int
    folder: Path  # for the model and the reports
    clock: Path

    @property
    def model(self) -> Path:
        return self.folder / "model.gguf"

    def write_model(self) -> None:
        from random_model import write_model  # which alone needs the gguf package
        from shapes import SHAPES

        shape = SHAPES["Phi-3-mini-shaped"]
        write_model(replace(shape, config=shape.config | {"num_hidden_layers": LAYERS}), self.model)

    def run(self, *command: object, marks: bool = False) -> tuple[str, str]:
        plugin = f"{self.clock}{',marks=on' * marks}"
        return output_of("qemu-aarch64", "-L", "/usr/aarch64-linux-gnu", "-cpu", self.cpu, "-plugin", plugin, *command)


def count_quern(emulation: Emulation, program: Path, stage: str) -> Counts:
    profile, stats = emulation.folder / "profile.csv", emulation.folder / "stats.json"
    prompt = digits(emulation.tokens)
    settings = ("--raw", "-n", 2, "--ignore-eos", "--temp", 0, "-t", 1, "-dev", "cpu", "-c", emulation.tokens + 8)
    reports = ("--profile", profile, "--stats", stats)
    emulation.run(program, "run", emulation.model, "-p", prompt, *settings, *reports, *STAGES[stage])
    if json.loads(stats.read_text())["prompt_tokens"] != emulation.tokens:
        raise BenchError(f"the prompt was not {emulation.tokens} tokens")

    counts: Counts = {phase: Counter() for phase in PHASES}
    with profile.open(newline="") as file:
        for row in csv.DictReader(file):
            counts[row["phase"]][row["op"] if row["op"] in MAIN_OPS else "all else"] += round(
                float(row["host_ms"]) * 1e6
            )
    return counts


def count_llama_cpp(emulation: Emulation, program: Path, flash: str) -> Counts:
    """One run gives both: llama-bench announces the prompt that makes the depth, and then the token that it times."""
    settings = ("-p", 0, "-n", 1, "-d", emulation.tokens, "-r", 1, "-t", 1, "-fa", flash, "--no-warmup", "--progress")
    output, log = emulation.run(program, "-m", emulation.model, *settings, "-o", "json", marks=True)
    marks = [re.search(rf"{run} run 1/1\n<(\d+) instructions>", log) for run in ("depth", "generation")]
    if not marks[0] or not marks[1]:
        raise BenchError(f"{program} did not announce its runs as llama-bench does:\n{log}")
    first, following = int(marks[1][1]) - int(marks[0][1]), json.loads(output)[0]["avg_ns"]
    return {"prefill": Counter(total=first), "decode": Counter(total=following)}


def millions(count: int) -> str:
    return f"{count / 1e6:,.2f}" if count else ""


def tables(columns: dict[str, Counts]) -> str:
    parts = []
    for phase, title in PHASES.items():
        counts = [column[phase] for column in columns.values()]
        ops = [op for op in (*MAIN_OPS, "all else") if any(own[op] for own in counts)]
        rows = [[f"`{op}`" if op in MAIN_OPS else op, *(millions(own[op]) for own in counts)] for op in ops]
        rows.append(["total", *(millions(own.total()) for own in counts)])
        parts.append(table([title, *columns], rows))
    return "\n".join(parts)


def report(cpu: str, tokens: int, quern: Path, stages: list[str], llama_bench: Path | None, flash: list[str]) -> bool:
    """Whether the last stage's totals are below all of llama.cpp's."""
    with tempfile.TemporaryDirectory() as folder:
        emulation = Emulation(cpu, tokens, Path(folder), build_clock(Path(folder)))
        emulation.write_model()
        ours: dict[str, Counts] = {}
        theirs: dict[str, Counts] = {}
        for stage in stages:
            say(f"Counting {stage}")
            ours[stage] = count_quern(emulation, quern, stage)
        if llama_bench:
            for setting in flash:
                say(f"Counting llama.cpp with -fa {setting}")
                theirs[f"llama.cpp `-fa {setting}`"] = count_llama_cpp(emulation, llama_bench, setting)

    print(f"Millions of instructions on {cpu}: {LAYERS} layers of Phi-3-mini's shape in Q4_0, {tokens} tokens.\n")
    print(tables(ours | theirs), end="")
    return all(ours[stages[-1]][phase].total() < peer[phase].total() for peer in theirs.values() for phase in PHASES)
