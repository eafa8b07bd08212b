#!/usr/bin/env python3
"""Counts the instructions that each op executes for a token on the emulated Hexagon. They are not times."""

import argparse
import csv
import os
import sys
import tempfile
from collections import Counter
from pathlib import Path

from emulation import build_clock, output_of
from page import table
from processes import BenchError, say
from programs import BUILT_QUERN
from work import digits

PHASES = {"prefill": "prompt", "decode": "reply"}


def count(quern: Path, model: str, quant: str, tokens: int, folder: Path) -> dict[str, Counter[str]]:
    """For a token of each phase, by op."""
    profile = folder / "profile.csv"
    settings = ("--raw", "-n", 2, "--ignore-eos", "--temp", 0, "-c", tokens + 8, "--disable", "speculation")
    device = ("--quant", quant, "-dev", "hexagon", "-t", 1, "--strict", "--profile", profile)
    log = output_of(quern, "run", model, "-p", digits(tokens), *settings, *device)[1]
    if "emulated" not in log or f"prompt {tokens:,}," not in log:
        raise BenchError(f"that was not the emulator, or the prompt was not {tokens} tokens:\n{log}")

    counts: dict[str, Counter[str]] = {phase: Counter() for phase in PHASES}
    with profile.open(newline="") as file:
        for row in csv.DictReader(file):
            if row["device"] == "hexagon" and row["op"] != "transfers":
                rows = tokens if row["phase"] == "prefill" else 1
                counts[row["phase"]][row["op"]] += round(float(row["device_ms"]) * 1e6 / rows)
    return counts


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", help="in floats, as `quern run` takes it")
    parser.add_argument("--quant", nargs="+", default=["Q4_0", "Q4_K_M"], help="the types to count")
    parser.add_argument("--tokens", type=int, default=32, help="of the prompt")
    parser.add_argument("--quern", type=Path, default=BUILT_QUERN)
    options = parser.parse_args()

    columns: dict[str, Counter[str]] = {}
    try:
        with tempfile.TemporaryDirectory() as folder:
            os.environ["QEMU_PLUGIN"] = str(build_clock(Path(folder)))
            for quant in options.quant:
                say(f"Counting {quant}")
                counts = count(options.quern, options.model, quant, options.tokens, Path(folder))
                columns |= {f"{quant}, {title}": counts[phase] for phase, title in PHASES.items()}
    except BenchError as error:
        say(f"hexagon.py: {error}")
        return 1

    ops = [op for op, _ in sum(columns.values(), Counter[str]()).most_common()]
    rows = [[f"`{op}`", *(f"{own[op] / 1e3:,.1f}" for own in columns.values())] for op in ops]
    rows.append(["total", *(f"{own.total() / 1e3:,.1f}" for own in columns.values())])
    print(f"Thousands of instructions for a token, with a prompt of {options.tokens}.\n")
    print(table(["op", *columns], rows), end="")
    return 0


if __name__ == "__main__":
    sys.exit(main())
