"""bench/arm.py's two instruments, on programs whose answers are known."""

import pytest

import arm_counts
import arm_loops
from emulation import build_clock, output_of

# Each turn is three instructions.
TIMED_LOOP = r"""
#include <stdio.h>
#include <time.h>

int main(void) {
    struct timespec before, after;
    long turns = 1000000;
    clock_gettime(CLOCK_MONOTONIC, &before);
    __asm__ volatile("1: nop; subs %0, %0, 1; b.ne 1b" : "+r"(turns) : : "cc");
    clock_gettime(CLOCK_MONOTONIC, &after);
    printf("%ld", (after.tv_sec - before.tv_sec) * 1000000000 + after.tv_nsec - before.tv_nsec);
}
"""


def test_the_clock_counts_instructions(tmp_path):
    emulation = arm_counts.Emulation("cortex-a53", 0, tmp_path, build_clock(tmp_path))
    output_of("aarch64-linux-gnu-gcc", "-O1", "-Wl,-z,now", "-x", "c", "-", "-o", tmp_path / "loop", text=TIMED_LOOP)
    assert 3_000_000 < int(emulation.run(tmp_path / "loop")[0]) < 3_000_100


def test_the_busiest_inner_loop_is_modelled_and_its_spills_are_counted(tmp_path):
    """Neoverse N1 has two vector pipes, and an sdot is 16 multiply-adds."""
    dots = "".join(f"sdot v{i}.4s, v30.16b, v31.16b\n" for i in range(16))
    outer, tail = "fdiv v0.4s, v0.4s, v1.4s\ncbnz x1, 1b\n", "3: sdot v0.4s, v1.16b, v2.16b\ncbnz x2, 3b\n"
    source = f".type gemm, %function\ngemm:\n1: nop\n2: {dots}ldr q29, [sp, 16]\ncbnz x0, 2b\n{outer}{tail}ret\n"
    output_of("aarch64-linux-gnu-as", "-march=armv8.2-a+dotprod", "-o", tmp_path / "gemm.o", text=source)
    loop = arm_loops.model(tmp_path / "gemm.o", "gemm", "neoverse-n1")
    assert (loop.rate, loop.spills) == (pytest.approx(32, rel=0.02), 1)
