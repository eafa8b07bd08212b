"""Tiny models with seeded weights: in transformers, as a folder, and as llama.cpp's converter lays them out in GGUF."""

import copy
import json
import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import gguf
import numpy as np
import tokenizers
import torch
import transformers
from safetensors.torch import save_file
from transformers.convert_slow_tokenizer import bytes_to_unicode
from transformers.integrations.mxfp4 import convert_moe_packed_tensors

import tiny_layouts
import tiny_metadata
from model_variants import Config, text_of

# Between a router's logits for the last expert chosen and the first left out: several times what F16 keys and values
# move them by.
CLEAR_CHOICE = 0.005

MERGES = [("h", "e"), ("t", "he")]
PLAIN_TOKENS = [bytes_to_unicode()[byte] for byte in range(256)] + ["".join(merge) for merge in MERGES]
SPECIAL_TOKENS = ["<|endoftext|>", "<|im_start|>", "<|im_end|>"]
CHAT_TEMPLATE = (
    "{% for message in messages %}"
    "{{ '<|im_start|>' + message['role'] + '\\n' + message['content'] + '<|im_end|>\\n' }}"
    "{% endfor %}"
    "{% if add_generation_prompt %}{{ '<|im_start|>assistant\\n' }}{% endif %}"
)
TOKENIZER_METADATA = {
    "tokenizer.ggml.model": "gpt2",
    "tokenizer.ggml.pre": "gpt-2",
    "tokenizer.ggml.tokens": PLAIN_TOKENS + SPECIAL_TOKENS,
    "tokenizer.ggml.token_type": [1] * len(PLAIN_TOKENS) + [3] * len(SPECIAL_TOKENS),
    "tokenizer.ggml.merges": [" ".join(merge) for merge in MERGES],
    "tokenizer.ggml.eos_token_id": 260,
    "tokenizer.ggml.add_bos_token": False,
    "tokenizer.chat_template": CHAT_TEMPLATE,
}


def tokenizer_files() -> dict[str, Any]:
    """The JSON files of the tokenizer, by name."""
    vocabulary = {token: index for index, token in enumerate(PLAIN_TOKENS)}
    tokenizer = tokenizers.Tokenizer(tokenizers.models.BPE(vocabulary, MERGES))
    tokenizer.pre_tokenizer = tokenizers.pre_tokenizers.ByteLevel(add_prefix_space=False)
    tokenizer.decoder = tokenizers.decoders.ByteLevel()
    tokenizer.add_special_tokens(SPECIAL_TOKENS)
    settings = {"tokenizer_class": "GPT2Tokenizer", "eos_token": "<|im_end|>", "chat_template": CHAT_TEMPLATE}
    return {"tokenizer.json": json.loads(tokenizer.to_str()), "tokenizer_config.json": settings}


def seeded_uniform(name: str, count: int) -> np.ndarray:
    """SplitMix64 seeded with FNV-1a of the name, in [-1, 1). tests/support/tiny_model.c makes the same values."""
    seed = 0xCBF29CE484222325
    for byte in name.encode():
        seed = (seed ^ byte) * 0x100000001B3 % 2**64
    bits = np.uint64(seed) + np.arange(1, count + 1, dtype=np.uint64) * np.uint64(0x9E3779B97F4A7C15)
    bits = (bits ^ bits >> np.uint64(30)) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ bits >> np.uint64(27)) * np.uint64(0x94D049BB133111EB)
    return (bits >> np.uint64(40)).astype(np.float64) / 2**23 - 1


def mean_and_spread(architecture: str, name: str, shape: tuple[int, ...]) -> tuple[float, float]:
    """Sizes that let every setting show: attention is sharp, biases are large, no norm's weight is 1, recurrent state
    lasts from one token to hundreds, and gpt-oss's experts reach their limit."""
    if name.endswith(("dt_proj.bias", "dt_bias")):
        return -2.0, 2.0
    if name.endswith("A_log"):
        return -0.5, 2.0
    if name.endswith("router.scale"):  # the router divides by the root of the width
        return 8.0, 3.0
    if name.endswith("sinks"):
        return 2.0, 2.0
    if name.endswith("bias"):
        return 0.0, 0.5
    if len(shape) == 1:
        sharpens = "q_norm" in name or "k_norm" in name
        if sharpens and architecture.startswith("gemma"):  # whose many layers would magnify the cache's rounding
            return (0.6 if architecture == "gemma4" else 0.1), 0.2
        return round((1.4 if sharpens else 1.0) - tiny_layouts.adds_one(architecture, name), 1), 0.4
    gain = 1.4 if any(part in name for part in ("q_proj", "k_proj", "qkv_proj", "embed", "lm_head")) else 1.0
    inputs = shape[-1]
    if architecture == "gpt-oss" and ".experts." in name:
        gain, inputs = (3.5 if "gate_up" in name else 0.1), shape[1]
    return 0.0, round(gain * math.sqrt(3 / inputs), 3)


def seeded_integers(name: str, shape: tuple[int, ...], least: int, limit: int) -> np.ndarray:
    return (least + (seeded_uniform(name, math.prod(shape)) + 1) / 2 * (limit - least)).astype(int).reshape(shape)


def seeded_tokens(count: int, among: Sequence[int] = range(256), seed: str = "tokens") -> list[int]:
    return np.take(among, seeded_integers(seed, (count,), 0, len(among))).tolist()


class RouterMargins(torch.overrides.TorchFunctionMode):
    """While active, notes how clearly each router chooses for each token."""

    def __init__(self) -> None:
        super().__init__()
        self.margins: list[np.ndarray] = []

    def __torch_function__(self, function, types, arguments=(), keywords=None):
        result = function(*arguments, **(keywords or {}))
        if function in (torch.topk, torch.Tensor.topk):
            scores, chosen = arguments[0], result.values.shape[-1]
            are_probabilities = torch.allclose(scores.sum(dim=-1), torch.tensor(1.0))
            ranked = (scores.log() if are_probabilities else scores).sort(descending=True).values
            self.margins.append((ranked[..., chosen - 1] - ranked[..., chosen]).numpy().ravel())
        return result


@dataclass
class TinyModel:
    config: Config  # as config.json spells it
    model: Any  # transformers' own text model
    unread: dict[str, np.ndarray] = field(default_factory=dict)  # what else a real checkpoint holds
    mxfp4: dict[str, tuple[np.ndarray, np.ndarray]] = field(default_factory=dict)  # a weight's blocks and scales

    @classmethod
    def create(cls, config: Config) -> "TinyModel":
        text = {key: value for key, value in copy.deepcopy(text_of(config)).items() if key != "quantization_config"}
        settings = transformers.CONFIG_MAPPING[text["model_type"]].from_dict(text)
        model = transformers.AutoModelForCausalLM.from_config(settings, attn_implementation="eager").eval()
        tiny = cls(copy.deepcopy(config), model)
        tiny.unread = {name: np.empty(shape, np.float32) for name, shape in tiny_layouts.unread_shapes(tiny).items()}
        for name, weight in tiny.weights().items():
            mean, spread = mean_and_spread(tiny.architecture, name, weight.shape)
            weight[...] = mean + spread * seeded_uniform(name, weight.size).reshape(weight.shape)
            if "quantization_config" in config and weight.ndim == 3:
                tiny.seed_mxfp4(name, weight, spread)
        return tiny

    def seed_mxfp4(self, name: str, weight: np.ndarray, spread: float) -> None:
        experts, inputs, outputs = weight.shape
        exponent = 127 + round(math.log2(spread / 6))
        blocks = np.uint8(seeded_integers(f"{name}_blocks", (experts, outputs, inputs // 32, 16), 0, 256))
        scales = np.uint8(seeded_integers(f"{name}_scales", blocks.shape[:3], exponent - 1, exponent + 2))
        self.mxfp4[name] = blocks, scales
        weight[...] = convert_moe_packed_tensors(
            torch.tensor(blocks), torch.tensor(scales), dtype=torch.float32
        ).numpy()

    @property
    def architecture(self) -> str:
        return tiny_metadata.architecture_of(self.model.config)

    @property
    def head_size(self) -> int:
        return tiny_metadata.head_size(self.model)

    @property
    def has_experts(self) -> bool:
        return "expert_count" in tiny_metadata.copied_settings(self.model.config)

    def weights(self) -> dict[str, np.ndarray]:
        """Views of the model's tensors, by their names in memory. A tied matrix appears once."""
        tied = ["lm_head.weight"] if self.model.config.tie_word_embeddings else []
        return {
            name: tensor.numpy() for name, tensor in self.model.state_dict().items() if name not in tied
        } | self.unread

    def logits(self, tokens: list[int]) -> np.ndarray:
        with torch.no_grad():
            return self.model(torch.tensor([tokens]), use_cache=False).logits[0].numpy()

    def tokens(self, count: int, among: Sequence[int] = range(256)) -> list[int]:
        """Seeded tokens, with others in place of any for which rounding could change a router's choice."""
        tokens = seeded_tokens(count, among)
        if not self.has_experts:
            return tokens
        settled = 0
        for attempt in range(count):
            ahead = tokens[: settled + 40]  # a replacement moves the margins of all that follow it
            with RouterMargins() as routers:
                self.logits(ahead)
            unclear = np.flatnonzero(np.min(routers.margins, axis=0) < CLEAR_CHOICE)
            settled = min(unclear, default=len(ahead))
            if settled == count:
                return tokens
            others = seeded_tokens(count, among, f"attempt {attempt}")
            for position in unclear:
                tokens[position] = others[position]
        raise AssertionError("no tokens give the routers so clear a choice")

    def write_folder(self, folder: Path, dtype: torch.dtype = torch.float32) -> Path:
        """Unlike save_pretrained, keeps the config's spelling and its absent keys."""
        write_json_files(folder, {"config.json": self.config, **tokenizer_files()})
        weights, tensors = self.weights(), {}
        for name, view in tiny_layouts.folder_views(self).items():
            if view.source in self.mxfp4:
                tensors[f"{name}_blocks"], tensors[f"{name}_scales"] = map(torch.tensor, self.mxfp4[view.source])
            else:
                tensors[name] = torch.from_numpy(view.read(weights)).to(dtype)
        save_file(tensors, folder / "model.safetensors", {"format": "pt"})
        return folder

    def gguf_tensors(self) -> dict[str, np.ndarray]:
        """Those of bytes are MXFP4."""
        weights, tensors = self.weights(), tiny_metadata.rope_tensors(self.model)
        for name, view in tiny_layouts.gguf_views(self).items():
            packed = self.mxfp4.get(view.source)
            tensors[name] = tiny_layouts.gguf_mxfp4(name, *packed) if packed else view.read(weights)
        return tensors

    def gguf_metadata(self) -> dict[str, Any]:
        return tiny_metadata.metadata(self.model)

    def write_gguf(self, path: Path) -> Path:
        return write_gguf(path, self.gguf_metadata(), self.gguf_tensors())

    def read_gguf(self, path: Path) -> set[str]:
        """Takes the weights of the file's matrices, and returns their types."""
        weights, views, types = self.weights(), tiny_layouts.gguf_views(self), set()
        for tensor in gguf.GGUFReader(path).tensors:
            if len(tensor.shape) > 1 and tensor.tensor_type != gguf.GGMLQuantizationType.F32:
                view = views[tensor.name]
                np.put(weights[view.source], view.indexes, gguf.dequantize(tensor.data, tensor.tensor_type))
                types.add(tensor.tensor_type.name)
        return types


def write_json_files(folder: Path, files: dict[str, Any]) -> None:
    folder.mkdir(exist_ok=True)
    for name, content in files.items():
        (folder / name).write_text(json.dumps(content))


def write_gguf(path: Path, metadata: dict[str, Any], tensors: dict[str, np.ndarray]) -> Path:
    writer = gguf.GGUFWriter(path, metadata["general.architecture"])
    for key, value in (metadata | TOKENIZER_METADATA).items():
        if key != "general.architecture":
            kind = gguf.GGUFValueType.UINT32 if type(value) is int else gguf.GGUFValueType.get_type(value)
            writer.add_key_value(key, value, kind)
    for name, tensor in tensors.items():
        writer.add_tensor(name, tensor, raw_dtype=gguf.GGMLQuantizationType.MXFP4 if tensor.dtype == np.uint8 else None)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
    return path
