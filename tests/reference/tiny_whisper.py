"""Tiny Whispers with seeded weights, and what transformers computes with a Whisper."""

import copy
import math
from typing import Any

import numpy as np
import torch
import transformers

from tiny_models import seeded_uniform

# The two stacks differ in every size. The frames pass a page and a span, and fill neither.
CONFIG = {
    "model_type": "whisper",
    "vocab_size": 261,
    "num_mel_bins": 10,
    "d_model": 96,
    "encoder_layers": 3,
    "encoder_attention_heads": 3,
    "encoder_ffn_dim": 64,
    "decoder_layers": 2,
    "decoder_attention_heads": 4,
    "decoder_ffn_dim": 160,
    "max_source_positions": 275,
    "max_target_positions": 80,
    "pad_token_id": 258,
    "bos_token_id": 258,
    "eos_token_id": 260,
    "decoder_start_token_id": 259,
    "begin_suppress_tokens": None,
}


def mean_and_spread(name: str, shape: tuple[int, ...]) -> tuple[float, float]:
    """Sizes that let every weight show: attention is sharp, biases are large, and no norm's weight is 1."""
    if len(shape) == 1:
        return (0.0, 0.3) if name.endswith(".bias") else (1.0, 0.4)
    if "embed_" in name:
        return 0.0, 0.5
    gain = 1.4 if "q_proj" in name or "k_proj" in name else 1.0
    return 0.0, round(gain * math.sqrt(3 / math.prod(shape[1:])), 3)


def create(config: dict[str, Any]) -> Any:
    settings = transformers.WhisperConfig.from_dict(copy.deepcopy(config), attn_implementation="eager")
    model = transformers.WhisperForConditionalGeneration(settings).eval()
    for name, parameter in model.named_parameters():
        weight = parameter.detach().numpy()
        mean, spread = mean_and_spread(name, weight.shape)
        weight[...] = mean + spread * seeded_uniform(name, weight.size).reshape(weight.shape)
    return model


def wavy_features(model: Any) -> np.ndarray:
    """[mel frames, mel bins], as test_whisper.c makes them."""
    index = np.arange(2 * model.config.max_source_positions * model.config.num_mel_bins)
    return np.sin(index * index % 1009).astype(np.float32).reshape(-1, model.config.num_mel_bins)


def later_heads(model: Any) -> list[list[int]]:
    layers, heads = model.config.decoder_layers, model.config.decoder_attention_heads
    return [[layer, head] for layer in range(layers // 2, layers) for head in range(heads)]


def logits_and_maps(
    model: Any, features: np.ndarray, tokens: list[int], heads: list[list[int]]
) -> tuple[np.ndarray, np.ndarray]:
    """Each has a row for each token. A map is the cross-attention weights of `heads`, in rising order."""
    with torch.no_grad():
        audio = model.model.encoder(torch.from_numpy(features.T)[None])
        output = model(encoder_outputs=audio, decoder_input_ids=torch.tensor([tokens]), output_attentions=True)
    maps = [output.cross_attentions[layer][0, head] for layer, head in sorted(heads)]
    return output.logits[0].numpy(), torch.cat(maps, dim=1).numpy()
