"""The jobs on Mamba besides its race: the scan alone, a long context, and loading a large file."""

import json
import sys
import tempfile
from pathlib import Path
from typing import Any

from lab import Lab
from processes import BenchError, run, say
from targets import FALCON_MAMBA, LLAMA_CPP, MAMBA, QUERN
from work import SCAN_CHANNELS, SCAN_STATES, Model, Work, digits, read_into_page_cache

SCAN_WORKER = Path(__file__).resolve().parent / "ggml_scan.py"
MOST_ROUNDS = 3  # each takes a minute or so
LONGEST_SCAN = 16384
SCAN_SEQUENCES = (1, 2, 4, 8)


def scan(lab: Lab) -> dict[str, Any]:
    """Microseconds by the case, which is SEQUENCESxLENGTH, and then by the program."""
    lengths = [2**power for power in range(max(LONGEST_SCAN // lab.shrink, 1).bit_length())]
    cases = [f"{sequences}x{length}" for sequences in SCAN_SEQUENCES for length in lengths]
    times: dict[str, dict[str, list[float]]] = {case: {QUERN: [], LLAMA_CPP: []} for case in cases}
    worker = [sys.executable, SCAN_WORKER, lab.peer_path(LLAMA_CPP), lab.threads, *cases]

    for _ in range(min(lab.rounds, MOST_ROUNDS)):
        _, *timings = lab.quern().time_ops("--op", "ssm_scan")
        ours = {
            f"{timing['sequences']}x{timing['rows'] // timing['sequences']}": timing["us"]
            for timing in timings
            if timing["shape"].startswith(f"{SCAN_STATES}x{SCAN_CHANNELS},")
        }
        theirs = {row["case"]: row["us"] for row in map(json.loads, run(*worker).output.splitlines())}
        for case in cases:
            times[case][QUERN].append(ours[case])
            times[case][LLAMA_CPP].append(theirs[case])
        say("  " + ", ".join(f"{case} {theirs[case] / ours[case]:.2f}x" for case in (cases[0], cases[-1])))
    return times


def generate(lab: Lab, model: Model, work: Work, disabled: str = "speculation") -> dict[str, Any]:
    """The stats of `quern run`, and its peak of memory."""
    request = ["-p", digits(work.prompt), "-n", work.generation, "--raw", "--ignore-eos"]
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "stats.json"
        finished = lab.quern().run("run", model.gguf, *request, "--disable", disabled, "-s", 1, "--stats", path)
        stats: dict[str, Any] = json.loads(path.read_text())

    if (stats["prompt_tokens"], stats["generated_tokens"]) != (work.prompt, work.generation):
        raise BenchError(
            f"Quern read {stats['prompt_tokens']} tokens and generated {stats['generated_tokens']}, "
            f"in place of {work.prompt} and {work.generation}"
        )
    say(f"  after {work.prompt} tokens: {stats['next_token_ms']:.1f} ms, {finished.peak_bytes >> 20} MiB")
    return stats | {"peak_bytes": finished.peak_bytes}


def long_context(lab: Lab) -> dict[str, Any]:
    """The short prompt fills a step, so that both touch the same buffers."""
    model = lab.model(MAMBA, "Q4_K_M")
    short = Work(prompt=512, generation=128).shrunk(lab.shrink)
    works = [short, Work(10 * short.prompt, short.generation)]
    read_into_page_cache(model.gguf)

    uncached = "speculation,prefix-cache"
    rounds = [[generate(lab, model, work, uncached) for work in works] for _ in range(min(lab.rounds, MOST_ROUNDS))]
    cached = [generate(lab, model, work)["state_bytes"] for work in works]
    measures = {
        key: [[stats[key] for stats in own] for own in zip(*rounds, strict=True)]
        for key in ("next_token_ms", "peak_bytes")
    }
    return {"model": model.name, "prompts": [work.prompt for work in works], "cached_bytes": cached, **measures}


def loading(lab: Lab) -> dict[str, Any]:
    model = lab.model(FALCON_MAMBA, "BF16")
    size = model.gguf.stat().st_size
    stats = generate(lab, model, Work(prompt=32, generation=16).shrunk(lab.shrink))
    kept = {key: stats[key] for key in ("peak_bytes", "generated_tokens", "next_token_ms")}
    return {"model": model.name, "file_bytes": size, **kept}
