"""The timed jobs besides the races: starting, speculation, tensor types, optimizations and long runs."""

import difflib
import json
import tempfile
from pathlib import Path
from typing import Any

from lab import Lab
from processes import BenchError, Finished, run, say
from programs import Quern
from race import Entrant, take_turns, turns_on
from targets import LLAMA_CPP, MAIN, QUERN, SMALL, TUNED_TYPES
from work import Model, Work, read_into_page_cache

PASSAGE = Path(__file__).resolve().parent / "passage.txt"
EDIT = 'Repeat the following text word for word, but replace every "Marta" with "Helen".'
PROSE = "Write a long story about a lighthouse keeper who finds something strange on the beach."
OPENING = "The capital of France is"
OPTIMIZATIONS = ("reuse", "fusion")


def start_up(lab: Lab, kind: str) -> dict[str, Any]:
    """Each program has its defaults, but for the threads."""
    model = lab.model(MAIN, kind)
    request = ["-m", model.gguf, "-p", OPENING, "-n", 4, "--temp", 0]
    theirs = [lab.peer_path(LLAMA_CPP) / "llama-completion", *request, "-t", lab.threads]
    commands = {
        QUERN: lab.quern().words("run", *request, "--raw"),
        LLAMA_CPP: [*theirs, "-no-cnv", "--no-display-prompt"],
    }
    read_into_page_cache(model.gguf)

    runs: dict[str, list[Finished]] = {name: [] for name in commands}
    for _ in range(lab.rounds):
        for name, words in commands.items():
            finished = run(*words)
            if finished.first_text_seconds is None:
                raise BenchError(f"{name} printed no text:\n{finished.log[-2000:]}")
            say(f"  {name}: {finished.first_text_seconds:.2f} s, {finished.peak_bytes >> 20} MiB")
            runs[name].append(finished)
    return {
        "model": model.name,
        "seconds": {name: [one.first_text_seconds for one in own] for name, own in runs.items()},
        "peak_bytes": {name: [one.peak_bytes for one in own] for name, own in runs.items()},
    }


def reply_of(quern: Quern, model: Model, prompt: str, tokens: int) -> tuple[str, dict[str, Any]]:
    with tempfile.TemporaryDirectory() as folder:
        stats = Path(folder) / "stats.json"
        finished = quern.run("run", model.gguf, "-p", prompt, "-n", tokens, "--temp", 0, "--stats", stats)
        return finished.output, json.loads(stats.read_text())


def speculation(lab: Lab, task: str) -> dict[str, Any]:
    model, passage = lab.model(MAIN, "Q4_0"), PASSAGE.read_text().strip()
    prompt, tokens = (f"{EDIT}\n\n{passage}", 400) if task == "rewriting" else (PROSE, 128)
    querns = {"with": lab.quern(), "without": lab.quern(flags=("--disable", "speculation"))}
    read_into_page_cache(model.gguf)

    replies = []
    runs: dict[str, list[dict[str, Any]]] = {name: [] for name in querns}
    for _ in range(lab.rounds):
        for name, quern in querns.items():
            reply, stats = reply_of(quern, model, prompt, max(tokens // lab.shrink, 2))
            if stats["generated_tokens"] < 2:
                raise BenchError(f"the reply is too short to time: {reply!r}")
            say(f"  {name}: {1000 / stats['next_token_ms']:.1f}")
            replies.append(reply)
            runs[name].append(stats)
    return {
        "model": model.name,
        "speeds": {name: [1000 / stats["next_token_ms"] for stats in own] for name, own in runs.items()},
        **{key: runs["with"][-1][key] for key in ("generated_tokens", "drafted_tokens", "accepted_tokens")},
        "identical": len(set(replies)) == 1,
        "likeness": difflib.SequenceMatcher(None, passage.split(), replies[0].split(), autojunk=False).ratio(),
        "reply": replies[0],
    }


def tensor_types(lab: Lab) -> dict[str, list[float]]:
    """GB/s at one row. Q4_0, the yardstick, is timed before, amid and after the others in each round."""
    half = len(TUNED_TYPES) // 2
    rates: dict[str, list[float]] = {}
    for kind in ("Q4_0", *TUNED_TYPES[:half], "Q4_0", *TUNED_TYPES[half:], "Q4_0") * lab.rounds:
        _, *timings = lab.quern().time_ops("--op", "linear", "--type", kind)
        found = [timing["gb_per_s"] for timing in timings if timing["rows"] == 1]
        if not found:
            raise BenchError(f"`quern ops --perf` did not time {kind} at one row")
        say(f"  {kind}: {found[0]:.1f} GB/s")
        rates.setdefault(kind, []).extend(found)
    return rates


def optimizations(lab: Lab, family: str, kind: str, divisor: int) -> dict[str, Any]:
    model = lab.model(family, kind)
    tests = [test.shrunk(divisor * lab.shrink) for test in (Work(prompt=512), Work(generation=128))]
    choices = {"all": (), **{name: ("--disable", name) for name in OPTIMIZATIONS}}
    entrants = {
        name: Entrant(lab.quern(), model, dict.fromkeys(tests, flags), turns_on(model, lab.rounds))
        for name, flags in choices.items()
    }
    take_turns(list(entrants.values()), lab.rounds)
    speeds = {test.name: {name: entrant.speeds[test] for name, entrant in entrants.items()} for test in tests}
    return {"model": model.name, "tests": speeds}


def microseconds_outside_attention(quern: Quern, model: Model, test: Work, repetitions: int) -> float:
    profile = quern.profile(model, test, repetitions)
    milliseconds = sum(float(row["host_ms"]) for row in profile if row["op"] != "attention")
    return 1000 * milliseconds / repetitions / (test.prompt + test.generation)


def scaling(lab: Lab) -> dict[str, Any]:
    """A short test is repeated, so that its first touch of memory weighs little."""
    model, quern = lab.model(SMALL, "Q8_0"), lab.quern()
    entries = []
    for test in (Work(prompt=512), Work(generation=64)):
        short = test.shrunk(lab.shrink)
        long = Work(10 * short.prompt, 10 * short.generation)
        times: dict[str, list[float]] = {"short": [], "long": []}
        for _ in range(lab.rounds):
            times["short"].append(microseconds_outside_attention(quern, model, short, 3))
            times["long"].append(microseconds_outside_attention(quern, model, long, 1))
            say(f"  {short.name} {times['short'][-1]:.0f} us, {long.name} {times['long'][-1]:.0f} us")
        entries.append({"names": [short.name, long.name], "microseconds": times})
    return {"model": model.name, "tests": entries}
