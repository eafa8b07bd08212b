"""The tables that the dense models' page and the other families' both have: speeds, flags and perplexities."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import targets
from page import MISSING, Cells, median, table, verdict
from results import Entries
from targets import LLAMA_CPP, OPENVINO, PEERS, QUERN, Outcome, Row, Target
from work import PERPLEXITY_CONTEXT

UNABLE = "cannot run it"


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
