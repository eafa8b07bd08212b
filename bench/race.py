"""A row of the speed table: trials choose the peers' flags, and then the programs take turns."""

import statistics
import time
from collections.abc import Callable, Sequence
from contextlib import ExitStack, closing
from dataclasses import replace
from typing import Any

from lab import Lab
from processes import BenchError, say
from programs import Flags, Program, Quern, Turns
from sessions import Session, Speeds
from targets import LIMITS, QUERN, SMALL, Row
from work import Model, Work, read_into_page_cache

# Of the fastest peer's speed in the first round. Memory's speed varies more than the processor's.
CONTENDING_IN_PROMPTS = 0.9
CONTENDING_IN_DECODING = 0.8
SAME_SPEED = 0.97  # of the best flags' speed in a trial
PROFILED_STEPS = 8
SETTLING_SECONDS = 3  # a guest returns freed memory to its host after two, which stalls the program that is running


def speeds_text(speeds: Speeds) -> str:
    return ", ".join(f"{test.name} {speed:.1f}" for test, speed in speeds.items())


def turns_on(model: Model, count: int) -> Turns:
    """The small model's tests are so short that fresh buffers would show, so each gets a whole run as its warm-up."""
    return Turns(count, 2 if model.family == SMALL else 1)


# ---- Flags -----------------------------------------------------------------------------------------------------------


def pick(trials: dict[Flags, Speeds], tests: Sequence[Work]) -> list[Flags]:
    """The best flags for each test. Among near equals, those that suit every test win, and then the first."""
    good = [
        [flags for flags in trials if trials[flags][test] >= SAME_SPEED * max(one[test] for one in trials.values())]
        for test in tests
    ]
    shared = [flags for flags in trials if all(flags in own for own in good)]
    return [(shared or own)[0] for own in good]


def try_flags(lab: Lab, peer: Program, model: Model, tests: list[Work], choices: Sequence[Flags]) -> list[Flags]:
    """A trial's second run counts: a first one can be a quarter slower."""
    if len(choices) == 1:
        return [choices[0]] * len(tests)

    trials = {}
    for flags in choices:
        key = (peer.path, model, flags, *tests)
        if key not in lab.trials:
            with closing(peer.open(model, tests[0], flags, Turns(1, 2))) as session:
                lab.trials[key] = session.turn(tests)
            say(f"  trial: {peer.name} {' '.join(flags)} on {model.name}: {speeds_text(lab.trials[key])}")
        trials[flags] = lab.trials[key]
    return pick(trials, tests)


def best_flags(lab: Lab, peer: Program, model: Model, tests: list[Work]) -> dict[Work, Flags]:
    """Attention is tried on the small model, where it weighs most and a fill is cheap. Weights are tried unfilled."""
    shallow = [replace(test, depth=test.depth // 2) for test in tests]
    short = [replace(test, depth=0).shrunk(2 if test.prompt else 8) for test in tests]
    attention = try_flags(lab, peer, lab.model(SMALL, "Q8_0"), shallow, peer.attention_choices())
    weights = try_flags(lab, peer, model, short, peer.weight_choices())
    return {test: one + other for test, one, other in zip(tests, attention, weights, strict=True)}


# ---- Turns -----------------------------------------------------------------------------------------------------------


class Entrant:
    """A program in a race, with a session for each set of flags that its tests use."""

    def __init__(self, program: Program, model: Model, flags: dict[Work, Flags], turns: Turns) -> None:
        self.name = program.name
        self.flags = flags
        self.tests = list(flags)  # those in which it still contends
        self.speeds: dict[Work, list[float]] = {test: [] for test in flags}
        self.sessions: dict[Flags, Session] = {
            own: program.open(model, self.tests[0], own, turns) for own in dict.fromkeys(flags.values())
        }

    def take_turn(self) -> None:
        for flags, session in self.sessions.items():
            if tests := [test for test in self.tests if self.flags[test] == flags]:
                speeds = session.turn(tests)
                say(f"  {' '.join([self.name, *flags])}: {speeds_text(speeds)}")
                for test, speed in speeds.items():
                    self.speeds[test].append(speed)

    def withdraw(self, test: Work) -> None:
        self.tests.remove(test)
        if all(self.flags[other] != self.flags[test] for other in self.tests):
            self.sessions[self.flags[test]].close()

    def close(self) -> None:
        for session in self.sessions.values():
            session.close()


def take_turns(
    entrants: list[Entrant],
    rounds: int,
    rivals: Sequence[Entrant] = (),
    before_round: Callable[[], object] = lambda: None,
) -> None:
    """Of the `rivals`, only those near the fastest go on after the first round."""
    with ExitStack() as stack:
        for entrant in entrants:
            stack.callback(entrant.close)
        before_round()
        for entrant in entrants:
            entrant.take_turn()

        for rival in rivals:
            for test, (speed,) in rival.speeds.items():
                contending = CONTENDING_IN_DECODING if test.generation else CONTENDING_IN_PROMPTS
                if speed < contending * max(other.speeds[test][0] for other in rivals):
                    rival.withdraw(test)

        for _ in range(rounds - 1):
            before_round()
            for entrant in entrants:
                entrant.take_turn()


# ---- What a token needs ----------------------------------------------------------------------------------------------


def total(profile: list[dict[str, str]], rate: str, ops: Sequence[str]) -> float:
    return sum(float(row[rate]) * float(row["device_ms"]) * 1e6 for row in profile if row["op"] in ops)


MATMULS = ("matmul", "linear", "gated_linear", "qkv", "expert_matmul", "gated_experts")
RECURRENCES = ("causal_conv", "ssm_scan", "gated_delta")


def bytes_per_token(quern: Quern, model: Model, test: Work) -> float:
    """The weights, which the sequences share, a sequence's recurrent state, and its KV cache at its mean length."""
    profile = quern.profile(model, Work(generation=PROFILED_STEPS))
    weights = total(profile, "gb_per_s", MATMULS) / PROFILED_STEPS
    position = total(profile, "gb_per_s", ["attention"]) / sum(range(PROFILED_STEPS + 1))
    state = total(profile, "gb_per_s", RECURRENCES) / PROFILED_STEPS / 2  # the other half is written
    return weights / test.sequences + state + position * (test.depth + (test.generation + 1) / 2)


def operations_per_token(quern: Quern, model: Model, test: Work) -> float:
    return total(quern.profile(model, test), "gflop_per_s", [*MATMULS, "attention"]) / test.prompt


# Gives a peer's flags for each test, or None if it cannot run the model.
FlagChooser = Callable[[Lab, Program, Model, list[Work]], dict[Work, Flags] | None]


def measure_limits(lab: Lab) -> dict[str, Any]:
    limits = lab.quern().time_ops("--op", "scale")[0]
    time.sleep(SETTLING_SECONDS / lab.shrink)
    return limits


def race(lab: Lab, row: Row, choose_flags: FlagChooser = best_flags) -> dict[str, Any]:
    model, quern = lab.model(row.family, row.type), lab.quern(row.avx2)
    tests = [target.work.shrunk(lab.shrink) for target in row.targets]
    peers = [peer for peer in lab.peers(row.avx2) if peer.source(model)]
    if not peers:
        raise BenchError("it needs the path of a peer" + " built for AVX2" * row.avx2)
    for source in {program.source(model) for program in [quern, *peers]}:
        assert source
        read_into_page_cache(source)

    entries: list[dict[str, Any]] = [{"name": test.name} for test in tests]
    for entry, test, target in zip(entries, tests, row.targets, strict=True):
        if test.generation:
            entry["bytes"] = bytes_per_token(quern, model, test)
        elif target.compute_share:
            entry["operations"] = operations_per_token(quern, model, test)

    turns = turns_on(model, lab.rounds)
    chosen = [(peer, choose_flags(lab, peer, model, tests)) for peer in peers]
    rivals = [Entrant(peer, model, flags, turns) for peer, flags in chosen if flags]
    if not rivals:
        raise BenchError(f"none of the peers can run {model.name}")
    entrants = [Entrant(quern, model, dict.fromkeys(tests, ()), turns), *rivals]
    readings: list[dict[str, Any]] = []
    take_turns(entrants, lab.rounds, rivals, lambda: readings.append(measure_limits(lab)))
    limits = readings[0] | {key: statistics.median(reading[key] for reading in readings) for key in LIMITS}

    for entry, test in zip(entries, tests, strict=True):
        entry["speeds"] = {entrant.name: entrant.speeds[test] for entrant in entrants}
        entry["flags"] = {entrant.name: entrant.flags[test] for entrant in entrants if entrant.name != QUERN}
        entry["unable"] = [peer.name for peer, flags in chosen if not flags]
    return {"model": model.name, "limits": limits, "tests": entries}
