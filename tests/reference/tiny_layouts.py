"""How the tensors that transformers holds in memory are named and arranged on the hub, and in GGUF."""

import functools
import re
from dataclasses import dataclass
from typing import Any

import gguf
import numpy as np

Shapes = dict[str, tuple[int, ...]]
Parts = dict[str, np.ndarray]

CHANGES = {
    None: lambda values: values,
    "add_one": lambda values: values + 1,
    "minus_exp": lambda values: -np.exp(values),
}

tensor_name_map = functools.cache(gguf.get_tensor_name_map)


@dataclass
class View:
    """A stored tensor, as a selection from one in memory."""

    source: str
    indexes: np.ndarray  # of the stored shape, into the flattened source
    change: str | None = None

    def read(self, weights: dict[str, np.ndarray]) -> np.ndarray:
        return CHANGES[self.change](np.take(weights[self.source], self.indexes))


def indexes_of(tiny: Any) -> Parts:
    return {name: np.arange(weight.size).reshape(weight.shape) for name, weight in tiny.weights().items()}


def adds_one(architecture: str, name: str) -> bool:
    """Whether it is a norm whose scale is 1 + weight."""
    is_norm = name.endswith("norm.weight") or ".pre_fc_norm_" in name
    return architecture in ("gemma3", "qwen35", "qwen35moe") and is_norm and "linear_attn" not in name


# ---- What a text model does not read ---------------------------------------------------------------------------------

OTHER_SENSES = {
    "qwen35": ["model.visual.blocks.0.attn.qkv.weight", "model.visual.merger.linear_fc1.weight"],
    "gemma3": ["vision_tower.vision_model.post_layernorm.weight", "multi_modal_projector.mm_input_projection_weight"],
    "gemma4": [
        "model.vision_tower.patch_embedder.input_proj.weight",
        "model.embed_vision.embedding_projection.weight",
        "model.audio_tower.output_proj.weight",
        "model.embed_audio.embedding_projection.weight",
    ],
}
PREDICTOR_NAMES = {
    "fc": "eh_proj",
    "pre_fc_norm_embedding": "enorm",
    "pre_fc_norm_hidden": "hnorm",
    "norm": "shared_head_norm",
}


def layer_shapes(tiny: Any, layer: int) -> Shapes:
    return {name: tuple(tensor.shape) for name, tensor in tiny.model.model.layers[layer].state_dict().items()}


def unread_shapes(tiny: Any) -> Shapes:
    """A multimodal checkpoint has other senses, Qwen's a block that predicts ahead, and Gemma 4's the K and V
    projections of layers that read another's cache."""
    if "text_config" not in tiny.config:
        return {}
    config = tiny.model.config
    shapes: Shapes = dict.fromkeys(OTHER_SENSES[tiny.architecture], (3, 8))
    if getattr(config, "mtp_num_hidden_layers", 0):
        block = layer_shapes(tiny, config.layer_types.index("full_attention"))
        shapes |= {f"mtp.layers.0.{name}": shape for name, shape in block.items()}
        shapes |= {f"mtp.{name}.weight": (config.hidden_size,) for name in PREDICTOR_NAMES}
        shapes["mtp.fc.weight"] = (config.hidden_size, 2 * config.hidden_size)
    for layer in range(config.num_hidden_layers - getattr(config, "num_kv_shared_layers", 0), config.num_hidden_layers):
        owner = layer_shapes(tiny, config.layer_types.index(config.layer_types[layer]))
        for name in ["self_attn.k_proj.weight", "self_attn.v_proj.weight", "self_attn.k_norm.weight"]:
            shapes[f"model.layers.{layer}.{name}"] = owner[name]
    return shapes


# ---- Folders ---------------------------------------------------------------------------------------------------------

GRANITE_NAMES = {
    "experts.gate_up_proj": "input_linear.weight",
    "experts.down_proj": "output_linear.weight",
    "router.weight": "router.layer.weight",
}


def projections(name: str, indexes: np.ndarray) -> Parts:
    """Of all a layer's experts: [expert, output, input]."""
    if name.endswith("down_proj"):
        return {"down_proj": indexes}
    return dict(zip(["gate_proj", "up_proj"], np.split(indexes, 2, axis=1), strict=True))


def folder_parts(model_type: str, name: str, indexes: np.ndarray) -> Parts:
    if model_type == "granitemoe":
        for ending, stored in GRANITE_NAMES.items():
            name = name.replace(ending, stored)
    if model_type == "mixtral":
        name = name.replace(".mlp.", ".block_sparse_moe.")
    if model_type not in ("mixtral", "qwen3_moe") or ".experts." not in name:
        return {name: indexes}

    stem = name.rpartition(".")[0]
    renamed = {"gate_proj": "w1", "down_proj": "w2", "up_proj": "w3"} if model_type == "mixtral" else {}
    return {
        f"{stem}.{expert}.{renamed.get(projection, projection)}.weight": matrix
        for projection, matrices in projections(name, indexes).items()
        for expert, matrix in enumerate(matrices)
    }


def folder_views(tiny: Any) -> dict[str, View]:
    prefix = "model."
    if "text_config" in tiny.config:
        prefix = "language_model.model." if tiny.architecture == "gemma3" else "model.language_model."
    views = {}
    for source, indexes in indexes_of(tiny).items():
        name = source if source in OTHER_SENSES.get(tiny.architecture, []) else re.sub(r"^model\.", prefix, source)
        parts = folder_parts(tiny.model.config.model_type, name, indexes)
        views |= {stored: View(source, part) for stored, part in parts.items()}
    return views


# ---- GGUF ------------------------------------------------------------------------------------------------------------

# Of a layer's tensors that gguf's own table does not know by their names in memory.
GGUF_NAMES = {
    "block_sparse_moe.router.weight": "ffn_gate_inp.weight",
    "self_attn.sinks": "attn_sinks.weight",
    "linear_attn.dt_bias": "ssm_dt.bias",
    "layer_scalar": "layer_output_scale.weight",
    "router.scale": "ffn_gate_inp.scale",
    "router.per_expert_scale": "ffn_down_exps.scale",
}


def gguf_name(tiny: Any, name: str) -> str:
    layers = tiny.model.config.num_hidden_layers
    if name.startswith("mtp."):
        part = name.removeprefix("mtp.").removeprefix("layers.0.").removesuffix(".weight")
        if part in PREDICTOR_NAMES:
            return f"blk.{layers}.nextn.{PREDICTOR_NAMES[part]}.weight"
        name = f"model.layers.{layers}.{part}.weight"
    if (match := re.fullmatch(r"model\.layers\.(\d+)\.(.*)", name)) and match[2] in GGUF_NAMES:
        return f"blk.{match[1]}.{GGUF_NAMES[match[2]]}"
    architecture = next(key for key, value in gguf.MODEL_ARCH_NAMES.items() if value == tiny.architecture)
    return tensor_name_map(architecture, layers + 1).get_name(name, try_suffixes=(".weight", ".bias"))


def gguf_experts(architecture: str, name: str, indexes: np.ndarray) -> Parts:
    if architecture == "gemma4":
        parts = {name.rpartition(".")[2]: indexes}
    elif architecture == "gpt-oss":  # whose matrices are [expert, input, output], with gate and up in turn
        rows = np.moveaxis(indexes, -1, 1)
        parts = {"down_proj": rows} if "down" in name else {"gate_proj": rows[:, ::2], "up_proj": rows[:, 1::2]}
    else:
        parts = projections(name, indexes)
    layer, suffix = name.split(".")[2], "bias" if name.endswith("bias") else "weight"
    return {f"blk.{layer}.ffn_{stem.removesuffix('_proj')}_exps.{suffix}": part for stem, part in parts.items()}


def with_value_heads_in_turn(config: Any, name: str, indexes: np.ndarray) -> np.ndarray:
    """transformers keeps the value heads of a key head together. GGUF has the first of each, then the second."""
    if "linear_attn.norm" in name:
        return indexes
    key_heads, value_heads = config.linear_num_key_heads, config.linear_num_value_heads
    axis = 1 if "out_proj" in name else 0
    start = 2 * key_heads * config.linear_key_head_dim if "qkv" in name or "conv1d" in name else 0
    order = np.arange(indexes.shape[axis])
    order[start:] = order[start:].reshape(key_heads, value_heads // key_heads, -1).swapaxes(0, 1).ravel()
    return np.take(indexes, order, axis)


def gguf_parts(tiny: Any, name: str, indexes: np.ndarray) -> Parts:
    if name in OTHER_SENSES.get(tiny.architecture, []):
        return {}
    if ".experts." in name:
        return gguf_experts(tiny.architecture, name, indexes)
    if name.endswith("conv1d.weight"):
        indexes = indexes.squeeze()
    if ".linear_attn." in name:
        indexes = with_value_heads_in_turn(tiny.model.config, name, indexes)
    if tiny.architecture in ("llama", "granite", "granitemoe") and ("q_proj" in name or "k_proj" in name):
        indexes = indexes[np.arange(len(indexes)).reshape(-1, 2, tiny.head_size // 2).swapaxes(1, 2).ravel()]
    return {gguf_name(tiny, name): indexes}


def gguf_views(tiny: Any) -> dict[str, View]:
    views = {}
    for source, indexes in indexes_of(tiny).items():
        change = "minus_exp" if source.endswith("A_log") else "add_one" if adds_one(tiny.architecture, source) else None
        views |= {name: View(source, part, change) for name, part in gguf_parts(tiny, source, indexes).items()}
    return views


def gguf_mxfp4(name: str, blocks: np.ndarray, scales: np.ndarray) -> np.ndarray:
    """A byte of safetensors holds neighbours. One of GGUF holds values 16 apart, and the scale comes first."""
    rows = slice(None) if "down" in name else slice(int("ffn_up" in name), None, 2)
    codes = np.stack([blocks & 15, blocks >> 4], axis=-1).reshape(*scales.shape, 32)
    packed = np.concatenate([scales[..., None], codes[..., :16] | codes[..., 16:] << 4], axis=-1)
    return np.ascontiguousarray(packed.reshape(*scales.shape[:2], -1)[:, rows])
