#!/usr/bin/env python3
"""Writes a Q4_0 file with a real model's shape and random weights, for timing. It needs the gguf package."""

import argparse
import math
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import gguf
import numpy as np
from gguf import GGMLQuantizationType as Type
from numpy.typing import NDArray


@dataclass(frozen=True)
class Shape:
    architecture: str
    blocks: int
    width: int
    feed_forward: int
    heads: int
    kv_heads: int
    vocabulary: int
    context: int
    rope_base: float


SMALLEST_NORMAL_HALF = 2**-14

SHAPES = {
    "Qwen2.5-1.5B-shaped": Shape("qwen2", 28, 1536, 8960, 12, 2, 151936, 32768, 1e6),
    "Phi-3-mini-shaped": Shape("phi3", 32, 3072, 8192, 32, 32, 32064, 4096, 1e4),
}


def list_tensors(shape: Shape) -> Iterator[tuple[str, tuple[int, ...], Type]]:
    """As llama-quantize types them: the matrix that gives the logits is Q6_K. Qwen's is also its embedding."""
    width, inner, kv = shape.width, shape.feed_forward, shape.width // shape.heads * shape.kv_heads
    block: dict[str, tuple[int, ...]] = {"attn_norm.weight": (width,), "ffn_norm.weight": (width,)}
    block |= {"attn_output.weight": (width, width), "ffn_down.weight": (width, inner)}
    if shape.architecture == "qwen2":
        yield "token_embd.weight", (shape.vocabulary, width), Type.Q6_K
        block |= {"ffn_gate.weight": (inner, width), "ffn_up.weight": (inner, width)}
        for letter, rows in [("q", width), ("k", kv), ("v", kv)]:
            block |= {f"attn_{letter}.weight": (rows, width), f"attn_{letter}.bias": (rows,)}
    else:
        yield "token_embd.weight", (shape.vocabulary, width), Type.Q4_0
        yield "output.weight", (shape.vocabulary, width), Type.Q6_K
        block |= {"attn_qkv.weight": (width + 2 * kv, width), "ffn_up.weight": (2 * inner, width)}

    yield "output_norm.weight", (width,), Type.F32
    for index in range(shape.blocks):
        for name, sizes in block.items():
            yield f"blk.{index}.{name}", sizes, Type.F32 if len(sizes) == 1 else Type.Q4_0


def random_blocks(random: np.random.Generator, sizes: tuple[int, ...], kind: Type) -> NDArray[np.uint8]:
    """Random codes, under scales that let a matrix keep the size of its input: nothing overflows or goes subnormal."""
    weights, size = gguf.GGML_QUANT_SIZES[kind]
    count = math.prod(sizes) // weights
    words = random.bit_generator.random_raw(-(-count * size // 8))
    blocks: NDArray[np.uint8] = words.view(np.uint8)[: count * size].reshape(count, size)

    # Q4_0 opens with its scale, and its codes have a deviation of 4.6. Q6_K has 16 scales, and then one for them all.
    if kind == Type.Q4_0:
        column, deviation = 0, 4.6
    else:
        blocks[:, -18:-2] = 64
        column, deviation = -1, 18.5 * 64
    scale = np.float16(max(1 / deviation / math.sqrt(sizes[-1]), SMALLEST_NORMAL_HALF))
    scales = blocks.view(np.uint16)[:, column]
    scales[:] = scales & 0x8000 | scale.view(np.uint16)  # random signs cancel the mean of the codes
    return blocks


def add_vocabulary(writer: gguf.GGUFWriter, size: int) -> None:
    """Each byte of a text is a token, and the other tokens only fill the size."""
    kinds = gguf.TokenType
    tokens = [("<unk>", kinds.UNKNOWN), ("<s>", kinds.CONTROL), ("</s>", kinds.CONTROL)]
    tokens += [("<|endoftext|>", kinds.CONTROL), *((f"<0x{byte:02X}>", kinds.BYTE) for byte in range(256))]
    tokens += [(f"word{index}", kinds.NORMAL) for index in range(len(tokens), size)]
    writer.add_tokenizer_model("llama")
    writer.add_token_list([text for text, _ in tokens])
    writer.add_token_types([kind for _, kind in tokens])
    writer.add_token_scores([0.0] * size)
    writer.add_add_bos_token(False)
    writer.add_add_space_prefix(False)


def add_settings(writer: gguf.GGUFWriter, shape: Shape) -> None:
    writer.add_file_type(gguf.LlamaFileType.MOSTLY_Q4_0)
    writer.add_block_count(shape.blocks)
    writer.add_context_length(shape.context)
    writer.add_embedding_length(shape.width)
    writer.add_feed_forward_length(shape.feed_forward)
    writer.add_head_count(shape.heads)
    writer.add_head_count_kv(shape.kv_heads)
    writer.add_layer_norm_rms_eps(1e-5)
    writer.add_rope_freq_base(shape.rope_base)
    writer.add_rope_dimension_count(shape.width // shape.heads)
    if shape.architecture == "phi3":
        writer.add_sliding_window(shape.context)


def write_model(shape: Shape, path: Path) -> None:
    partial = path.with_suffix(".partial")
    writer = gguf.GGUFWriter(partial, shape.architecture)
    add_settings(writer, shape)
    add_vocabulary(writer, shape.vocabulary)
    for name, sizes, kind in list_tensors(shape):
        weights, size = gguf.GGML_QUANT_SIZES[kind]
        writer.add_tensor_info(name, sizes, np.dtype(np.float32), math.prod(sizes) // weights * size, kind)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_ti_data_to_file()

    random = np.random.default_rng(0)
    for name, sizes, kind in list_tensors(shape):
        if kind == Type.F32:
            writer.write_tensor_data(np.full(sizes, 1 if "norm" in name else 0.01, np.float32))
        else:
            writer.write_tensor_data(random_blocks(random, sizes, kind))
    writer.close()
    partial.rename(path)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="gets SHAPE-Q4_0.gguf for each of: " + ", ".join(SHAPES))
    folder = parser.parse_args().folder
    for name, shape in SHAPES.items():
        write_model(shape, folder / f"{name}-Q4_0.gguf")


if __name__ == "__main__":
    main()
