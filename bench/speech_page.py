"""The tables of docs/performance-speech.md, from the results."""

import statistics
from typing import Any

import speech_targets
from page import MIB, Cells, median, table, verdict
from ratio import Ratio
from results import Entries
from speech_targets import ACCURACY_SIZES, CASES, PEERS, STUDY_SIZE, Case
from targets import QUERN

START_MARK = "<!-- bench/speech.py writes from here -->"

Programs = dict[str, dict[str, Any]]  # a race's figures, by the program


# ---- Speed -----------------------------------------------------------------------------------------------------------


def case_cells(case: Case, entry: dict[str, Any] | None) -> Cells:
    recording = f"{entry['audio_seconds']:.0f} s" if entry else "long" if case.is_long else "short"
    return [case.size, recording, str(case.beams)]


def fastest_peer(programs: Programs) -> tuple[str, Ratio]:
    """Of those that ran every round, the one that makes Quern's ratio lowest."""
    ours = programs[QUERN]["seconds"]
    ratios = {
        name: Ratio.of(own["seconds"], ours)
        for name, own in programs.items()
        if name != QUERN and len(own["seconds"]) == len(ours)
    }
    return min(ratios.items(), key=lambda item: item[1].median)


def verdict_cells(programs: Programs) -> Cells:
    name, ratio = fastest_peer(programs)
    ours, theirs = (statistics.mean(programs[own]["error_rates"]) for own in (QUERN, name))
    faults = ["speed"] * (ratio.median < speech_targets.SPEED_RATIO) + ["errors"] * (ours > theirs)
    met = f"{verdict(False)}: {' and '.join(faults)}" if faults else verdict(True)
    return [name, str(ratio), f"{ours:.1%}", f"{theirs:.1%}", met]


def figures_cells(programs: Programs) -> Cells:
    def cell(own: dict[str, Any]) -> str:
        mark = "†" * (len(own["seconds"]) < len(programs[QUERN]["seconds"]))
        return f"{median(own['seconds'], '.2f')}{mark} ({statistics.mean(own['error_rates']):.1%})"

    return [cell(programs[name]) if name in programs else "" for name in (QUERN, *PEERS)]


def speed_section(entries: Entries) -> list[str]:
    verdicts, figures = [], []
    for case in CASES:
        entry = entries.get(case.job)
        verdicts.append(case_cells(case, entry) + (verdict_cells(entry["programs"]) if entry else []))
        if entry:
            figures.append(case_cells(case, entry) + figures_cells(entry["programs"]))

    machines = dict.fromkeys(entries[case.job]["machine"] for case in CASES if case.job in entries)
    heading = ["Model", "Recording", "Beams"]
    parts = [
        "## Against the fastest peer\n",
        *(f"{machine}.\n" for machine in machines),
        f"The target is {speech_targets.SPEED_RATIO}x the fastest peer's speed, with a word error rate no higher than "
        "that peer's.\n",
        table([*heading, "Fastest peer", "Ratio (range)", "Quern's errors", "Its errors", "Met"], verdicts),
    ]
    details = [
        "Median seconds, with the mean word error rate. † marks a peer that dropped out after one or two rounds, and a "
        "peer\nwith no figure was not run.\n",
        table([*heading, QUERN, *PEERS], figures),
    ]
    return parts + details * bool(figures)


def programs_cells(entries: Entries, name: str) -> Cells:
    runs = {case: own for case in CASES if (own := entries.get(case.job, {}).get("programs", {}).get(name)) is not None}
    if not runs:
        return []

    cells = [name, ", ".join(dict.fromkeys(own["version"] for own in runs.values()))]
    for is_long in (False, True):
        settings = dict.fromkeys(" ".join(own["settings"]) for case, own in runs.items() if case.is_long == is_long)
        cells.append(" or ".join(f"`{one}`" for one in settings if one))
    for size in ("base", "small"):
        loads = [seconds for case, own in runs.items() if case.size == size for seconds in own["load_seconds"]]
        cells.append(median(loads, ".2f") if loads else "")
    return cells


def programs_section(entries: Entries) -> list[str]:
    rows = [cells for name in (QUERN, *PEERS) if (cells := programs_cells(entries, name))]
    heading = ["Program", "Version", "Flags, short", "Flags, long", "Loading base, s", "Loading small, s"]
    note = "Quern quantizes as it loads, and the peers read converted files. Python's imports are not counted.\n"
    return ["## Flags and loading\n", note, table(heading, rows)] * bool(rows)


# ---- Quern alone -----------------------------------------------------------------------------------------------------


def state_init_section(entries: Entries) -> list[str]:
    cells = [STUDY_SIZE]
    if entry := entries.get("state-init"):
        on, off = entry["token_ms"]["with"], entry["token_ms"]["without"]
        cells = [f"{STUDY_SIZE}, {entry['quant']}", str(entry["generated_tokens"]), median(on), median(off)]
        cells += [str(Ratio.of(off, on)), verdict(entry["same"])]
    return [
        "## Encoding a window once\n",
        "Milliseconds for each token of the short clip, by default and with `--disable state-init`.\n",
        table(["Model", "Tokens", "With", "Without", "Gain (range)", "Same text"], [cells]),
    ]


def memory_section(entries: Entries) -> list[str]:
    cells = [STUDY_SIZE]
    if entry := entries.get("memory"):
        short, long = entry["peak_bytes"]
        cells = [f"{STUDY_SIZE}, {entry['quant']}"]
        cells.append(" and ".join(f"{seconds / 60:.0f}" for seconds in entry["audio_seconds"]))
        cells += [" and ".join(map(str, entry[key])) for key in ("windows", "initializer_runs")]
        cells += [f"{short / MIB:,.0f} and {long / MIB:,.0f}", f"**{long / short:.2f}x**"]
        cells.append(verdict(long <= speech_targets.MEMORY_RATIO * short))
    return [
        "## Memory\n",
        f"At ten times the length, the target is at most {speech_targets.MEMORY_RATIO}x the peak of resident memory.\n",
        table(["Model", "Minutes", "Windows", "Runs of the encoder", "Peak, MiB", "Ratio", "Met"], [cells]),
    ]


# ---- Accuracy --------------------------------------------------------------------------------------------------------


def same_text_cells(entries: Entries, size: str) -> Cells:
    entry = entries.get(f"text/{size}")
    if not entry:
        return [size]
    same = entry["clips"] - len(entry["differing"])
    names = ", ".join(f"`{name}`" for name in entry["differing"])
    return [size, f"{same} of {entry['clips']}", names, verdict(same / entry["clips"] >= speech_targets.SAME_SHARE)]


def error_rows(entries: Entries, size: str) -> list[Cells]:
    rows = []
    for job, entry in sorted(entries.items()):
        if job.startswith(f"errors/{size}/"):
            gap = entry["ours"] - entry["theirs"]
            figures = [f"{entry['words']:,}", f"{entry['ours']:.2%}", f"{entry['theirs']:.2%}", f"{100 * gap:+.2f}"]
            rows.append([size, job.split("/")[2], *figures, verdict(gap <= speech_targets.ERROR_GAP)])
    return rows or [[size]]


def accuracy_section(entries: Entries) -> list[str]:
    texts = [same_text_cells(entries, size) for size in ACCURACY_SIZES]
    errors = [row for size in ACCURACY_SIZES for row in error_rows(entries, size)]
    return [
        "## Accuracy\n",
        "Greedy at full precision, with `--no-vad --no-fallback`. The target is transformers' text on "
        f"{speech_targets.SAME_SHARE:.0%} of the clips.\n",
        table(["Model", "Same text", "Clips that differ", "Met"], texts),
        "Word error rates with the defaults. The target is at most "
        f"{100 * speech_targets.ERROR_GAP:.0f} point over transformers' at full precision.\n",
        table(["Model", "Precision", "Words", QUERN, "transformers", "Difference, points", "Met"], errors),
    ]


def render(entries: Entries) -> str:
    sections = (speed_section, accuracy_section, state_init_section, memory_section, programs_section)
    return "\n".join(part for section in sections for part in section(entries))
