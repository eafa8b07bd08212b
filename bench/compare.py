#!/usr/bin/env python3
"""Measures Quern against its peers, in turns, and prints the tables of docs/performance.md.

Run it with nothing else running, and with the peers built from source for this processor.
"""

import argparse
import statistics
import sys
from dataclasses import dataclass, field
from pathlib import Path

from programs import PERPLEXITY_CONTEXT, BenchError, IkLlamaCpp, LlamaCpp, Program, Quern, Work

MEMORY_TOKENS = 640
START_MARK = "<!-- bench/compare.py writes from here -->"
END_MARK = "<!-- to here -->"


@dataclass
class Series:
    """One program's speeds on one model and test, a round each."""

    program: Program
    flags: tuple[str, ...]
    speeds: list[float] = field(default_factory=list)

    @property
    def median(self) -> float:
        return statistics.median(self.speeds)


def say(text: str) -> None:
    print(text, file=sys.stderr, flush=True)


def measure(program: Program, model: Path, work: Work, flags: tuple[str, ...]) -> float:
    speed = program.speed(model, work, flags).tokens_per_second
    say(f"{model.stem} {work.name} {program.name} {' '.join(flags)}: {speed:.2f} tokens/s")
    return speed


def best_flags(program: Program, model: Path, work: Work) -> tuple[str, ...]:
    if len(program.flag_choices) == 1:
        return program.flag_choices[0]
    return max(program.flag_choices, key=lambda flags: measure(program, model, work, flags))


def take_turns(programs: list[Program], model: Path, work: Work, rounds: int) -> list[Series]:
    series = [Series(program, best_flags(program, model, work)) for program in programs]
    for _ in range(rounds):
        for one in series:
            one.speeds.append(measure(one.program, model, work, one.flags))
    return series


def table(heading: list[str], rows: list[list[str]]) -> str:
    return "".join(f"| {' | '.join(row)} |\n" for row in [heading, ["---"] * len(heading), *rows])


def speed_row(model: Path, work: Work, series: list[Series], gigabytes_per_second: float) -> list[str]:
    quern, *peers = series
    fastest = max(peers, key=lambda peer: peer.median)
    ratios = [ours / theirs for ours, theirs in zip(quern.speeds, fastest.speeds, strict=True)]
    share = quern.median * model.stat().st_size / 1e9 / gigabytes_per_second
    return [
        model.stem,
        work.name,
        f"{quern.median:.1f}",
        *(f"{peer.median:.1f} (`{' '.join(peer.flags)}`)" for peer in peers),
        f"**{statistics.median(ratios):.2f}x** ({min(ratios):.2f} to {max(ratios):.2f})",
        f"{share:.0%}" if work.generation and not work.depth else "",
    ]


def memory_row(quern: Quern, model: Path) -> list[str]:
    peak, cache = quern.memory(model, MEMORY_TOKENS)
    size = model.stat().st_size
    mebibytes = [f"{amount / 2**20:,.0f} MiB" for amount in (size, cache, peak)]
    return [model.stem, *mebibytes, f"{(peak - cache) / size - 1:+.1%}"]


def perplexity_row(programs: list[Program], model: Path, text: Path, chunks: int) -> list[str]:
    say(f"{model.stem} perplexity")
    ours, theirs = (program.perplexity(model, text, chunks) for program in programs)
    return [model.stem, f"{ours:.4f}", f"{theirs:.4f}", f"{ours / theirs - 1:+.2%}"]


def report(options: argparse.Namespace) -> str:
    quern = Quern(options.quern, options.threads)
    programs: list[Program] = [quern, LlamaCpp(options.llama_cpp, options.threads)]
    if options.ik_llama_cpp:
        programs.append(IkLlamaCpp(options.ik_llama_cpp, options.threads))

    # A shared host's memory is faster at some times than at others, so the limit is taken beside each model.
    all_limits = []
    speeds = []
    for model in options.models:
        all_limits.append(quern.limits())
        for work in options.tests:
            speeds.append((model, work, take_turns(programs, model, work, options.rounds)))
    reading, int8, floats = (
        max(limits[key] for limits in all_limits) for key in ("gb_per_s", "int8_gop_per_s", "gflop_per_s")
    )

    parts = [
        f"{all_limits[0]['description']}, {options.threads} threads, `{all_limits[0]['kernels']}` kernels. "
        f"Limits: memory {reading:.1f} GB/s, int8 {int8:.0f} GOP/s, float {floats:.0f} GFLOP/s.\n",
        f"Tokens per second, as medians of {options.rounds} rounds:\n",
        table(
            ["File", "Test", *(program.name for program in programs), "Ratio (range)", "Of the memory limit"],
            [speed_row(model, work, series, reading) for model, work, series in speeds],
        ),
        f"Peak resident memory of `quern run` over {MEMORY_TOKENS} tokens:\n",
        table(
            ["File", "Size", "KV cache in use", "Peak", "Peak less KV, over the file"],
            [memory_row(quern, model) for model in options.models],
        ),
    ]
    if options.text:
        rows = [perplexity_row(programs[:2], model, options.text, options.chunks) for model in options.models]
        parts.append(f"Perplexity over {options.chunks} chunks of {PERPLEXITY_CONTEXT} tokens:\n")
        parts.append(table(["File", "Quern", "llama.cpp", "Difference"], rows))
    return "\n".join(parts)


def split_page(page: Path) -> tuple[str, str]:
    """What stands before the tables, and what after."""
    text = page.read_text()
    if START_MARK not in text or END_MARK not in text:
        raise BenchError(f"{page} lacks the lines {START_MARK} and {END_MARK}")
    return text[: text.index(START_MARK)] + START_MARK, text[text.index(END_MARK) :]


def positive(text: str) -> int:
    if int(text) < 1:
        raise ValueError(text)
    return int(text)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", type=Path, nargs="+", metavar="GGUF")
    parser.add_argument("--quern", type=Path, default=Path(__file__).resolve().parent.parent / "build/quern")
    parser.add_argument("--llama-cpp", type=Path, required=True, metavar="FOLDER", help="that holds llama-bench")
    parser.add_argument("--ik-llama-cpp", type=Path, metavar="FOLDER", help="that holds its llama-bench")
    parser.add_argument("--threads", type=positive, required=True)
    parser.add_argument("--rounds", type=positive, default=5)
    parser.add_argument("--test", dest="tests", type=Work.named, action="append", help="default: pp512 and tg128")
    parser.add_argument("--text", type=Path, help="measure perplexity on this file")
    parser.add_argument("--chunks", type=positive, default=16)
    parser.add_argument("--write", type=Path, metavar="PAGE", help="also put the tables into this page")
    options = parser.parse_args()
    options.tests = options.tests or [Work.named("pp512"), Work.named("tg128")]

    try:
        for path in [*options.models, *([options.text] if options.text else [])]:
            path.stat()
        if options.write:
            split_page(options.write)

        tables = report(options)
        print(tables, end="")
        if options.write:
            before, after = split_page(options.write)
            options.write.write_text(f"{before}\n\n{tables}\n{after}")
    except (BenchError, OSError) as error:
        say(f"compare.py: {error}")
        return 1
    return 0


if __name__ == "__main__":
    sys.exit(main())
