#!/usr/bin/env python3
"""Times a worker and two ranks against the local CPU, in turns. It needs an idle machine with two cores."""

import argparse
import json
import shlex
import statistics
import sys
from dataclasses import dataclass
from pathlib import Path

from processes import BenchError, run
from programs import BUILT_QUERN
from ratio import Ratio

# Two ranks on this machine, over TCP as on two machines.
MPIRUN = (
    "mpirun --allow-run-as-root --oversubscribe --bind-to none --mca oob_tcp_if_include lo --mca pml ob1 "
    "--mca btl tcp,self --mca btl_tcp_if_include lo -n 2"
)


@dataclass(frozen=True)
class Contest:
    title: str
    local: list[str]
    remote: list[str]
    target: float | None  # for the ratio of their speeds


def contests(options: argparse.Namespace) -> dict[str, Contest]:
    bench = [str(options.quern), "bench", options.model, "-r", "1", "-o", "json"]
    bench += ["--quant", options.quant] if options.quant else []
    decode = [*bench, "-p", "0", "-n", str(options.tokens), "-t", str(options.threads)]
    prefill = [*bench, "-p", str(options.prompt), "-n", "0", "-t", "1", "-ub", "128"]
    replies = [*bench, "-p", "0", "-n", str(options.reply), "-t", "1", "-np", str(options.parallel)]
    return {
        "worker": Contest(
            f"tg{options.tokens} on a worker", [*decode, "-dev", "cpu"], [*decode, "-dev", "worker"], 0.95
        ),
        "mpi": Contest(
            f"pp{options.prompt} on two ranks of one thread",
            [*prefill, "-dev", "cpu"],
            [*shlex.split(options.mpirun), *prefill, "-dev", "mpi"],
            1.6,
        ),
        "parallel": Contest(
            f"tg{options.reply} of {options.parallel} sequences on two ranks of one thread",
            [*replies, "-dev", "cpu"],
            [*shlex.split(options.mpirun), *replies, "-dev", "mpi"],
            None,
        ),
    }


def speed(command: list[str]) -> float:
    """In tokens per second."""
    (row,) = json.loads(run(*command).output)
    return float(row["avg_ts"])


def race(contest: Contest, rounds: int) -> bool:
    """Prints each round and the medians, and returns whether the target is met."""
    pairs = []
    for _ in range(rounds):
        pairs.append((speed(contest.local), speed(contest.remote)))
        print(f"  local {pairs[-1][0]:.2f}, remote {pairs[-1][1]:.2f} t/s", flush=True)

    local, remote = zip(*pairs, strict=True)
    ratio = Ratio.of(remote, local)
    is_met = contest.target is None or ratio.median >= contest.target
    speeds = f"{statistics.median(remote):.2f} t/s against {statistics.median(local):.2f}"
    verdict = f", target {contest.target}x: {'met' if is_met else 'MISSED'}" if contest.target else ""
    print(f"{contest.title}: {speeds}, {ratio.exactly()}{verdict}")
    return is_met


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", help="as quern takes it; the targets are for SmolLM2-1.7B")
    parser.add_argument("--quern", type=Path, default=BUILT_QUERN)
    parser.add_argument("--quant", help="a type to quantize to while loading")
    parser.add_argument("--only", choices=("worker", "mpi", "parallel"))
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--threads", type=int, default=2, help="for decoding")
    parser.add_argument("--tokens", type=int, default=128, help="to decode")
    parser.add_argument("--prompt", type=int, default=2048, help="tokens to prefill")
    parser.add_argument("--parallel", type=int, default=8, help="sequences to decode at once")
    parser.add_argument("--reply", type=int, default=48, help="tokens of each of those")
    parser.add_argument("--mpirun", default=MPIRUN, help="the command that starts two ranks")
    options = parser.parse_args()
    if options.rounds < 1:
        parser.error("--rounds must be at least 1")

    chosen = [contest for name, contest in contests(options).items() if options.only in (None, name)]
    try:
        print(run(options.quern, "devices").output, end="")
        verdicts = [race(contest, options.rounds) for contest in chosen]
    except BenchError as error:
        sys.exit(f"remote.py: {error}")
    return 0 if all(verdicts) else 1


if __name__ == "__main__":
    sys.exit(main())
