"""The settings of a transformers model, as llama.cpp's converter writes them in GGUF."""

from typing import Any

import numpy as np

Settings = dict[str, Any]

ARCHITECTURES = {
    "mistral": "llama",
    "mixtral": "llama",
    "falcon_mamba": "mamba",
    "qwen3_moe": "qwen3moe",
    "gpt_oss": "gpt-oss",
    "qwen3_5_text": "qwen35",
    "qwen3_5_moe_text": "qwen35moe",
    "gemma3_text": "gemma3",
    "gemma4_text": "gemma4",
}

# Written when the config has them. Of two attributes for one key, the later wins.
COPIED = {
    "num_hidden_layers": "block_count",
    "max_position_embeddings": "context_length",
    "hidden_size": "embedding_length",
    "intermediate_size": "feed_forward_length",
    "num_attention_heads": "attention.head_count",
    "num_key_value_heads": "attention.head_count_kv",
    "rms_norm_eps": "attention.layer_norm_rms_epsilon",
    "layer_norm_epsilon": "attention.layer_norm_rms_epsilon",
    "sliding_window": "attention.sliding_window",
    "attention_multiplier": "attention.scale",
    "embedding_multiplier": "embedding_scale",
    "residual_multiplier": "residual_scale",
    "logits_scaling": "logit_scale",
    "final_logit_softcapping": "final_logit_softcapping",
    "num_local_experts": "expert_count",
    "num_experts": "expert_count",
    "num_experts_per_tok": "expert_used_count",
    "top_k_experts": "expert_used_count",
    "moe_intermediate_size": "expert_feed_forward_length",
    "shared_expert_intermediate_size": "expert_shared_feed_forward_length",
    "conv_kernel": "ssm.conv_kernel",
    "linear_conv_kernel_dim": "ssm.conv_kernel",
    "state_size": "ssm.state_size",
    "linear_key_head_dim": "ssm.state_size",
    "time_step_rank": "ssm.time_step_rank",
    "linear_num_value_heads": "ssm.time_step_rank",
    "linear_num_key_heads": "ssm.group_count",
    "mtp_num_hidden_layers": "nextn_predict_layers",
    "num_kv_shared_layers": "attention.shared_kv_layers",
    "hidden_size_per_layer_input": "embedding_length_per_layer_input",
}


def architecture_of(config: Any) -> str:
    return ARCHITECTURES.get(config.model_type, config.model_type)


def copied_settings(config: Any) -> Settings:
    stated = config.to_dict()
    return {key: stated[name] for name, key in COPIED.items() if stated.get(name) is not None}


def head_size(model: Any) -> int:
    """Of the last layer that has attention."""
    return [layer.self_attn.head_dim for layer in model.model.layers if hasattr(layer, "self_attn")][-1]


def global_rope(config: Any) -> Settings:
    rope = getattr(config, "rope_parameters", None) or {"rope_type": None}
    return rope.get("full_attention", rope)


def rope_tensors(model: Any) -> dict[str, np.ndarray]:
    rope = global_rope(model.config)
    if rope["rope_type"] == "llama3":
        plain = rope["rope_theta"] ** -(np.arange(0, head_size(model), 2) / head_size(model))
        return {"rope_freqs.weight": np.float32(plain / model.model.rotary_emb.inv_freq.numpy())}
    if rope["rope_type"] == "proportional":
        turns = model.model.rotary_emb.full_attention_inv_freq.numpy() != 0
        return {"rope_freqs.weight": np.float32(np.where(turns, 1, 1e30))}
    if rope["rope_type"] == "longrope":
        return {f"rope_factors_{kind}.weight": np.float32(rope[f"{kind}_factor"]) for kind in ("long", "short")}
    return {}


def rope_settings(model: Any) -> Settings:
    rope, embedding = global_rope(model.config), model.model.rotary_emb
    kind = rope["rope_type"]
    settings = {"rope.freq_base": float(rope["rope_theta"])}
    if window_rope := model.config.rope_parameters.get("sliding_attention"):
        settings["rope.freq_base_swa"] = float(window_rope["rope_theta"])
    if architecture_of(model.config) in ("llama", "phi3", "granite", "granitemoe", "qwen35", "qwen35moe"):
        settings["rope.dimension_count"] = 2 * len(embedding.inv_freq)
    if "mrope_section" in rope:
        settings["rope.dimension_sections"] = [*rope["mrope_section"], 0]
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


def attention_settings(model: Any) -> Settings:
    config, size = model.config, head_size(model)
    settings = rope_settings(model)
    if size != config.hidden_size // config.num_attention_heads:
        settings |= {"attention.key_length": size, "attention.value_length": size}
    if architecture_of(config) in ("qwen2", "qwen3", "gemma4") and config.sliding_window:
        settings["attention.sliding_window_pattern"] = [kind == "sliding_attention" for kind in config.layer_types]
    return settings


def mamba_settings(model: Any) -> Settings:
    return {
        "context_length": 2**20,
        "feed_forward_length": 0,
        "attention.head_count": 0,
        "ssm.inner_size": model.config.intermediate_size,
        "ssm.dt_b_c_rms": model.config.model_type == "falcon_mamba",
    }


def qwen35_settings(model: Any) -> Settings:
    config = model.config
    return attention_settings(model) | {
        "block_count": config.num_hidden_layers + getattr(config, "mtp_num_hidden_layers", 0),
        "ssm.inner_size": config.linear_num_value_heads * config.linear_value_head_dim,
        "full_attention_interval": config.layer_types.index("full_attention") + 1,
    }


def gpt_oss_settings(model: Any) -> Settings:
    return attention_settings(model) | {"expert_feed_forward_length": model.config.intermediate_size}


def gemma4_settings(model: Any) -> Settings:
    config, layers = model.config, model.model.layers
    window_head = layers[config.layer_types.index("sliding_attention")].self_attn.head_dim
    settings = attention_settings(model) | {"rope.dimension_count": head_size(model)}
    settings |= dict.fromkeys(["attention.key_length", "attention.value_length"], head_size(model))
    settings |= dict.fromkeys(
        ["attention.key_length_swa", "attention.value_length_swa", "rope.dimension_count_swa"], window_head
    )
    if config.use_double_wide_mlp:
        settings["feed_forward_length"] = [layer.mlp.up_proj.out_features for layer in layers]
    if config.attention_k_eq_v:
        groups = [layer.self_attn.num_key_value_groups for layer in layers]
        settings["attention.head_count_kv"] = [config.num_attention_heads // group for group in groups]
    return settings


OWN_SETTINGS = {
    "mamba": mamba_settings,
    "qwen35": qwen35_settings,
    "qwen35moe": qwen35_settings,
    "gpt-oss": gpt_oss_settings,
    "gemma4": gemma4_settings,
}


def metadata(model: Any) -> Settings:
    """What the converter writes, and also the windows that it drops for Mistral and Qwen."""
    architecture = architecture_of(model.config)
    settings = copied_settings(model.config) | OWN_SETTINGS.get(architecture, attention_settings)(model)
    return {"general.architecture": architecture} | {f"{architecture}.{key}": value for key, value in settings.items()}
