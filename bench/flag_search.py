"""Searching for a peer's best flags on a row's own model. The result is kept, so that a later race is short."""

from contextlib import closing
from typing import Any

from lab import Lab
from processes import BenchError, EndedEarly, say
from programs import Flags, Program, Turns
from race import SAME_SPEED, pick, speeds_text
from results import Results
from sessions import Speeds
from targets import OPENVINO, Row
from work import Model, Work, read_into_page_cache

GENERATION_DIVISOR = 4  # a prompt keeps its length, on which the best flags depend
FINALISTS = 2  # in each test


def job_name(row: Row, peer: Program) -> str:
    return f"flags/{row.name}/{peer.name}"


def changed(flags: Flags, *changes: Flags) -> Flags:
    words = [word for part in (flags, *changes) for word in part]
    return tuple(word for pair in dict(zip(words[::2], words[1::2], strict=True)).items() for word in pair)


def finalists(trials: dict[Flags, Speeds], tests: list[Work]) -> list[Flags]:
    leaders = {flags for test in tests for flags in sorted(trials, key=lambda flags: trials[flags][test])[-FINALISTS:]}
    return [flags for flags in trials if flags in leaders]


def search(lab: Lab, row: Row, peer: Program) -> dict[str, Any]:
    """Each change is tried alone, and then those that helped a test together. The leaders get a second trial,
    and the faster of the two counts, since other work on the host can only slow a trial.

    `best` has flags for each test. It is None if the peer failed with all of them, and so cannot run the model.
    """
    model = lab.model(row.family, row.type)
    works = [target.work.shrunk(lab.shrink) for target in row.targets]
    tests = [work.shrunk(GENERATION_DIVISOR) if work.generation else work for work in works]
    source = peer.source(model)
    assert source
    read_into_page_cache(source)
    trials: dict[Flags, Speeds] = {}

    def attempt(flags: Flags) -> None:
        try:
            with closing(peer.open(model, tests[0], flags, Turns(1))) as session:
                speeds = session.turn(tests)
        except EndedEarly as error:
            say(f"  {error}")
        else:
            say(f"  {' '.join(flags)}: {speeds_text(speeds)}")
            trials[flags] = {test: max(speeds[test], trials.get(flags, speeds)[test]) for test in tests}

    start, changes = peer.flag_changes(row.parts)
    for change in [(), *changes]:
        attempt(changed(start, change))
    for test in tests if start in trials else []:
        gains = {change: trials[flags][test] for change in changes if (flags := changed(start, change)) in trials}
        together = changed(start, *(change for change in gains if SAME_SPEED * gains[change] > trials[start][test]))
        if together not in trials:
            attempt(together)
    if len(trials) > 1:
        for flags in finalists(trials, tests):
            attempt(flags)

    speeds = {" ".join(flags): {test.name: speed for test, speed in own.items()} for flags, own in trials.items()}
    entry = {"model": model.name, "best": pick(trials, tests) if trials else None, "trials": speeds}
    return entry | ({"size": lab.openvino().size(model)} if peer.name == OPENVINO else {})


def kept(
    results: Results, row: Row, lab: Lab, peer: Program, model: Model, tests: list[Work]
) -> dict[Work, Flags] | None:
    entry = results.read().get(job_name(row, peer))
    if not entry:
        raise BenchError(f"it needs the job {job_name(row, peer)} first")
    if not entry["best"]:
        return None
    return {test: tuple(flags) for test, flags in zip(tests, entry["best"], strict=True)}
