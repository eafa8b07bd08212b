"""Writes tests/fixtures/format with the gguf and safetensors packages, as references for the parsers and codecs.

written.gguf          every kind of metadata, the package's table of types, and random or encoded blocks of each type
expected.safetensors  what the package decodes those blocks to, and the values that it encoded

ggml's own library decodes the types that the package cannot: QUERN_LLAMA_CPP names the folder that holds it.
"""

import ctypes
import os
from pathlib import Path
from typing import Any, cast

import gguf
import numpy as np
import numpy.typing as npt
from safetensors.numpy import save_file

FIXTURES = Path(__file__).resolve().parent.parent / "fixtures" / "format"
DECODED = ["F32", "F16", "BF16", "Q4_0", "Q4_1", "Q5_0", "Q5_1", "Q8_0", "Q4_K", "Q5_K", "Q6_K"]
DECODED += ["Q2_K", "Q3_K", "IQ4_NL", "IQ4_XS", "MXFP4", "NVFP4", "TQ1_0"]
DECODED += ["TQ2_0", "IQ1_S", "IQ1_M", "IQ2_XXS", "IQ2_XS", "IQ2_S", "IQ3_XXS", "IQ3_S"]
DECODED_BY_GGML = {"Q1_0": (41, 128, 18), "Q2_0": (42, 64, 18)}  # id, values and bytes in a block
ENCODED = ["F32", "F16", "BF16", "Q4_0", "Q5_0", "Q5_1", "Q8_0"]


def random_rows(kind: gguf.GGMLQuantizationType, random: np.random.Generator) -> npt.NDArray[np.uint8]:
    """Two rows of 256 values as random bytes, drawn again block by block until all the values are finite."""
    size, byte_count = gguf.GGML_QUANT_SIZES[kind]
    blocks: list[npt.NDArray[np.uint8]] = []
    while len(blocks) < 512 // size:
        block = random.integers(0, 256, byte_count, dtype=np.uint8)
        if np.isfinite(gguf.dequantize(block, kind)).all():
            blocks.append(block)
    return np.concatenate(blocks).reshape(2, -1)


def decode_with_ggml(name: str, rows: npt.NDArray[np.uint8]) -> npt.NDArray[np.float32]:
    library = ctypes.CDLL(str(Path(os.environ["QUERN_LLAMA_CPP"]) / "libggml-base.so"))
    values = np.empty((2, 256), dtype=np.float32)
    library[f"dequantize_row_{name.lower()}"](rows.ctypes, values.ctypes, ctypes.c_int64(values.size))
    assert np.isfinite(values).all()
    return values


def values_to_encode(random: np.random.Generator) -> npt.NDArray[np.float32]:
    """Blocks of 32: ordinary ones of many sizes, then those where a tie or a sign decides."""
    blocks = [random.normal(0, 10.0**exponent, 32) for exponent in range(-9, 6)]
    small = random.uniform(-0.9, 0.9, 30)
    halves = np.arange(-15, 16) + 0.5
    blocks += [
        np.zeros(32),
        -np.zeros(32),
        np.r_[small[:9], 1, small[9:], -1],
        np.r_[small[:9], -1, small[9:], 1],
        np.r_[127, halves],
        np.r_[127, np.nextafter(halves.astype(np.float32), np.float32(0))],
        np.r_[-8, np.arange(-15, 16) / 2],
        1 + np.arange(32) * 2.0**-11,
        1 + np.arange(32) * 2.0**-8,
    ]
    return np.array(blocks, dtype=np.float32)


def add_metadata(writer: gguf.GGUFWriter) -> None:
    writer.add_custom_alignment(64)
    writer.add_uint8("u8", 200)
    writer.add_int8("i8", -100)
    writer.add_uint16("u16", 60000)
    writer.add_int16("i16", -30000)
    writer.add_uint32("u32", 4000000000)
    writer.add_int32("i32", -2000000000)
    writer.add_uint64("u64", 2**64 - 1)
    writer.add_int64("i64", -(2**62) - 1)
    writer.add_float32("f32", 1e-5)
    writer.add_float64("f64", 0.25)
    writer.add_bool("bool", True)
    writer.add_array("nested", [[1, 2], [3], [["deep"]]])
    writer.add_string("string", "naïve\n\x1b")
    writer.add_string("long", "é" * 100)
    writer.add_array("strings", ["a", "", "b\0c"])
    writer.add_array("per_layer", [4, 0, 8])
    writer.add_array("flags", [True, False, True])
    writer.add_array("scores", [-0.5, float("-inf"), 2.0])

    kinds = list(gguf.GGML_QUANT_SIZES)
    writer.add_array("type.ids", [int(kind) for kind in kinds])
    writer.add_array("type.names", [kind.name for kind in kinds])
    writer.add_array("type.block_sizes", [gguf.GGML_QUANT_SIZES[kind][0] for kind in kinds])
    writer.add_array("type.block_bytes", [gguf.GGML_QUANT_SIZES[kind][1] for kind in kinds])


def main() -> None:
    FIXTURES.mkdir(parents=True, exist_ok=True)
    random = np.random.default_rng(0)
    writer = gguf.GGUFWriter(FIXTURES / "written.gguf", "none")
    add_metadata(writer)

    expected = {"input": values_to_encode(random)}
    with np.errstate(invalid="ignore", over="ignore"):
        for name in DECODED:
            kind = gguf.GGMLQuantizationType[name]
            rows = random_rows(kind, random)
            writer.add_tensor(f"random.{name}", rows, raw_dtype=kind)
            expected[f"random.{name}"] = gguf.dequantize(rows, kind)
        for name, (type_id, size, byte_count) in DECODED_BY_GGML.items():
            rows = random.integers(0, 256, (2, 256 // size * byte_count), dtype=np.uint8)
            writer.add_tensor(f"random.{name}", rows.view(np.int8), raw_shape=(2, 256), raw_dtype=cast(Any, type_id))
            expected[f"random.{name}"] = decode_with_ggml(name, rows)
        for name in ENCODED:
            kind = gguf.GGMLQuantizationType[name]
            writer.add_tensor(f"encoded.{name}", gguf.quantize(expected["input"], kind), raw_dtype=kind)

    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
    save_file(expected, FIXTURES / "expected.safetensors", metadata={"format": "np"})


if __name__ == "__main__":
    main()
