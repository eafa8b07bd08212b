"""A session is a program with a model and flags, that gives a speed for each test at each of its turns."""

import codecs
import json
from collections.abc import Callable, Sequence
from typing import Any

from processes import BenchError, Process, say
from work import WARM_UP_TOKENS, Work

Speeds = dict[Work, float]  # tokens per second


class Session:
    """It starts nothing before its first turn, and uses no processor time between turns."""

    def turn(self, tests: Sequence[Work]) -> Speeds:
        """`tests` has at most a prompt and then a generation, at one depth."""
        raise NotImplementedError

    def close(self) -> None:
        pass


class FreshSession(Session):
    """A new process for each test."""

    def __init__(self, measure: Callable[[Work], float]) -> None:
        self.measure = measure

    def turn(self, tests: Sequence[Work]) -> Speeds:
        return {test: self.measure(test) for test in tests}


class HeldSession(Session):
    """One process of llama-bench, or of a program like it, that is stopped by a signal between turns.

    So it loads the model and fills the depth once. Each turn opens with a short prompt whose result is dropped. That is
    the warm-up, and it is also where the signal lands, so that no pause falls into a timed test.
    """

    def __init__(self, command: Callable[[int], list[object]], threads: int) -> None:
        """`command` gives the words, without -p and -n, that run the tests at a depth again and again."""
        self.command = command
        self.threads = threads
        self.process: Process | None = None
        self.tests: Sequence[Work] = ()

    def start(self, tests: Sequence[Work]) -> Process:
        self.close()
        prompts = ",".join(str(count) for count in [WARM_UP_TOKENS, *(test.prompt for test in tests if test.prompt)])
        generation = max(test.generation for test in tests)
        self.tests, self.text, self.decoder = tests, "", codecs.getincrementaldecoder("utf-8")("replace")
        self.process = Process([*self.command(tests[0].depth), "-p", prompts, "-n", generation, "-o", "json"])
        return self.process

    def take_row(self) -> dict[str, Any] | None:
        """The next object of the JSON array, if it has been printed whole."""
        try:
            row, end = json.JSONDecoder().raw_decode(self.text, self.text.index("{"))
        except ValueError:
            return None
        self.text = self.text[end:]
        return dict(row)

    def next_speed(self, process: Process, test: Work) -> float:
        while not (row := self.take_row()):
            more = process.read()
            if not more:
                raise process.failure(f"printed no result for {test.name}")
            self.text += self.decoder.decode(more)

        done = Work(row["n_prompt"], row["n_gen"], row.get("n_depth", 0), row.get("n_parallel", 1))
        if done != test or row["n_threads"] != self.threads:
            raise BenchError(
                f"{process.command[0]} ran {done.name} on {row['n_threads']} threads, "
                f"in place of {test.name} on {self.threads}"
            )
        return float(row["samples_ts"][-1])

    def turn(self, tests: Sequence[Work]) -> Speeds:
        # At depth, a test that is no longer wanted costs less than a new fill.
        serves = set(tests) <= set(self.tests) if tests[0].depth else set(tests) == set(self.tests)
        if self.process and serves:
            process = self.process
            process.release()
        else:
            process = self.start(tests)
        self.next_speed(process, Work(WARM_UP_TOKENS, 0, tests[0].depth, tests[0].sequences))
        speeds = {test: self.next_speed(process, test) for test in self.tests}

        process.hold()
        self.text += self.decoder.decode(process.read_waiting())
        if "}" in self.text:
            say(f"{process.command[0]} was past its warm-up when it stopped, so it will start again.")
            self.close()
        return {test: speeds[test] for test in tests}

    def close(self) -> None:
        if self.process:
            self.process.close()
        self.process = None
