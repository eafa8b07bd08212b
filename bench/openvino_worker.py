"""Times OpenVINO GenAI as llama-bench would, or scores a text as llama-perplexity would.

`speed` reads a test from each line of its input, as JSON, and prints a line for it.
"""

import argparse
import json
import math
import sys
import time
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import openvino
import openvino_genai
from numpy.typing import NDArray

from work import PERPLEXITY_CONTEXT, WARM_UP_TOKENS, Work

BLOCK = 32  # positions in a block of the KV cache
STEP = 512  # the most tokens in a step, as with the others' -ub
ROOM = 1024  # positions for each sequence, beyond the depth


class Timer:
    def __init__(self, folder: Path) -> None:
        self.vocabulary = json.loads((folder / "config.json").read_text())["vocab_size"]
        self.random = np.random.default_rng(0)

    def tokens(self, count: int) -> NDArray[np.int64]:
        return self.random.integers(self.vocabulary, size=count)

    def run(self, test: Work) -> tuple[float, int]:
        """Seconds and steps. With no prompt, one new token is the first decode step."""
        raise NotImplementedError

    def speed(self, test: Work) -> float:
        self.run(replace(test, prompt=WARM_UP_TOKENS, generation=2))
        seconds, steps = self.run(test)
        if steps != (test.generation or math.ceil(test.prompt / STEP)):
            sys.exit(f"{test.name} took {steps} steps, so it was other work than its name says")
        return (test.prompt + test.generation) * test.sequences / seconds


def generation_config(test: Work) -> Any:
    return openvino_genai.GenerationConfig(max_new_tokens=test.generation or 1, ignore_eos=True)


class PagedTimer(Timer):
    def __init__(self, folder: Path, properties: dict[str, Any], shape: Work) -> None:
        super().__init__(folder)
        scheduler = openvino_genai.SchedulerConfig()
        scheduler.max_num_batched_tokens = STEP
        scheduler.num_kv_blocks = shape.sequences * (shape.depth + ROOM) // BLOCK
        scheduler.enable_prefix_caching = shape.depth > 0  # for the depth alone: the timed tokens never repeat
        self.pipeline = openvino_genai.ContinuousBatchingPipeline(folder, scheduler, "CPU", properties)
        self.depth = self.tokens(shape.depth)
        self.requests = 0

    def run(self, test: Work) -> tuple[float, int]:
        config, handles = generation_config(test), []
        for _ in range(test.sequences):
            tokens = np.concatenate([self.depth, self.tokens(test.prompt or 1)])
            handles.append(self.pipeline.add_request(self.requests, openvino.Tensor(tokens[None]), config))
            self.requests += 1

        start, steps = time.perf_counter(), 0
        while self.pipeline.has_non_finished_requests():
            self.pipeline.step()
            steps += 1
        return time.perf_counter() - start, steps


class StatefulTimer(Timer):
    """The model keeps its own state, so this serves those that cannot be paged."""

    def __init__(self, folder: Path, properties: dict[str, Any], shape: Work) -> None:
        if shape.depth or shape.sequences > 1:
            sys.exit(f"{shape.name} needs the paged pipeline")
        super().__init__(folder)
        self.pipeline = openvino_genai.LLMPipeline(folder, "CPU", ATTENTION_BACKEND="SDPA", **properties)

    def run(self, test: Work) -> tuple[float, int]:
        tokens, config = openvino.Tensor(self.tokens(test.prompt or 1)[None]), generation_config(test)
        start = time.perf_counter()
        result = self.pipeline.generate(tokens, config)
        return time.perf_counter() - start, len(result.tokens[0])


TIMERS: dict[str, Callable[[Path, dict[str, Any], Work], Timer]] = {"paged": PagedTimer, "stateful": StatefulTimer}


def serve_speeds(folder: Path, properties: dict[str, Any], pipeline: str) -> None:
    timer = None
    for line in sys.stdin:
        test = Work(**json.loads(line))
        timer = timer or TIMERS[pipeline](folder, properties, test)
        print(json.dumps({"tokens_per_second": timer.speed(test)}), flush=True)


def perplexity(folder: Path, properties: dict[str, Any], tokens: list[int], chunks: int) -> float:
    """Each chunk starts afresh, and the predictions made in its second half are scored. The model must use no BOS."""
    request = openvino.Core().compile_model(folder / "openvino_model.xml", "CPU", properties).create_infer_request()
    losses = []
    for chunk in np.array(tokens[: chunks * PERPLEXITY_CONTEXT]).reshape(chunks, 1, PERPLEXITY_CONTEXT):
        request.reset_state()
        inputs = {"input_ids": chunk, "attention_mask": np.ones_like(chunk), "beam_idx": np.zeros(1, np.int32)}
        outputs = request.infer(inputs | {"position_ids": np.arange(PERPLEXITY_CONTEXT)[None]})
        logits = outputs["logits"][0, PERPLEXITY_CONTEXT // 2 : -1]
        logits -= logits.max(axis=1, keepdims=True)
        following = chunk[0, PERPLEXITY_CONTEXT // 2 + 1 :]
        losses.append(np.log(np.exp(logits).sum(axis=1, dtype=np.float64)) - logits[range(len(logits)), following])
    return math.exp(np.mean(losses))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--threads", type=int, required=True)
    parser.add_argument("--precision", choices=["f32", "bf16"], required=True)
    parser.add_argument("--group", type=int, required=True, help="inputs that share a scale when rounded to 8 bits")
    parser.add_argument("--pipeline", choices=list(TIMERS), default="paged")
    commands = parser.add_subparsers(dest="command", required=True)
    commands.add_parser("speed")
    scoring = commands.add_parser("perplexity")
    scoring.add_argument("tokens", type=Path, help="a JSON array")
    scoring.add_argument("chunks", type=int)
    options = parser.parse_args()

    properties = {
        "INFERENCE_NUM_THREADS": options.threads,
        "ENABLE_HYPER_THREADING": True,  # or it would use fewer threads than were asked for, where two share a core
        "INFERENCE_PRECISION_HINT": options.precision,
        "DYNAMIC_QUANTIZATION_GROUP_SIZE": options.group,
        "KV_CACHE_PRECISION": "bf16" if options.precision == "bf16" else "f16",
    }
    if options.command == "speed":
        serve_speeds(options.folder, properties, options.pipeline)
    else:
        tokens = json.loads(options.tokens.read_text())
        print(json.dumps({"perplexity": perplexity(options.folder, properties, tokens, options.chunks)}))


if __name__ == "__main__":
    main()
