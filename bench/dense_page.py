"""The tables of docs/performance.md, from the results."""

import statistics

import targets
from page import MIB, median, table, verdict
from race_tables import flags_section, gap_cells, perplexity_parts, speed_section
from ratio import Ratio
from results import Entries
from targets import LLAMA_CPP, QUERN

START_MARK = "<!-- bench/compare.py writes from here -->"
LEAST_LIKENESS = 0.8  # of a reply's words to the passage's, for it to count as a rewriting


def start_section(entries: Entries) -> list[str]:
    rows = []
    for kind in targets.QUANTIZED:
        entry = entries.get(f"start/{kind}")
        for title, key, unit, form in [
            ("First token, s", "seconds", 1, ".2f"),
            ("Peak, MiB", "peak_bytes", MIB, ",.0f"),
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


def render(entries: Entries, chunks: int, chart: str) -> str:
    parts = speed_section(entries, targets.ROWS, chart) + accuracy_section(entries, chunks)
    for section in (start_section, speculation_section, optimizations_section, types_section, scaling_section):
        parts += section(entries)
    return "\n".join(parts + flags_section(entries, targets.ROWS))
