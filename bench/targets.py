"""The rows of the comparison, what each must reach, and whether a result does."""

import statistics
from dataclasses import dataclass
from typing import Any

from ratio import Ratio
from work import Work

MAIN = "SmolLM2-1.7B"
SMALL = "SmolLM2-135M"
GROUPED = "Qwen2.5-1.5B-shaped"
LARGE = "Phi-3-mini-shaped"
GRANITE = "Granite-3.1-1B-A400M"
MAMBA = "mamba-1.4b-shaped"
FALCON_MAMBA = "Falcon-Mamba-7B-shaped"
QUANTIZED = ("Q4_0", "Q4_K_M", "Q8_0")

QUERN = "Quern"
LLAMA_CPP = "llama.cpp"
IK_LLAMA_CPP = "ik_llama.cpp"
OPENVINO = "OpenVINO"
PEERS = (LLAMA_CPP, IK_LLAMA_CPP, OPENVINO)

LIMITS = ("gb_per_s", "int8_gop_per_s", "bf16_gflop_per_s", "gflop_per_s")

MEMORY_SHARE = 0.9  # of the limit, which also meets a decode target if Quern is ahead of every peer
PERPLEXITY_GAP = 0.005
QUANTIZED_GAP = 0.01
BITS_GAP = 0.1
TYPE_SHARE = 0.8  # of Q4_0's bytes per second
SCALING_GAP = 0.1
SPECULATION = {"rewriting": 2.0, "prose": 0.98}
LOADING_GAP = 0.1  # of the peak of memory, over the file's size
SCAN_RATIO, SCAN_FROM = 3.0, 64  # to llama.cpp's scan, from this length. Below it the target is 1


@dataclass(frozen=True)
class Target:
    work: Work
    ratio: float | None = None  # to the fastest peer. None only reports
    compute_share: float | None = None  # of the compute limit, which also meets it


@dataclass(frozen=True)
class Row:
    name: str
    family: str
    type: str
    targets: tuple[Target, ...]
    avx2: bool = False
    parts: tuple[str, ...] = ()  # of the model, which decide the flags that are worth a search


def pair(prompt: float | None = None, generation: float | None = None, depth: int = 0) -> tuple[Target, Target]:
    return Target(Work(prompt=512, depth=depth), prompt), Target(Work(generation=128, depth=depth), generation)


ROWS = (
    *(Row(kind, MAIN, kind, pair(1.5, 1.3)) for kind in QUANTIZED),
    Row("depth", MAIN, "Q4_0", pair(1.4, 1.3, 4096)),
    Row("depth-grouped", GROUPED, "Q4_0", pair(1.4, 1.3, 4096)),
    Row("sequences", MAIN, "Q4_0", (Target(Work(generation=64, sequences=8), 1.5),)),
    Row("small", SMALL, "Q8_0", pair(1.5, 1.3)),
    Row("BF16", MAIN, "BF16", (Target(Work(prompt=512), 1.2, 0.8), Target(Work(generation=128), 1.1))),
    Row("avx2", MAIN, "Q4_K_M", pair(1.2, 1.1), avx2=True),
    Row("qwen", GROUPED, "Q4_0", pair()),
    Row("phi", LARGE, "Q4_0", pair()),
)

FAMILY_ROWS = (
    Row("granite", GRANITE, "Q4_K_M", pair(1.5, 1.25), parts=("attention", "experts")),
    Row("mamba", MAMBA, "Q4_K_M", pair(1.5, 1.25)),
    Row("qwen35", "Qwen3.5-0.8B-shaped", "Q4_K_M", pair(1.5, 1.25), parts=("attention",)),
    Row("gemma3", "Gemma-3-1B-shaped", "Q4_K_M", pair(1.5, 1.25), parts=("attention",)),
)
FAMILY_ACCURACY_ROW = FAMILY_ROWS[0]  # the one with real weights

# The rows whose files have their accuracy measured.
ACCURACY_ROWS = tuple(row for row in ROWS if row.name in (*QUANTIZED, "small", "BF16", "avx2"))

# The small model's widths are no multiple of 256, so most of its tensors cannot take a K type.
QUANTIZED_FILES = ((MAIN, "Q4_K_M"), *((SMALL, kind) for kind in ("Q8_0", "Q6_K", "Q5_K_M", "Q4_K_M", "Q4_0")))

TUNED_TYPES = (
    *("Q4_1", "Q5_0", "Q5_1", "Q8_0", "IQ4_NL", "MXFP4", "Q4_K"),
    *("Q5_K", "IQ4_XS", "Q2_K", "Q3_K", "Q6_K", "F16", "BF16"),
)


@dataclass(frozen=True)
class Outcome:
    ratio: Ratio  # to the fastest peer
    share: float | None  # of the memory limit for decoding, and of the compute limit for a prompt
    met: bool | None
    by_limit: bool


def judge(target: Target, test: dict[str, Any], limits: dict[str, Any]) -> Outcome:
    """`test` has each program's `speeds`, and the `bytes` or the `operations` that a token needs."""
    ours = test["speeds"][QUERN]
    finishers = [speeds for name, speeds in test["speeds"].items() if name != QUERN and len(speeds) == len(ours)]
    ratio = min((Ratio.of(ours, speeds) for speeds in finishers), key=lambda ratio: ratio.median)

    share, by_limit = None, False
    if target.work.generation:
        share = statistics.median(ours) * test["bytes"] / 1e9 / limits["gb_per_s"]
        by_limit = share >= MEMORY_SHARE and ratio.median > 1
    elif target.compute_share:
        float_limit = max(limits["gflop_per_s"], limits["bf16_gflop_per_s"])
        share = statistics.median(ours) * test["operations"] / 1e9 / float_limit
        by_limit = share >= target.compute_share

    if target.ratio is None or ratio.median >= target.ratio:
        return Outcome(ratio, share, None if target.ratio is None else True, False)
    return Outcome(ratio, share, by_limit, by_limit)
