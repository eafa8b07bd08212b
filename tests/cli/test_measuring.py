"""`quern perplexity` and `quern ops --perf`: that their figures follow from the work. Nothing here judges a speed."""

import json
import math
import re
import statistics
import struct

import pytest

from driving import VOCABULARY

# No two letters of it merge, so its bytes are its tokens.
TEXT = b"Pack my box with five dozen liquor jugs, said a quiz."


def losses_of_second_half(cli, model, chunk):
    data = cli.ok("logits", model, "--tokens", ",".join(map(str, chunk)), "-o", "-").out
    rows = list(struct.iter_unpack(f"<{VOCABULARY}f", data[-4 * VOCABULARY * len(chunk) :]))
    positions = range(len(chunk) // 2, len(chunk) - 1)
    return [math.log(sum(map(math.exp, rows[at]))) - rows[at][chunk[at + 1]] for at in positions]


@pytest.mark.parametrize(("flags", "chunks"), [((), 3), (("--chunks", 2), 2), (("--chunks", 9, "-ub", 5), 3)])
def test_perplexity_follows_from_the_logits(cli, tiny_gguf, flags, chunks):
    outcome = cli.ok("perplexity", tiny_gguf, "-f", "-", "-c", 16, "--json", *flags, input=TEXT)
    losses = [loss for at in range(chunks) for loss in losses_of_second_half(cli, tiny_gguf, TEXT[16 * at :][:16])]
    perplexity = math.exp(statistics.mean(losses))
    error = perplexity * statistics.stdev(losses) / math.sqrt(len(losses))

    expected = {
        "perplexity": perplexity,
        "standard_error": error,
        "chunks": chunks,
        "context": 16,
        "tokens": 7 * chunks,
    }
    assert json.loads(outcome.out) == pytest.approx(expected, rel=1e-4)
    assert ("only 3 chunks" in outcome.err) == (9 in flags)


def test_perplexity_prints_a_line_or_says_what_is_wrong(cli, tiny_gguf):
    (cli.folder / "text.txt").write_bytes(TEXT + b"\n")
    arguments = ("perplexity", tiny_gguf, "-f", "text.txt")
    line = cli.ok(*arguments, "-c", 16).text
    assert re.fullmatch(r"perplexity [\d.]+ \+/- [\d.]+, over 21 tokens in 3 chunks of 16\n", line)

    assert f"has {len(TEXT)} tokens, and one chunk needs 512" in cli.fails(1, *arguments)
    assert "at least 4" in cli.fails(2, *arguments, "-c", 3)
    assert "needs -f" in cli.fails(2, "perplexity", tiny_gguf)
    assert "absent.txt" in cli.fails(1, "perplexity", tiny_gguf, "-f", "absent.txt")


def test_an_op_is_timed_at_every_row_count_against_the_limits(cli):
    limits, *rows = map(json.loads, cli.ok("ops", "--perf", "--op", "add", "--json", "-t", 1).out.splitlines())
    assert (limits["device"], limits["threads"]) == ("cpu", 1)
    assert min(limits["gb_per_s"], limits["int8_gop_per_s"], limits["gflop_per_s"]) > 0

    assert [(row["op"], row["rows"], row["limit"]) for row in rows] == [
        ("add", count, "memory") for count in (1, 2, 4, 8, 16, 512)
    ]
    # The rates are printed to two places.
    for row in rows:
        slack = 0.006 * (1 + row["share"]) + 1e-4 * limits["gb_per_s"]
        assert row["share"] * limits["gb_per_s"] == pytest.approx(row["gb_per_s"], abs=slack)


def test_wrong_uses_of_perf_are_named(cli):
    assert "--json goes with --perf" in cli.fails(2, "ops", "--json")
    assert "--type goes with --perf" in cli.fails(2, "ops", "--type", "Q4_0")
    assert "'Q9'" in cli.fails(2, "ops", "--perf", "--type", "Q9")
    assert "matmul" in cli.fails(2, "ops", "--perf", "--op", "matmull")
