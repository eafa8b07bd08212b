"""The tables of docs/performance-families.md, from the results."""

import targets
from family_studies import SCAN_SEQUENCES
from page import MIB, Cells, median, table, verdict
from race_tables import flags_section, perplexity_parts, size_text, speed_section
from ratio import Ratio
from results import Entries
from targets import FAMILY_ROWS, LLAMA_CPP, OPENVINO, QUERN
from work import SCAN_CHANNELS, SCAN_STATES

START_MARK = "<!-- bench/compare.py --suite families writes from here -->"


def sizes_section(entries: Entries) -> list[str]:
    found = [entry for row in FAMILY_ROWS if (entry := entries.get(f"flags/{row.name}/{OPENVINO}"))]
    rows = [[entry["model"], size_text(entry["size"])] for entry in found]
    return ["OpenVINO's weights are its own:\n", table(["In place of", "Size, against that file's"], rows)] * bool(rows)


def scan_cells(entries: Entries, length: int) -> Cells:
    cases = [entries["scan"][f"{sequences}x{length}"] for sequences in SCAN_SEQUENCES]
    ratios = [Ratio.of(case[LLAMA_CPP], case[QUERN]) for case in cases]
    goal = targets.SCAN_RATIO if length >= targets.SCAN_FROM else 1.0
    times = [median(cases[0][name], ",.1f") for name in (QUERN, LLAMA_CPP)]
    figures = [f"**{ratio.median:.1f}x** ({ratio.low:.1f} to {ratio.high:.1f})" for ratio in ratios]
    return [f"{length:,}", f"{goal}x", *times, *figures, verdict(all(ratio.median >= goal for ratio in ratios))]


def scan_section(entries: Entries) -> list[str]:
    lengths = sorted({int(case.split("x")[1]) for case in entries.get("scan", {})})
    counts = [f"{count} sequence{'s' * (count > 1)}" for count in SCAN_SEQUENCES]
    return [
        "## The selective scan\n",
        f"`quern ops --perf --op ssm_scan` against llama.cpp's op, with a state of {SCAN_STATES} and "
        f"{SCAN_CHANNELS:,} channels.\nThe times are microseconds for one sequence. The ratios are of speed, with "
        "their ranges.\n",
        table(
            ["Length", "Target", QUERN, LLAMA_CPP, *counts, "Met"],
            [scan_cells(entries, length) for length in lengths] or [["all"]],
        ),
    ]


def context_section(entries: Entries) -> list[str]:
    entry, rows = entries.get("context"), []
    for title, key, unit in [
        ("Time per token, ms", "next_token_ms", 1),
        ("Peak of memory, MiB", "peak_bytes", MIB),
    ]:
        if not entry:
            rows.append([targets.MAMBA, title])
            continue
        short, long = ([value / unit for value in values] for values in entry[key])
        ratio = Ratio.of(long, short)
        figures = [median(short), median(long), str(ratio)]
        rows.append([entry["model"], title, *figures, verdict(ratio.median < 1 + targets.SCALING_GAP)])
    if entry:
        rows.append(
            [
                entry["model"],
                "Checkpoints, by default, MiB",
                *(f"{size / MIB:.1f}" for size in entry["cached_bytes"]),
                "",
                "",
            ]
        )
    prompts = [f"After {count:,} tokens" for count in entry["prompts"]] if entry else ["Short", "Long"]
    return [
        "## Mamba in a long context\n",
        f"At ten times the context, the target is a growth of under {targets.SCALING_GAP:.0%}.\n",
        table(["File", "Measure", *prompts, "Ratio (range)", "Met"], rows),
    ]


def loading_section(entries: Entries) -> list[str]:
    cells = [targets.FALCON_MAMBA]
    if entry := entries.get("loading"):
        gap = entry["peak_bytes"] / entry["file_bytes"] - 1
        cells = [entry["model"], *(f"{entry[key] / MIB:,.0f}" for key in ("file_bytes", "peak_bytes")), f"{gap:+.1%}"]
        cells += [str(entry["generated_tokens"]), f"{1000 / entry['next_token_ms']:.2f}"]
        cells.append(verdict(gap <= targets.LOADING_GAP))
    return [
        "## A large file\n",
        f"The target is to generate with a peak of resident memory within {targets.LOADING_GAP:.0%} of the file's "
        "size.\n",
        table(["File", "Size, MiB", "Peak, MiB", "Difference", "Tokens generated", "Tokens/s", "Met"], [cells]),
    ]


def render(entries: Entries, chunks: int, chart: str) -> str:
    parts = speed_section(entries, FAMILY_ROWS, chart) + sizes_section(entries)
    parts += perplexity_parts(entries, [targets.FAMILY_ACCURACY_ROW], chunks)
    for section in (scan_section, context_section, loading_section):
        parts += section(entries)
    return "\n".join(parts + flags_section(entries, FAMILY_ROWS))
