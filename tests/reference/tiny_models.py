"""Tiny models with seeded weights: in transformers, as a folder, and as llama.cpp's converter lays them out in GGUF."""

import copy
import functools
import json
import math
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import gguf
import numpy as np
import tokenizers
import torch
import transformers
from safetensors.torch import save_file
from transformers.convert_slow_tokenizer import bytes_to_unicode

from model_variants import Config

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


tensor_name_map = functools.cache(gguf.get_tensor_name_map)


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


def mean_and_spread(name: str, shape: tuple[int, ...]) -> tuple[float, float]:
    """Sizes that let every setting show: attention is sharp, biases are large, and no norm's weight is 1."""
    if name.endswith(".bias"):
        return 0.0, 0.5
    if len(shape) == 1:
        return (1.4 if "q_norm" in name or "k_norm" in name else 1.0), 0.4
    gain = 1.4 if any(part in name for part in ("q_proj", "k_proj", "qkv_proj", "embed_tokens", "lm_head")) else 1.0
    return 0.0, round(gain * math.sqrt(3 / shape[1]), 3)


def seeded_tokens(count: int) -> list[int]:
    return [int((value + 1) * 128) for value in seeded_uniform("tokens", count)]


@dataclass
class TinyModel:
    config: Config  # as config.json spells it
    model: Any  # transformers' own

    @classmethod
    def create(cls, config: Config) -> "TinyModel":
        settings = transformers.CONFIG_MAPPING[config["model_type"]].from_dict(copy.deepcopy(config))
        model = transformers.AutoModelForCausalLM.from_config(settings, attn_implementation="eager").eval()
        tiny = cls(copy.deepcopy(config), model)
        for name, weight in tiny.weights().items():
            mean, spread = mean_and_spread(name, weight.shape)
            weight[...] = mean + spread * seeded_uniform(name, weight.size).reshape(weight.shape)
        return tiny

    def weights(self) -> dict[str, np.ndarray]:
        """Views of the model's parameters. A tied matrix appears once."""
        return {name: parameter.detach().numpy() for name, parameter in self.model.named_parameters()}

    def logits(self, tokens: list[int]) -> np.ndarray:
        with torch.no_grad():
            return self.model(torch.tensor([tokens]), use_cache=False).logits[0].numpy()

    def write_folder(self, folder: Path, dtype: torch.dtype = torch.float32) -> Path:
        """Unlike save_pretrained, keeps the config's spelling and its absent keys."""
        write_json_files(folder, {"config.json": self.config, **tokenizer_files()})
        tensors = {name: torch.from_numpy(weight).to(dtype) for name, weight in self.weights().items()}
        save_file(tensors, folder / "model.safetensors", {"format": "pt"})
        return folder

    @property
    def architecture(self) -> str:
        return {"mistral": "llama"}.get(self.config["model_type"], self.config["model_type"])

    @property
    def head_size(self) -> int:
        return self.model.model.layers[0].self_attn.head_dim

    def gguf_name(self, name: str) -> str:
        architecture = next(key for key, value in gguf.MODEL_ARCH_NAMES.items() if value == self.architecture)
        names = tensor_name_map(architecture, self.model.config.num_hidden_layers)
        return names.get_name(name, try_suffixes=(".weight", ".bias"))

    def gguf_rows(self, name: str, rows: int) -> np.ndarray:
        """For each row of the GGUF tensor, its row in transformers' own."""
        order = np.arange(rows)
        if self.architecture in ("llama", "granite") and ("q_proj" in name or "k_proj" in name):
            return order.reshape(-1, 2, self.head_size // 2).transpose(0, 2, 1).ravel()
        return order

    def gguf_rope_tensors(self) -> dict[str, np.ndarray]:
        rope = self.model.config.rope_parameters
        if rope["rope_type"] == "llama3":
            plain = rope["rope_theta"] ** -(np.arange(0, self.head_size, 2) / self.head_size)
            return {"rope_freqs.weight": np.float32(plain / self.model.model.rotary_emb.inv_freq.numpy())}
        if rope["rope_type"] == "longrope":
            return {f"rope_factors_{kind}.weight": np.float32(rope[f"{kind}_factor"]) for kind in ("long", "short")}
        return {}

    def gguf_tensors(self) -> dict[str, np.ndarray]:
        weights = self.weights().items()
        tensors = {self.gguf_name(name): weight[self.gguf_rows(name, len(weight))] for name, weight in weights}
        return self.gguf_rope_tensors() | tensors

    def gguf_rope_settings(self) -> dict[str, Any]:
        rope, embedding = self.model.config.rope_parameters, self.model.model.rotary_emb
        kind = rope["rope_type"]
        settings = {"rope.freq_base": float(rope["rope_theta"])}
        if self.architecture not in ("qwen2", "qwen3"):
            settings["rope.dimension_count"] = 2 * len(embedding.inv_freq)
        if kind in ("linear", "yarn"):
            settings |= {"rope.scaling.type": kind, "rope.scaling.factor": rope["factor"]}
        if kind in ("yarn", "longrope"):
            settings["rope.scaling.original_context_length"] = rope["original_max_position_embeddings"]
        if kind == "yarn":
            names = {"attention_factor": "attn_factor", "beta_fast": "beta_fast", "beta_slow": "beta_slow"}
            settings |= {f"rope.scaling.yarn_{name}": rope[key] for key, name in names.items() if key in rope}
        if kind == "longrope":
            settings["rope.scaling.attn_factor"] = embedding.attention_scaling
        return settings

    def gguf_metadata(self) -> dict[str, Any]:
        """What the converter writes, and also the windows that it drops for every family but phi3."""
        config = self.model.config
        settings = {
            "block_count": config.num_hidden_layers,
            "context_length": config.max_position_embeddings,
            "embedding_length": config.hidden_size,
            "feed_forward_length": config.intermediate_size,
            "attention.head_count": config.num_attention_heads,
            "attention.head_count_kv": config.num_key_value_heads,
            "attention.layer_norm_rms_epsilon": config.rms_norm_eps,
            **self.gguf_rope_settings(),
        }
        if self.head_size != config.hidden_size // config.num_attention_heads:
            settings |= {"attention.key_length": self.head_size, "attention.value_length": self.head_size}
        if getattr(config, "sliding_window", None):
            settings["attention.sliding_window"] = config.sliding_window
            if kinds := getattr(config, "layer_types", None):
                settings["attention.sliding_window_pattern"] = [kind == "sliding_attention" for kind in kinds]
        if self.architecture == "granite":
            settings |= {
                "attention.scale": config.attention_multiplier,
                "embedding_scale": config.embedding_multiplier,
                "residual_scale": config.residual_multiplier,
                "logit_scale": config.logits_scaling,
            }
        prefixed = {f"{self.architecture}.{key}": value for key, value in settings.items()}
        return {"general.architecture": self.architecture, **prefixed}

    def write_gguf(self, path: Path) -> Path:
        return write_gguf(path, self.gguf_metadata(), self.gguf_tensors())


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
        writer.add_tensor(name, tensor)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
    return path
