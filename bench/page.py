"""The tables of docs/performance.md, from the results."""

import statistics
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import targets
from processes import BenchError
from results import Entries
from targets import LLAMA_CPP, OPENVINO, PEERS, QUERN, Outcome, Ratio, Row, Target
from work import PERPLEXITY_CONTEXT

START_MARK = "<!-- bench/compare.py writes from here -->"
END_MARK = "<!-- to here -->"
MISSING = "not measured"
UNABLE = "cannot run it"
LEAST_LIKENESS = 0.8  # of a reply's words to the passage's, for it to count as a rewriting

Cells = list[str]


def table(heading: Cells, rows: list[Cells]) -> str:
    """A short row is one that was not measured."""
    full = [row if len(row) == len(heading) else [*row, *[""] * (len(heading) - len(row) - 1), MISSING] for row in rows]
    return "".join(f"| {' | '.join(row)} |\n" for row in [heading, ["---"] * len(heading), *full])


def verdict(met: bool) -> str:
    return "yes" if met else "**no**"


def median(values: list[float], form: str = ".1f") -> str:
    return format(statistics.median(values), form)


def label(row: Row, entry: dict[str, Any] | None) -> str:
    return (entry["model"] if entry else f"{row.family}-{row.type}") + ", AVX2" * row.avx2


# ---- Speed -----------------------------------------------------------------------------------------------------------


def limits_seen(entries: Entries, rows: Sequence[Row]) -> list[dict[str, Any]]:
    """A shared host is faster at some times than at others, so each row has limits of its own."""
    return [entry["limits"] for row in rows if (entry := entries.get(f"speed/{row.name}"))]


def limits_text(seen: list[dict[str, Any]]) -> str:
    memory, int8, bf16, floats = (
        f"{min(one[key] for one in seen):.0f} to {max(one[key] for one in seen):.0f}" for key in targets.LIMITS
    )
    return (
        f"{seen[0]['description']}, {seen[0]['threads']} threads, `{seen[0]['kernels']}` kernels. The rows' limits: "
        f"memory {memory} GB/s, int8 {int8} GOP/s,\nBF16 {bf16} GFLOP/s, float {floats} GFLOP/s.\n"
    )


@dataclass(frozen=True)
class Line:
    label: str
    target: Target
    test: dict[str, Any]
    outcome: Outcome | None


def speed_lines(entries: Entries, rows: Sequence[Row]) -> Iterator[Line]:
    for row in rows:
        entry = entries.get(f"speed/{row.name}")
        for index, target in enumerate(row.targets):
            test = entry["tests"][index] if entry else {"name": target.work.name}
            yield Line(label(row, entry), target, test, targets.judge(target, test, entry["limits"]) if entry else None)


def speed_cells(line: Line) -> Cells:
    target, outcome = line.target, line.outcome
    goal = f"{target.ratio}x" if target.ratio else ""
    if target.compute_share:
        goal += f" or {target.compute_share:.0%}"
    if not outcome:
        return [line.label, line.test["name"], goal]

    speeds = line.test["speeds"]
    known = {name: median(own) + "†" * (len(own) < len(speeds[QUERN])) for name, own in speeds.items()}
    known |= dict.fromkeys(line.test.get("unable", []), UNABLE)
    figures = [known.get(name, "") for name in (QUERN, *PEERS)]
    share = "" if outcome.share is None else f"{outcome.share:.0%}"
    met = "" if outcome.met is None else verdict(outcome.met) + ", by the limit" * outcome.by_limit
    return [line.label, line.test["name"], goal, *figures, str(outcome.ratio), share, met]


def speed_section(entries: Entries, rows: Sequence[Row], chart: str) -> list[str]:
    lines = list(speed_lines(entries, rows))
    heading = ["File", "Test", "Target", QUERN, *PEERS, "Ratio (range)", "Of the limit", "Met"]
    parts = ["## Against the fastest peer\n"]
    if seen := limits_seen(entries, rows):
        parts += [f"![Quern's speed over the fastest peer's, in each test]({chart})\n", limits_text(seen)]
    computing = any(line.target.compute_share for line in lines)
    parts.append(
        "Tokens per second, as medians. † marks a single round, and a peer with no figure was not run. The limit is "
        f"that of\nmemory for decoding{', and the higher of BF16 and float for a prompt' * computing}. "
        "A decode target is also met at "
        f"{targets.MEMORY_SHARE:.0%} of its limit, if\nQuern is ahead of every peer.\n"
    )
    return [*parts, table(heading, [speed_cells(line) for line in lines])]


def flags_section(entries: Entries, rows: Sequence[Row]) -> list[str]:
    cells = [
        [line.label, line.test["name"]]
        + [f"`{' '.join(flags)}`" if (flags := line.test["flags"].get(name)) else "" for name in PEERS]
        for line in speed_lines(entries, rows)
        if line.outcome
    ]
    return ["## The peers' flags\n", table(["File", "Test", *PEERS], cells)] if cells else []


# ---- The other timings -----------------------------------------------------------------------------------------------


def start_section(entries: Entries) -> list[str]:
    rows = []
    for kind in targets.QUANTIZED:
        entry = entries.get(f"start/{kind}")
        for title, key, unit, form in [
            ("First token, s", "seconds", 1, ".2f"),
            ("Peak, MiB", "peak_bytes", 2**20, ",.0f"),
        ]:
            if not entry:
                rows.append([f"{targets.MAIN}-{kind}", title])
                continue
            ours, theirs = ([value / unit for value in entry[key][name]] for name in (QUERN, LLAMA_CPP))
            ratio = Ratio.of(ours, theirs)
            figures = [median(ours, form), median(theirs, form), str(ratio)]
            rows.append([entry["model"], title, *figures, verdict(ratio.median <= 1)])
    return [
        "## Starting\n",
        "The time from the start to the first token, and the peak of resident memory. The target is no more than with\n"
        "llama.cpp's defaults.\n",
        table(["File", "Measure", QUERN, LLAMA_CPP, "Ratio (range)", "Met"], rows),
    ]


def speculation_section(entries: Entries) -> list[str]:
    rows = []
    for task, goal in targets.SPECULATION.items():
        cells = [task, f"{goal}x"]
        if entry := entries.get(f"speculation/{task}"):
            speeds = entry["speeds"]
            ratio = Ratio.of(speeds["with"], speeds["without"])
            cells += [entry["model"], str(entry["generated_tokens"])]
            cells += [f"{entry['accepted_tokens']} of {entry['drafted_tokens']}"]
            cells += [median(speeds["with"]), median(speeds["without"]), str(ratio), verdict(entry["identical"])]
            if task == "rewriting" and not LEAST_LIKENESS <= entry["likeness"] < 1:
                cells.append("**no**: the reply is no small edit of the passage")
            else:
                cells.append(verdict(ratio.median >= goal and entry["identical"]))
        rows.append(cells)
    heading = ["Task", "Target", "File", "Tokens", "Right guesses", "With", "Without", "Ratio (range)"]
    return [
        "## Speculation\n",
        "The reply's tokens per second, by default and with `--disable speculation`.\n",
        table([*heading, "Same reply", "Met"], rows),
    ]


def optimizations_section(entries: Entries) -> list[str]:
    rows = []
    for size in ("small", "main"):
        entry = entries.get(f"disable/{size}")
        if not entry:
            rows.append([targets.SMALL if size == "small" else targets.MAIN])
            continue
        for test, speeds in entry["tests"].items():
            gains = [str(Ratio.of(speeds["all"], speeds[name])) for name in ("reuse", "fusion")]
            rows.append([entry["model"], test, median(speeds["all"]), *gains])
    return [
        "## What plan reuse and fusion buy\n",
        "Each ratio is the default speed over that with `--disable reuse` or `--disable fusion`.\n",
        table(["File", "Test", "Tokens/s", "Plan reuse (range)", "Fusion (range)"], rows),
    ]


def types_section(entries: Entries) -> list[str]:
    rates = {kind: statistics.median(values) for kind, values in entries.get("types", {}).items()}
    rows = [
        [kind, f"{rate:.1f}", f"{rate / rates['Q4_0']:.0%}", verdict(rate >= targets.TYPE_SHARE * rates["Q4_0"])]
        for kind, rate in rates.items()
    ]
    return [
        "## Tensor types\n",
        f"`quern ops --perf --op linear` at one row. The target is {targets.TYPE_SHARE:.0%} of Q4_0's bytes per "
        "second.\n",
        table(["Type", "GB/s", "Of Q4_0", "Met"], rows or [["all"]]),
    ]


def scaling_section(entries: Entries) -> list[str]:
    rows = []
    for test in entries.get("scaling", {}).get("tests", []):
        short, long = test["microseconds"]["short"], test["microseconds"]["long"]
        ratio = Ratio.of(long, short)
        figures = [median(short, ",.0f"), median(long, ",.0f"), str(ratio)]
        met = verdict(abs(ratio.median - 1) < targets.SCALING_GAP)
        rows.append([entries["scaling"]["model"], " and ".join(test["names"]), *figures, met])
    return [
        "## Long prompts and replies\n",
        "Microseconds per token outside attention, from `--profile`. At ten times the length, the target is a change "
        f"of under {targets.SCALING_GAP:.0%}.\n",
        table(["File", "Tests", "Short", "Long", "Ratio (range)", "Met"], rows or [[targets.SMALL]]),
    ]


# ---- Accuracy --------------------------------------------------------------------------------------------------------


def gap_cells(ours: float, theirs: float, allowed: float) -> Cells:
    gap = ours / theirs - 1
    return [f"{ours:.4f}", f"{theirs:.4f}", f"{gap:+.2%}", verdict(abs(gap) <= allowed)]


def perplexity_cells(entries: Entries, row: Row) -> Cells:
    ours = entries.get(f"perplexity/{QUERN}/{row.name}")
    theirs = entries.get(f"perplexity/{LLAMA_CPP}/{row.type if row.avx2 else row.name}")
    logits = entries.get(f"batches/{row.name}")
    if ours and theirs:
        figures = gap_cells(ours["perplexity"], theirs["perplexity"], targets.PERPLEXITY_GAP)
    else:
        figures = [*(f"{entry['perplexity']:.4f}" if entry else "" for entry in (ours, theirs)), "", MISSING]
    return [label(row, ours or theirs or logits), *figures, verdict(logits["same"]) if logits else MISSING]


def size_text(size: float) -> str:
    return f"{size - 1:+.1%}" + " (**too far to compare**)" * (abs(size - 1) > targets.BITS_GAP)


def openvino_cells(entries: Entries, row: Row) -> Cells:
    entry = entries.get(f"perplexity/{OPENVINO}/{row.name}")
    if not entry:
        return [label(row, None)]
    return [entry["model"], f"`{' '.join(entry['flags'])}`", size_text(entry["size"]), f"{entry['perplexity']:.4f}"]


def perplexity_parts(entries: Entries, rows: Sequence[Row], chunks: int) -> list[str]:
    return [
        "## Accuracy\n",
        f"Perplexity over {chunks} chunks of {PERPLEXITY_CONTEXT} tokens. The target is within "
        f"{targets.PERPLEXITY_GAP:.1%} of llama.cpp's.\n",
        table(
            ["File", QUERN, LLAMA_CPP, "Difference", "Met", "Same logits in any batch"],
            [perplexity_cells(entries, row) for row in rows],
        ),
        "OpenVINO runs its own compression of the weights:\n",
        table(
            ["In place of", "Flags", "Size, against that file's", "Perplexity"],
            [openvino_cells(entries, row) for row in rows if not row.avx2],
        ),
    ]


def accuracy_section(entries: Entries, chunks: int) -> list[str]:
    files = []
    for family, kind in targets.QUANTIZED_FILES:
        entry = entries.get(f"quantize/{family}-{kind}")
        figures = gap_cells(entry["ours"], entry["theirs"], targets.QUANTIZED_GAP) if entry else []
        files.append([entry["model"] if entry else f"{family}-{kind}", *figures])
    return [
        *perplexity_parts(entries, targets.ACCURACY_ROWS, chunks),
        "llama.cpp's perplexity on the files of `quern quantize` and of `llama-quantize`. The target is within "
        f"{targets.QUANTIZED_GAP:.0%}.\n",
        table(["File", "Ours", "Its own", "Difference", "Met"], files),
    ]


# ---- The page --------------------------------------------------------------------------------------------------------


def render(entries: Entries, chunks: int, chart: str) -> str:
    parts = speed_section(entries, targets.ROWS, chart) + accuracy_section(entries, chunks)
    for section in (start_section, speculation_section, optimizations_section, types_section, scaling_section):
        parts += section(entries)
    return "\n".join(parts + flags_section(entries, targets.ROWS))


def split_page(page: Path, start_mark: str) -> tuple[str, str]:
    """What stands before the tables, and what after."""
    before, _, rest = page.read_text().partition(start_mark)
    _, found, after = rest.partition(END_MARK)
    if not found:
        raise BenchError(f"{page} lacks the line {start_mark} with {END_MARK} after it")
    return before + start_mark, END_MARK + after


def rewrite(page: Path, start_mark: str, tables: str) -> None:
    before, after = split_page(page, start_mark)
    page.write_text(f"{before}\n\n{tables}\n{after}")
