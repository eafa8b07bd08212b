"""The multiply-adds per cycle of GEMM inner loops, as llvm-mca models them."""

import re
from dataclasses import dataclass
from pathlib import Path

from emulation import output_of
from page import table
from processes import BenchError

OBJDUMP, MCA = "llvm-objdump-19", "llvm-mca-19"
FEATURES = "--mattr=+dotprod,+i8mm,+fullfp16"
ITERATIONS = 100
MULTIPLY_ADDS = {"sdot": 16, "smmla": 32}
BRANCH = re.compile(r"(b|b\.\w+|cbn?z|tbn?z)\s.*?0x([0-9a-f]+) <")
SPILL = re.compile(r"(ld|st)\w+\s+[qdv{].*\[sp")

# Each core, with Quern's kernels for it and the bytes that llama.cpp interleaves for it.
CORES = {"neoverse-n1": ("dotprod", 4), "neoverse-v2": ("i8mm", 8)}

# Each type that llama.cpp repacks, with Quern's kernel and its own. Those of IQ4_NL and MXFP4 use sdot on every core.
KERNELS = {
    "Q4_0": ("gemm_32", "q4_0_4x{}_q8_0"),
    "Q8_0": ("gemm_32", "q8_0_4x{}_q8_0"),
    "IQ4_NL": ("gemm_32", "iq4_nl_4x4_q8_0"),
    "MXFP4": ("gemm_32", "mxfp4_4x4_q8_0"),
    "Q4_K": ("gemm_32_minimums", "q4_K_8x{}_q8_K"),
    "Q5_K": ("gemm_32_minimums", "q5_K_8x{}_q8_K"),
    "Q6_K": ("gemm_16", "q6_K_8x{}_q8_K"),
    "Q2_K": ("gemm_16_minimums", None),
    "Q8_N": ("gemm_128", None),
}

Code = list[tuple[int, str]]  # addresses and instructions


@dataclass(frozen=True)
class Loop:
    rate: float  # multiply-adds per cycle
    spills: int  # vector loads from the stack and stores to it


def disassemble(path: Path, function: str) -> Code:
    text = output_of(OBJDUMP, "-d", "--no-show-raw-insn", FEATURES, f"--disassemble-symbols={function}", path)[0]
    lines = re.findall(r"^ *([0-9a-f]+):\s+(.*?)\s*(?://.*)?$", text, re.MULTILINE)
    if not lines:
        raise BenchError(f"{path} has no function {function}")
    return [(int(address, 16), instruction) for address, instruction in lines]


def multiply_adds(code: Code) -> int:
    return sum(MULTIPLY_ADDS.get(instruction.split()[0], 0) for _, instruction in code)


def inner_loop(code: Code) -> Code:
    """Of the innermost loops that multiply codes, the one with the most to do: the others take what is left over."""
    ends = [(int(match[2], 16), at) for at, text in code if (match := BRANCH.match(text)) and int(match[2], 16) <= at]
    loops = [[line for line in code if first <= line[0] <= last] for first, last in ends]
    loops = [loop for loop in loops if multiply_adds(loop)]
    innermost = [loop for loop in loops if not any(set(other) < set(loop) for other in loops)]
    if not innermost:
        raise BenchError("a kernel has no loop of sdot or smmla")
    return max(innermost, key=multiply_adds)


def model(path: Path, function: str, core: str) -> Loop:
    loop = inner_loop(disassemble(path, function))
    source = "".join(re.sub(r"0x[0-9a-f]+ <.*>", "start", instruction) + "\n" for _, instruction in loop)
    options = ("-mtriple=aarch64", f"-mcpu={core}", f"-iterations={ITERATIONS}", "-all-views=false", "-summary-view")
    cycles = re.search(r"Total Cycles:\s+(\d+)", output_of(MCA, *options, text=f"start:\n{source}")[0])
    if not cycles:
        raise BenchError(f"{MCA} gave no count of cycles for {function}")
    spills = sum(bool(SPILL.match(instruction)) for _, instruction in loop)
    return Loop(multiply_adds(loop) * ITERATIONS / int(cycles[1]), spills)


def own_loop(build: Path, function: str, core: str) -> Loop:
    objects = list(build.glob(f"src/CMakeFiles/kernels_{CORES[core][0]}.dir/**/matmul_panel.c.o"))
    if not objects:
        raise BenchError(f"{build} holds no ARM kernels: run `cmake --preset aarch64` and build it")
    return model(objects[0], function, core)


def report(build: Path, peers: dict[str, Path | None]) -> bool:
    """Whether Quern's loops have no spills, and are ahead of each of llama.cpp's that was given."""
    rows, met = [], True
    for core, (_, interleave) in CORES.items():
        for name, (function, peer_function) in KERNELS.items():
            ours, path = own_loop(build, function, core), peers[core]
            cells = [core, name, f"{ours.rate:.1f}", str(ours.spills), "", "", ""]
            met = met and ours.spills == 0
            if path and peer_function:
                theirs = model(path, f"ggml_gemm_{peer_function.format(interleave)}", core)
                cells[4:] = [f"{theirs.rate:.1f}", str(theirs.spills), f"{ours.rate / theirs.rate:.2f}x"]
                met = met and ours.rate > theirs.rate
            rows.append(cells)

    print("Multiply-adds per cycle in the GEMM inner loops, as llvm-mca models them.\n")
    print(table(["model of", "type", "Quern", "spills", "llama.cpp", "spills", "ratio"], rows), end="")
    return met
