"""When bench/ calls a target met. The figures are made up."""

import pytest

import dense_page
from ratio import Ratio
from targets import Target, judge
from work import Work

LIMITS = {"gb_per_s": 40, "bf16_gflop_per_s": 200, "gflop_per_s": 100}
DECODE = Target(Work(generation=128), 1.3)
PROMPT = Target(Work(prompt=512), 1.2, compute_share=0.8)


def test_a_ratio_is_taken_round_by_round():
    assert Ratio.of([10, 30, 8], [5, 10, 8]) == Ratio(2, 1, 3)


@pytest.mark.parametrize(
    ("target", "ours", "peers", "met", "by_limit"),
    [
        (DECODE, 26, [20, 19], True, False),
        (DECODE, 25, [19, 20], False, False),
        (DECODE, 36, [35, 20], True, True),
        (DECODE, 35, [34, 20], False, False),
        (DECODE, 38, [20, 39], False, False),
        (PROMPT, 40, [50], True, True),
        (PROMPT, 39, [38], False, False),
        (Target(Work(prompt=512), 1.5), 500, [400], False, False),
        (Target(Work(generation=128)), 38, [20], None, False),
    ],
)
def test_a_target_is_met_by_its_ratio_or_by_its_limit(target, ours, peers, met, by_limit):
    speeds = {"Quern": [ours] * 3, "one round": [1], **{f"peer {speed}": [speed] * 3 for speed in peers}}
    outcome = judge(target, {"speeds": speeds, "bytes": 1e9, "operations": 4e9}, LIMITS)
    assert (outcome.met, outcome.by_limit, outcome.ratio.median) == (met, by_limit, ours / max(peers))


def row_of(entries, opening):
    return next(
        line for line in dense_page.render(entries, 16, "chart.svg").splitlines() if line.startswith(f"| {opening}")
    )


def rewriting(speed=21, **changes):
    entry = {"model": "M", "speeds": {"with": [speed], "without": [10]}, "identical": True, "likeness": 0.98}
    return {
        "speculation/rewriting": entry | {"generated_tokens": 9, "drafted_tokens": 8, "accepted_tokens": 7} | changes
    }


def perplexities(ours):
    return {
        f"perplexity/{who}/Q8_0": {"model": "M", "perplexity": x} for who, x in [("Quern", ours), ("llama.cpp", 10)]
    }


def start(seconds):
    pair = {"Quern": [seconds], "llama.cpp": [1]}
    return {"start/Q4_0": {"model": "M", "seconds": pair, "peak_bytes": pair}}


def scaling(long):
    return {
        "scaling": {"model": "M", "tests": [{"names": ["a", "b"], "microseconds": {"short": [100], "long": [long]}}]}
    }


def quantized(ours):
    return {"quantize/SmolLM2-1.7B-Q4_K_M": {"model": "M", "ours": ours, "theirs": 10}}


def types(rate):
    return {"types": {"Q4_0": [10, 40, 41], "Q6_K": [rate]}}


@pytest.mark.parametrize(
    ("opening", "passing", "failing"),
    [
        ("rewriting", rewriting(), rewriting(19)),
        ("rewriting", rewriting(), rewriting(identical=False)),
        ("rewriting", rewriting(), rewriting(likeness=0.3)),
        ("rewriting", rewriting(), rewriting(likeness=1)),
        ("M", perplexities(10.04), perplexities(10.06)),
        ("M", perplexities(9.96), perplexities(9.94)),
        ("M", quantized(10.09), quantized(10.11)),
        ("M", start(0.9), start(1.1)),
        ("M", scaling(109), scaling(111)),
        ("M", scaling(91), scaling(89)),
        ("Q6_K", types(33), types(31)),
    ],
)
def test_each_table_tells_a_pass_from_a_miss(opening, passing, failing):
    assert "| yes |" in row_of(passing, opening) and "**no**" not in row_of(passing, opening)
    assert "**no**" in row_of(failing, opening)


def test_nothing_is_met_before_it_is_measured():
    text = dense_page.render({}, 16, "chart.svg")
    assert "| yes" not in text and "chart.svg" not in text
    assert "| SmolLM2-1.7B-BF16 | pp512 | 1.2x or 80% |  |  |  |  |  |  | not measured |" in text
