"""A Whisper with random weights that takes real audio, as a Hugging Face folder and as a whisper.cpp file."""

import json
import math
import random
import struct
from array import array
from collections.abc import Iterator
from pathlib import Path

WIDTH, HEADS, MEL_BINS, FRAMES, CONTEXT, LAYERS = 32, 2, 80, 1500, 48, 2
MERGES = [("h", "e"), ("t", "he"), (" ", "the")]
TEXT_TOKENS = [bytes([byte]) for byte in range(256)] + ["".join(pair).encode() for pair in MERGES]
MARKERS = "endoftext startoftranscript en zh de es translate transcribe startoflm startofprev nocaptions notimestamps"
SPECIAL_TOKENS = [f"<|{name}|>" for name in MARKERS.split() + [f"{step / 50:.2f}" for step in range(FRAMES + 1)]]
VOCABULARY = len(TEXT_TOKENS) + len(SPECIAL_TOKENS)
SPOKEN = set(b" abcdefghijklmnopqrstuvwxyz") | set(range(256, len(TEXT_TOKENS)))
F32, F16, Q8_0 = 0, 1, 8


def layout() -> Iterator[tuple[str, str, list[int]]]:
    """Each tensor's name in transformers, its name in OpenAI's checkpoints, and its shape."""

    def module(ours: str, theirs: str, *shape: int) -> Iterator[tuple[str, str, list[int]]]:
        yield f"{ours}.weight", f"{theirs}.weight", list(shape)
        if not theirs.endswith("key"):
            yield f"{ours}.bias", f"{theirs}.bias", [shape[0]]

    yield from module("encoder.conv1", "encoder.conv1", WIDTH, MEL_BINS, 3)
    yield from module("encoder.conv2", "encoder.conv2", WIDTH, WIDTH, 3)
    yield "decoder.embed_tokens.weight", "decoder.token_embedding.weight", [VOCABULARY, WIDTH]
    for stack, positions, norm in ("encoder", FRAMES, "ln_post"), ("decoder", CONTEXT, "ln"):
        yield f"{stack}.embed_positions.weight", f"{stack}.positional_embedding", [positions, WIDTH]
        yield from module(f"{stack}.layer_norm", f"{stack}.{norm}", WIDTH)
        for layer in range(LAYERS):
            ours, theirs = f"{stack}.layers.{layer}.", f"{stack}.blocks.{layer}."
            for one, other in [("self_attn", "attn"), ("encoder_attn", "cross_attn")][: 1 + (stack == "decoder")]:
                yield from module(f"{ours}{one}_layer_norm", f"{theirs}{other}_ln", WIDTH)
                for short, long in ("q", "query"), ("k", "key"), ("v", "value"), ("out", "out"):
                    yield from module(f"{ours}{one}.{short}_proj", f"{theirs}{other}.{long}", WIDTH, WIDTH)
            yield from module(f"{ours}final_layer_norm", f"{theirs}mlp_ln", WIDTH)
            yield from module(f"{ours}fc1", f"{theirs}mlp.0", 4 * WIDTH, WIDTH)
            yield from module(f"{ours}fc2", f"{theirs}mlp.2", WIDTH, 4 * WIDTH)


def codes_and_scales(name: str, shape: list[int]) -> Iterator[tuple[list[int], float]]:
    """Blocks of 32 small integers, each with a power of two, which F16 and Q8_0 hold exactly."""
    draw = random.Random(name)
    for block in range(math.prod(shape) // 32):
        codes = draw.choices(range(-127, 128), k=32)
        if "norm.weight" in name:
            yield [96 + code // 4 for code in codes], 2**-7
        elif "embed_tokens" in name:
            yield codes, 2**-6 if block in SPOKEN else 2**-12  # so that it says letters
        elif "encoder_attn.q" in name or "encoder_attn.out" in name:
            yield codes, 2**-6  # so that what it says depends on the sound
        else:
            yield codes, 2**-6 if "decoder.embed_positions" in name else 2**-8


def encode(name: str, shape: list[int], kind: int) -> bytes:
    blocks = codes_and_scales(name, shape)
    if kind == Q8_0:
        return b"".join(struct.pack("<e32b", scale, *codes) for codes, scale in blocks)
    values = [code * scale for codes, scale in blocks for code in codes]
    return array("f", values).tobytes() if kind == F32 else struct.pack(f"<{len(values)}e", *values)


def spelling(token: bytes) -> str:
    """GPT-2's, in which each byte is a printable character."""
    others = [byte for byte in range(256) if byte <= 32 or 127 <= byte <= 160 or byte == 173]
    return "".join(chr(256 + others.index(byte) if byte in others else byte) for byte in token)


def tokenizer() -> dict[str, object]:
    byte_level = {"type": "ByteLevel", "add_prefix_space": False, "trim_offsets": True, "use_regex": True}
    return {
        "added_tokens": [
            {"id": len(TEXT_TOKENS) + index, "content": content, "special": "." not in content, "normalized": False}
            for index, content in enumerate(SPECIAL_TOKENS)
        ],
        "pre_tokenizer": byte_level,
        "decoder": byte_level,
        "model": {
            "type": "BPE",
            "vocab": {spelling(token): index for index, token in enumerate(TEXT_TOKENS)},
            "merges": [" ".join(spelling(part.encode()) for part in pair) for pair in MERGES],
        },
    }


def write_folder(folder: Path) -> Path:
    config = {"model_type": "whisper", "vocab_size": VOCABULARY, "num_mel_bins": MEL_BINS, "d_model": WIDTH}
    config |= {"max_source_positions": FRAMES, "max_target_positions": CONTEXT, "eos_token_id": len(TEXT_TOKENS)}
    for stack in "encoder", "decoder":
        config |= {f"{stack}_layers": LAYERS, f"{stack}_attention_heads": HEADS, f"{stack}_ffn_dim": 4 * WIDTH}
    generation = {"is_multilingual": True, "suppress_tokens": sorted(b'"#()*+/:;<=>@[\\]^_`{|}~')}

    header, data = {}, b""
    for name, _, shape in layout():
        start, data = len(data), data + encode(name, shape, F32)
        header[f"model.{name}"] = {"dtype": "F32", "shape": shape, "data_offsets": [start, len(data)]}
    text = json.dumps(header).encode()

    folder.mkdir()
    (folder / "model.safetensors").write_bytes(struct.pack("<Q", len(text)) + text + data)
    for name, content in ("config", config), ("generation_config", generation), ("tokenizer", tokenizer()):
        (folder / f"{name}.json").write_text(json.dumps(content))
    return folder


def bin_parts(kind: int = F32, stores_end_token: bool = False) -> list[bytes]:
    """The settings, the mel filters, the vocabulary, and then each tensor."""
    file_type = 2007 if kind == Q8_0 else kind
    sizes = (VOCABULARY, FRAMES, WIDTH, HEADS, LAYERS, CONTEXT, WIDTH, HEADS, LAYERS, MEL_BINS, file_type)
    tokens = TEXT_TOKENS + [b"<|endoftext|>"] * stores_end_token
    parts = [
        struct.pack("<12i", 0x67676D6C, *sizes),
        struct.pack("<2i", MEL_BINS, 201) + bytes(4 * MEL_BINS * 201),
        struct.pack("<i", len(tokens)) + b"".join(struct.pack("<i", len(token)) + token for token in tokens),
    ]
    for name, stored_name, shape in layout():
        own_kind = F32 if len(shape) == 1 or "positions" in name else min(kind, F16) if "conv" in name else kind
        stored_shape = [*shape, 1] if "conv" in name and len(shape) == 1 else shape
        numbers = [len(stored_shape), len(stored_name), own_kind, *reversed(stored_shape)]
        parts.append(struct.pack(f"<{len(numbers)}i", *numbers) + stored_name.encode() + encode(name, shape, own_kind))
    return parts
