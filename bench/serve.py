#!/usr/bin/env python3
"""Times `quern serve` against llama-server, in turns, and what a cached prefix and a schema do to it."""

import argparse
import math
import statistics
import sys
from collections.abc import Callable, Iterator
from contextlib import closing
from itertools import islice
from pathlib import Path

from processes import BenchError, run, say
from programs import BUILT_QUERN
from ratio import Ratio
from serve_clients import Body, Load, Server

CLIENTS = 8
PEER_FLAGS = [["-fa", "on"], ["-fa", "off"]]
SAMPLING = {"temperature": 0.8, "top_k": 40, "top_p": 0.95, "min_p": 0.05}

# More records than a reply has room for, so that it is as long with the schema as without.
PERSON = {
    "name": {"type": "string", "maxLength": 40},
    "born": {"type": "integer", "minimum": 1900, "maximum": 2020},
    "code": {"type": "string", "pattern": "^[A-Z]{2}-[0-9]{4}$"},
    "role": {"enum": ["engineer", "teacher", "nurse"]},
    "story": {"type": "string"},
}
SCHEMA = {
    "type": "array",
    "minItems": 50,
    "items": {"type": "object", "properties": PERSON, "required": list(PERSON), "additionalProperties": False},
}


class Prompts:
    """Passages of a text. None is given twice, so that no cache helps unless a test wants it to."""

    def __init__(self, text: Path, shrink: int) -> None:
        self.words: Iterator[str] = iter(text.read_text(encoding="utf-8").split())
        self.shrink = shrink

    def passage(self, count: int) -> str:
        words = list(islice(self.words, max(count // self.shrink, 1)))
        if len(words) < count // self.shrink:
            raise BenchError("the text is too short")
        return " ".join(words)

    def request(self, content: str, tokens: int, seed: int = 1) -> Body:
        messages = [{"role": "user", "content": content}]
        length = {"max_tokens": max(tokens // self.shrink, 4), "ignore_eos": True}
        return {"messages": messages, "seed": seed, **length, **SAMPLING}

    def traffic(self) -> list[list[Body]]:
        """Two requests for each client. Their lengths differ, so that later prompts arrive among running replies."""

        def one(words: int, tokens: int) -> Body:
            return self.request(f"{self.passage(words)}\n\nSay more about this.", tokens, seed=words)

        return [
            [one(25 + 5 * client, 36 + 8 * client), one(60 - 5 * client, 92 - 8 * client)] for client in range(CLIENTS)
        ]


def verdict(text: str, is_met: bool) -> bool:
    print(f"{text}: {'met' if is_met else 'MISSED'}", flush=True)
    return is_met


def slow_first_token(loads: list[Load]) -> float:
    """The 95th percentile, by nearest rank."""
    times = sorted(reply.first_token_seconds for load in loads for reply in load.replies)
    return times[math.ceil(0.95 * len(times)) - 1]


def start_peer(options: argparse.Namespace, flags: list[str]) -> Server:
    if not options.llama_server:
        raise BenchError("it needs --llama-server")
    slots = ["-np", CLIENTS, "-c", CLIENTS * 512]
    return Server([options.llama_server, "-m", options.model, "-t", options.threads, *slots, *flags])


def choose_peer_flags(options: argparse.Namespace, prompts: Prompts) -> list[str]:
    clients = [bodies[:1] for bodies in prompts.traffic()]

    def speed(flags: list[str]) -> float:
        with closing(start_peer(options, flags)) as peer:
            load = peer.turn(clients)
        say(f"  trial: llama-server {' '.join(flags)}: {load.tokens_per_second:.1f} t/s")
        return load.tokens_per_second

    return max(PEER_FLAGS, key=speed)


def race_peer(options: argparse.Namespace, quern: Server, prompts: Prompts) -> bool:
    flags = choose_peer_flags(options, prompts)
    ours, theirs = [], []
    with closing(start_peer(options, flags)) as peer:
        peer.turn([[prompts.request("Hello", 4)]])
        for _ in range(options.rounds):
            clients = prompts.traffic()
            ours.append(quern.turn(clients))
            theirs.append(peer.turn(clients))
            say(f"  Quern {ours[-1].tokens_per_second:.1f}, llama-server {theirs[-1].tokens_per_second:.1f} t/s")

    counts = [
        [(reply.prompt_tokens, reply.tokens) for load in side for reply in load.replies] for side in (ours, theirs)
    ]
    if counts[0] != counts[1]:
        raise BenchError(f"the servers did not do the same work: {counts[0]} and {counts[1]}")
    prompt, reply = (statistics.mean(column) for column in zip(*counts[0], strict=True))
    print(f"{CLIENTS} clients, prompts of {prompt:.0f} tokens, replies of {reply:.0f}, llama-server {' '.join(flags)}")

    speeds = [[load.tokens_per_second for load in side] for side in (ours, theirs)]
    ratio, (speed, peer_speed) = Ratio.of(*speeds), map(statistics.median, speeds)
    wait, peer_wait = slow_first_token(ours), slow_first_token(theirs)
    is_faster = verdict(
        f"tokens per second: {speed:.1f} against {peer_speed:.1f}, {ratio.exactly()}, target 1.5x",
        ratio.median >= 1.5,
    )
    is_sooner = verdict(f"first token, 95th percentile: {wait:.2f} s against {peer_wait:.2f}", wait < peer_wait)
    return is_faster and is_sooner


def repeat_prefix(options: argparse.Namespace, quern: Server, prompts: Prompts) -> bool:
    pairs = []
    for _ in range(options.rounds):
        prefix = prompts.passage(1600)
        questions = ("What is this about?", "Name three facts from the text above.")
        pairs.append(quern.turn([[prompts.request(f"{prefix}\n\n{question}", 4) for question in questions]]).replies)

    waits = [[reply.first_token_seconds for reply in side] for side in zip(*pairs, strict=True)]
    ratio, (cold, warm) = Ratio.of(*waits), map(statistics.median, waits)
    cached = statistics.median(second.cached_tokens for _, second in pairs)
    text = f"a repeated prefix of {cached:.0f} tokens: {warm:.3f} s against {cold:.2f}, {ratio.exactly()}, target 20x"
    return verdict(text, ratio.median >= 20)


def add_schema(options: argparse.Namespace, quern: Server, prompts: Prompts) -> bool:
    """The prompt is cached, so all the time is decoding. The rounds are short and many, since the margin is small."""
    task = f"List 50 imaginary people as a JSON array of objects with the keys {', '.join(PERSON)}."
    shape = {"response_format": {"type": "json_schema", "json_schema": {"name": "people", "schema": SCHEMA}}}
    quern.turn([[prompts.request(task, 4)]])

    speeds = []
    for index in range(3 * options.rounds):
        free = [prompts.request(task, 48, seed=index * CLIENTS + client) for client in range(CLIENTS)]
        speeds.append([quern.turn([[body | extra] for body in free]).tokens_per_second for extra in (shape, {})])

    sides = list(zip(*speeds, strict=True))
    ratio, (bound, unbound) = Ratio.of(*sides), map(statistics.median, sides)
    text = f"with a schema: {bound:.1f} t/s against {unbound:.1f}, {ratio.exactly()}, target 0.95x"
    return verdict(text, ratio.median > 0.95)


TESTS: dict[str, Callable[[argparse.Namespace, Server, Prompts], bool]] = {
    "clients": race_peer,
    "prefix": repeat_prefix,
    "schema": add_schema,
}


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", type=Path, help="a GGUF file; the targets are for SmolLM2-1.7B-Instruct Q4_K_M")
    parser.add_argument("--text", type=Path, required=True, help="prose for the prompts, such as WikiText-2")
    parser.add_argument("--llama-server", type=Path, help="built for this processor")
    parser.add_argument("--quern", type=Path, default=BUILT_QUERN)
    parser.add_argument("--only", choices=TESTS)
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--shrink", type=int, default=1, help="divides all lengths, to try the benchmark itself")
    options = parser.parse_args()
    if min(options.rounds, options.shrink) < 1:
        parser.error("--rounds and --shrink must be at least 1")

    # Guessed tokens would make the speed depend on what the model happens to say.
    command = [options.quern, "serve", options.model, "-t", options.threads, "-dev", "cpu", "--disable", "speculation"]
    try:
        print(run(options.quern, "devices").output, end="")
        prompts = Prompts(options.text, options.shrink)
        with closing(Server(command)) as quern:
            quern.turn([[prompts.request("Hello", 4)]])
            verdicts = [test(options, quern, prompts) for name, test in TESTS.items() if options.only in (None, name)]
    except (BenchError, OSError) as error:
        sys.exit(f"serve.py: {error}")
    return 0 if all(verdicts) else 1


if __name__ == "__main__":
    sys.exit(main())
