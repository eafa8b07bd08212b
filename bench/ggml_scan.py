"""Times llama.cpp's selective scan on the CPU, through its own libraries, as `quern ops --perf` times Quern's.

It prints a line of JSON for each case. Only the op is timed: llama.cpp adds the skip and applies the gate in others.
"""

import argparse
import json
import random
import statistics
import sys
import time
from array import array
from collections.abc import Sequence
from ctypes import CDLL, Structure, addressof, c_bool, c_int, c_int64, c_size_t, c_void_p, create_string_buffer, memmove
from pathlib import Path
from typing import Any

from work import SCAN_CHANNELS, SCAN_STATES

F32, I32 = 0, 26  # of enum ggml_type
STEP_ROWS = 16384  # more go in several steps
GRAPH_ROWS = 256  # a short scan is repeated up to this within its graph, so that starting the threads weighs little
MOST_RUNS, ENOUGH_SECONDS = 9, 0.3
MEMORY_BYTES = 3 * STEP_ROWS * SCAN_CHANNELS * 4 + (32 << 20)  # x, dt and y, and room for the rest
PATTERN_FLOATS = 65521


class InitParams(Structure):
    _fields_ = [("mem_size", c_size_t), ("mem_buffer", c_void_p), ("no_alloc", c_bool)]


SIGNATURES: dict[str, tuple[Any, list[Any]]] = {
    "ggml_init": (c_void_p, [InitParams]),
    "ggml_free": (None, [c_void_p]),
    "ggml_new_tensor_4d": (c_void_p, [c_void_p, c_int, *[c_int64] * 4]),
    "ggml_get_data": (c_void_p, [c_void_p]),
    "ggml_nbytes": (c_size_t, [c_void_p]),
    "ggml_ssm_scan": (c_void_p, [c_void_p] * 8),
    "ggml_new_graph": (c_void_p, [c_void_p]),
    "ggml_build_forward_expand": (None, [c_void_p] * 2),
    "ggml_graph_add_node": (None, [c_void_p] * 2),
    "ggml_graph_compute_with_ctx": (c_int, [c_void_p, c_void_p, c_int]),
}


def uniform(low: float, high: float) -> bytes:
    return array("f", (random.uniform(low, high) for _ in range(PATTERN_FLOATS))).tobytes()


class Timer:
    def __init__(self, folder: Path, threads: int) -> None:
        self.ggml = CDLL(str(folder / "libggml-cpu.so"))
        for name, (result, arguments) in SIGNATURES.items():
            function = getattr(self.ggml, name)
            function.restype, function.argtypes = result, arguments
        self.threads = threads
        self.memory = create_string_buffer(MEMORY_BYTES)  # written now, so that no run pays for its first touch
        self.values, self.steps, self.rates = uniform(-1, 1), uniform(-5, 5), uniform(-0.15, -0.05)  # as Quern's

    def tensor(self, context: int, sizes: Sequence[int], pattern: bytes, kind: int = F32) -> int:
        tensor: int = self.ggml.ggml_new_tensor_4d(context, kind, *sizes, *[1] * (4 - len(sizes)))
        data, size = self.ggml.ggml_get_data(tensor), self.ggml.ggml_nbytes(tensor)
        for offset in range(0, size, len(pattern)):
            memmove(data + offset, pattern, min(len(pattern), size - offset))
        return tensor

    def scan(self, context: int, sequences: int, length: int) -> int:
        """Mamba's shape: each channel is a head of size 1, and all share one B and C."""
        state = self.tensor(context, [SCAN_STATES, 1, SCAN_CHANNELS, sequences], self.values)
        x = self.tensor(context, [1, SCAN_CHANNELS, length, sequences], self.values)
        steps = self.tensor(context, [SCAN_CHANNELS, length, sequences], self.steps)
        a = self.tensor(context, [SCAN_STATES, SCAN_CHANNELS], self.rates)
        b, c = (self.tensor(context, [SCAN_STATES, 1, length, sequences], self.values) for _ in range(2))
        slots = self.tensor(context, [sequences], array("i", range(sequences)).tobytes(), I32)
        return int(self.ggml.ggml_ssm_scan(context, state, x, steps, a, b, c, slots))

    def seconds(self, sequences: int, length: int) -> float:
        steps, copies = max(sequences * length // STEP_ROWS, 1), max(GRAPH_ROWS // (sequences * length), 1)
        context = self.ggml.ggml_init(InitParams(MEMORY_BYTES, addressof(self.memory), False))
        graph, scan = self.ggml.ggml_new_graph(context), self.scan(context, sequences, length // steps)
        self.ggml.ggml_build_forward_expand(graph, scan)
        for _ in range(copies - 1):
            self.ggml.ggml_graph_add_node(graph, scan)

        samples: list[float] = []
        while len(samples) < MOST_RUNS and sum(samples) < ENOUGH_SECONDS:
            start = time.perf_counter()
            for _ in range(steps):
                if status := self.ggml.ggml_graph_compute_with_ctx(context, graph, self.threads):
                    sys.exit(f"ggml could not compute the scan: status {status}")
            samples.append(time.perf_counter() - start)
        self.ggml.ggml_free(context)
        return statistics.median(samples) / copies


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="of libggml-cpu.so")
    parser.add_argument("threads", type=int)
    parser.add_argument("cases", nargs="+", metavar="SEQUENCESxLENGTH")
    options = parser.parse_args()

    timer = Timer(options.folder.absolute(), options.threads)
    for case in options.cases:
        sequences, length = map(int, case.split("x"))
        print(json.dumps({"case": case, "us": timer.seconds(sequences, length) * 1e6}), flush=True)


if __name__ == "__main__":
    main()
