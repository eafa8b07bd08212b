#!/usr/bin/env python3
"""Writes GGUF files with real models' shapes and random weights, for timing. It needs the gguf package."""

import argparse
import math
from pathlib import Path

import gguf
import numpy as np
from gguf import GGMLQuantizationType as Type
from numpy.typing import NDArray

from shapes import SHAPES, Shape, Sizes

# ---- Types -----------------------------------------------------------------------------------------------------------

NARROWER_BLOCKS = {Type.Q4_K: Type.Q5_0, Type.Q6_K: Type.Q8_0}  # for rows that are no multiple of 256


def gets_more_bits(name: str, blocks: int) -> bool:
    """In Q4_K_M: values and the feed-forward's output, in the outer eighths of the blocks and every third between."""
    if not name.endswith((".attn_v.weight", ".attn_qkv.weight", ".ffn_down.weight")):
        return False
    index = int(name.split(".")[1])
    return not blocks // 8 <= index < 7 * blocks // 8 or (index - blocks // 8) % 3 == 2


def choose_type(shape: Shape, name: str, sizes: Sizes) -> Type:
    """As llama.cpp's converter and llama-quantize do."""
    if len(sizes) == 1 or name.endswith((".ssm_a", ".ssm_conv1d.weight")):
        return Type.F32
    if shape.type == "BF16":
        return Type.BF16

    if name == ("token_embd.weight" if shape.config["tie_word_embeddings"] else "output.weight"):
        kind = Type.Q6_K
    elif shape.type == "Q4_K_M":
        kind = Type.Q6_K if gets_more_bits(name, shape.config["num_hidden_layers"]) else Type.Q4_K
    else:
        kind = Type[shape.type]
    return NARROWER_BLOCKS[kind] if sizes[-1] % gguf.GGML_QUANT_SIZES[kind][0] else kind


# ---- Values ----------------------------------------------------------------------------------------------------------

GROUP_SCALE = 8  # of each group in a K type's block. A larger one would make the block's own scale subnormal
DEVIATIONS = {  # of random codes, before the block's scale
    Type.Q4_0: 4.6,
    Type.Q5_0: 9.2,
    Type.Q8_0: 73.6,
    Type.Q4_K: 4.6 * GROUP_SCALE,
    Type.Q6_K: 18.5 * GROUP_SCALE,
    Type.BF16: 1.5,
}
SIGN, BF16_MANTISSA = 0x8000, 0x7F


def random_blocks(random: np.random.Generator, sizes: Sizes, kind: Type) -> NDArray[np.uint8]:
    """Random codes, under scales that let a matrix keep the size of its input: nothing overflows or goes subnormal."""
    weights, size = gguf.GGML_QUANT_SIZES[kind]
    count = math.prod(sizes) // weights
    words = random.bit_generator.random_raw(-(-count * size // 8))
    blocks: NDArray[np.uint8] = words.view(np.uint8)[: count * size].reshape(count, size)
    halves = blocks.view(np.uint16)
    scale = 1 / DEVIATIONS[kind] / math.sqrt(sizes[-1])

    if kind == Type.BF16:
        halves &= SIGN | BF16_MANTISSA
        halves |= (127 + round(math.log2(scale))) << 7
    elif kind == Type.Q4_K:
        # A scale, a scale for the minimums that centres the codes, and then the groups' scales and minimums in 6 bits.
        halves[:, :2] = np.array([scale, 7.5 * scale], np.float16).view(np.uint16)
        blocks[:, 4:12] = GROUP_SCALE
        blocks[:, 12:16] = GROUP_SCALE << 4 | GROUP_SCALE
    else:
        # Q6_K closes with its 16 groups' scales and its own. The others open with theirs.
        if kind == Type.Q6_K:
            blocks[:, -18:-2] = GROUP_SCALE
        elif kind == Type.Q8_0:
            blocks[blocks == 0x80] = 0  # no quantizer writes -128, and kernels rely on that
        scales = halves[:, -1 if kind == Type.Q6_K else 0]
        scales[:] = scales & SIGN | np.float16(scale).view(np.uint16)  # random signs cancel the mean of the codes
    return blocks


def random_floats(random: np.random.Generator, name: str, sizes: Sizes) -> NDArray[np.float32]:
    """A recurrence gets the decay rates and the steps with which Mamba's training starts."""
    if name.endswith(".ssm_a"):
        values = -np.broadcast_to(np.arange(1.0, sizes[-1] + 1), sizes)
    elif name.endswith(".ssm_dt.bias"):
        values = np.log(np.expm1(10 ** random.uniform(-3, -1, sizes)))
    elif name.endswith(".ssm_conv1d.weight"):
        values = random.normal(0, sizes[-1] ** -0.5, sizes)
    else:
        values = np.full(sizes, 0.01 if name.endswith(".bias") else 1)
    return np.ascontiguousarray(values, np.float32)


# ---- The file --------------------------------------------------------------------------------------------------------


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
    writer.add_file_type(gguf.LlamaFileType[f"MOSTLY_{shape.type}"])
    adders = {int: writer.add_uint32, float: writer.add_float32, bool: writer.add_bool, list: writer.add_array}
    for key, value in shape.settings().items():
        adders[type(value)](f"{shape.architecture}.{key}", value)  # type: ignore[operator]


def write_model(shape: Shape, path: Path) -> None:
    partial = path.with_suffix(".partial")
    writer = gguf.GGUFWriter(partial, shape.architecture)
    add_settings(writer, shape)
    add_vocabulary(writer, shape.config["vocab_size"])
    tensors = [(name, sizes, choose_type(shape, name, sizes)) for name, sizes in shape.tensors().items()]
    for name, sizes, kind in tensors:
        weights, size = gguf.GGML_QUANT_SIZES[kind]
        writer.add_tensor_info(name, sizes, np.dtype(np.float32), math.prod(sizes) // weights * size, kind)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_ti_data_to_file()

    random = np.random.default_rng(0)
    for name, sizes, kind in tensors:
        if kind == Type.F32:
            writer.write_tensor_data(random_floats(random, name, sizes))
        else:
            writer.write_tensor_data(random_blocks(random, sizes, kind))
    writer.close()
    partial.rename(path)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="gets SHAPE-TYPE.gguf")
    parser.add_argument("shapes", nargs="+", choices=list(SHAPES), metavar="SHAPE", help=", ".join(SHAPES))
    options = parser.parse_args()
    for name in options.shapes:
        write_model(SHAPES[name], options.folder / f"{name}-{SHAPES[name].type}.gguf")


if __name__ == "__main__":
    main()
