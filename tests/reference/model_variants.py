"""The config.json of each tiny model: a row for each family, and for each setting that changes the arithmetic."""

import re
from typing import Any

Config = dict[str, Any]

# No size is a multiple of a tile or a block, and the head counts differ.
AWKWARD: Config = {
    "vocab_size": 261,
    "hidden_size": 72,
    "intermediate_size": 100,
    "num_hidden_layers": 2,
    "num_attention_heads": 6,
    "num_key_value_heads": 2,
    "max_position_embeddings": 1024,
    "rms_norm_eps": 1e-3,
    "bos_token_id": None,
    "eos_token_id": 260,
    "pad_token_id": None,
}


def class_stem(model_type: str) -> str:
    stem = model_type.removesuffix("_text").title().replace("moe", "Moe")
    return re.sub(r"_(?=[A-Z])", "", stem)


def variant(model_type: str, without: tuple[str, ...] = (), **settings: Any) -> Config:
    config = {
        "model_type": model_type,
        "architectures": [f"{class_stem(model_type)}ForCausalLM"],
        **AWKWARD,
        **settings,
    }
    return {key: value for key, value in config.items() if key not in without}


def multimodal(text: Config) -> Config:
    model_type = text["model_type"].removesuffix("_text")
    return {
        "model_type": model_type,
        "architectures": [f"{class_stem(model_type)}ForConditionalGeneration"],
        "tie_word_embeddings": text["tie_word_embeddings"],
        "text_config": {key: value for key, value in text.items() if key != "architectures"},
        "vision_config": {"hidden_size": 8},
    }


def text_of(config: Config) -> Config:
    return config.get("text_config", config)


def changed(config: Config, settings: Config) -> Config:
    """With other settings for its text model."""
    return config | ({"text_config": text_of(config) | settings} if "text_config" in config else settings)


def longrope(type_key: str, pairs: int) -> Config:
    return {
        type_key: "longrope",
        "short_factor": [1 + pair / 8 for pair in range(pairs)],
        "long_factor": [1.5 + 2 * pair for pair in range(pairs)],
    }


def mamba(model_type: str, **settings: Any) -> Config:
    unknown = ("intermediate_size", "num_attention_heads", "num_key_value_heads", "max_position_embeddings")
    config = variant(model_type, without=(*unknown, "rms_norm_eps"), layer_norm_epsilon=1e-3)
    return config | settings


def qwen35(model_type: str, without: tuple[str, ...] = (), **settings: Any) -> Config:
    rope = {"rope_type": "default", "rope_theta": 300.0, "partial_rotary_factor": 0.25}
    shared = {
        "num_hidden_layers": 4,
        "head_dim": 32,
        "full_attention_interval": 4,
        "linear_conv_kernel_dim": 4,
        "linear_num_key_heads": 2,
        "linear_num_value_heads": 6,
        "linear_key_head_dim": 10,
        "linear_value_head_dim": 10,
        "rope_parameters": {**rope, "mrope_section": [2, 1, 1], "mrope_interleaved": True},
    }
    return variant(model_type, without, **shared | settings)


def layer_types(pattern: str) -> list[str]:
    return [{"s": "sliding_attention", "f": "full_attention", "l": "linear_attention"}[kind] for kind in pattern]


def gemma4(pattern: str, **settings: Any) -> Config:
    shared = {
        "num_hidden_layers": len(pattern),
        "layer_types": layer_types(pattern),
        "sliding_window": 23,
        "head_dim": 12,
        "global_head_dim": 24,
        "final_logit_softcapping": 6.0,
        "tie_word_embeddings": True,
        "vocab_size_per_layer_input": 261,
        "hidden_size_per_layer_input": 0,
        "num_kv_shared_layers": 0,
        "moe_intermediate_size": None,
        "rope_parameters": {
            "sliding_attention": {"rope_type": "default", "rope_theta": 200.0},
            "full_attention": {"rope_type": "proportional", "rope_theta": 9000.0, "partial_rotary_factor": 0.25},
        },
    }
    return variant("gemma4_text", **shared | settings)


EXPERTS: Config = {"num_local_experts": 5, "num_experts_per_tok": 2}
QWEN_EXPERTS: Config = {"num_experts": 5, "num_experts_per_tok": 3, "moe_intermediate_size": 28}
GEMMA3: Config = {"head_dim": 20, "query_pre_attn_scalar": 20, "sliding_window": 25}
YARN: Config = {"rope_type": "yarn", "factor": 8.0, "original_max_position_embeddings": 128}

VARIANTS: dict[str, Config] = {
    "llama": variant("llama", rope_theta=2000.0, rope_scaling=None),
    "aligned": variant("llama", hidden_size=64, intermediate_size=96, num_attention_heads=4, tie_word_embeddings=True),
    "llama-defaults": variant("llama", without=("num_key_value_heads", "rms_norm_eps", "max_position_embeddings")),
    "llama-biases": variant(
        "llama", attention_bias=True, mlp_bias=True, rope_scaling={"type": "linear", "factor": 3.0}
    ),
    "llama3": variant(
        "llama",
        head_dim=20,
        tie_word_embeddings=True,
        rope_theta=5000.0,
        rope_scaling={
            "rope_type": "llama3",
            "factor": 8.0,
            "low_freq_factor": 1.0,
            "high_freq_factor": 4.0,
            "original_max_position_embeddings": 128,
        },
    ),
    "mistral": variant("mistral", head_dim=18, sliding_window=21, rope_parameters={"rope_theta": 700.0}),
    "qwen2": variant("qwen2", tie_word_embeddings=True, sliding_window=16, max_window_layers=0, rope_theta=1e6),
    "qwen2-window": variant("qwen2", use_sliding_window=True, sliding_window=70, max_window_layers=1),
    "qwen2-yarn": variant(
        "qwen2", rope_scaling={"type": "yarn", "factor": 4.0, "original_max_position_embeddings": 256}
    ),
    "qwen3": variant("qwen3", num_attention_heads=3, num_key_value_heads=1, tie_word_embeddings=True),
    "qwen3-yarn": variant(
        "qwen3",
        head_dim=24,
        attention_bias=True,
        use_sliding_window=True,
        sliding_window=33,
        layer_types=["sliding_attention", "full_attention"],
        rope_parameters={
            "rope_type": "yarn",
            "rope_theta": 3000.0,
            "factor": 2.0,
            "original_max_position_embeddings": 512,
            "attention_factor": 1.25,
            "beta_fast": 16.0,
            "beta_slow": 2.0,
        },
    ),
    "phi3": variant("phi3", sliding_window=47, original_max_position_embeddings=1024),
    # The tests' sequences are shorter than the first one's original context, and longer than the second one's.
    "phi3-short": variant("phi3", original_max_position_embeddings=512, rope_scaling=longrope("type", 6)),
    "phi3-long": variant(
        "phi3",
        hidden_size=96,
        tie_word_embeddings=True,
        original_max_position_embeddings=64,
        partial_rotary_factor=0.75,
        rope_parameters={"rope_theta": 4000.0, **longrope("rope_type", 6)},
    ),
    "granite": variant(
        "granite",
        tie_word_embeddings=True,
        embedding_multiplier=3.0,
        residual_multiplier=0.6,
        attention_multiplier=0.2,
        logits_scaling=2.5,
    ),
    "mamba": mamba("mamba"),
    # As in Falcon-Mamba-7B, `expand` is wrong and `intermediate_size` overrules it.
    "falcon-mamba": mamba(
        "falcon_mamba",
        state_size=11,
        conv_kernel=3,
        time_step_rank=7,
        expand=16,
        intermediate_size=144,
        layer_norm_epsilon=1e-5,
        tie_word_embeddings=False,
    ),
    "mixtral": variant("mixtral", **EXPERTS, intermediate_size=44, rope_theta=3000.0, sliding_window=None),
    "qwen3moe": variant("qwen3_moe", **QWEN_EXPERTS, head_dim=20, norm_topk_prob=True, rope_theta=4000.0),
    # Its widths are multiples of 32, so that it can be quantized.
    "granitemoe": variant(
        "granitemoe",
        **EXPERTS,
        hidden_size=96,
        intermediate_size=128,
        tie_word_embeddings=True,
        embedding_multiplier=3.0,
        residual_multiplier=0.6,
        attention_multiplier=0.2,
        logits_scaling=2.5,
    ),
    "gpt-oss": variant(
        "gpt_oss",
        **EXPERTS,
        intermediate_size=44,
        head_dim=16,
        sliding_window=19,
        layer_types=layer_types("sf"),
        rope_theta=1500.0,
        rope_scaling={**YARN, "beta_fast": 32.0, "beta_slow": 1.0, "truncate": False},
    ),
    "qwen35": qwen35("qwen3_5_text"),
    "qwen35-multimodal": multimodal(
        qwen35(
            "qwen3_5_text",
            num_hidden_layers=3,
            full_attention_interval=2,
            layer_types=layer_types("lfl"),
            linear_num_key_heads=3,
            linear_value_head_dim=14,
            linear_conv_kernel_dim=3,
            mtp_num_hidden_layers=1,
            tie_word_embeddings=True,
        )
    ),
    "qwen35moe": qwen35(
        "qwen3_5_moe_text",
        without=("intermediate_size",),
        **QWEN_EXPERTS,
        shared_expert_intermediate_size=36,
    ),
    "gemma3": variant(
        "gemma3_text",
        **GEMMA3,
        num_hidden_layers=7,
        sliding_window_pattern=6,
        rope_theta=8000.0,
        rope_local_base_freq=300.0,
        rope_scaling={"rope_type": "linear", "factor": 4.0},
    ),
    "gemma3-multimodal": multimodal(
        variant(
            "gemma3_text",
            **GEMMA3,
            num_hidden_layers=6,
            layer_types=layer_types("sssssf"),
            final_logit_softcapping=5.0,
            tie_word_embeddings=True,
            rope_parameters={
                "sliding_attention": {"rope_type": "default", "rope_theta": 500.0},
                "full_attention": {"rope_type": "linear", "factor": 2.0, "rope_theta": 6000.0},
            },
        )
    ),
    "gemma4": gemma4("ssfsf", hidden_size_per_layer_input=10, num_kv_shared_layers=2, use_double_wide_mlp=True),
    "gemma4-multimodal": multimodal(gemma4("sfsf", hidden_size_per_layer_input=14, num_kv_shared_layers=2)),
    "gemma4-moe": gemma4(
        "ssf",
        num_key_value_heads=3,
        num_global_key_value_heads=1,
        attention_k_eq_v=True,
        enable_moe_block=True,
        num_experts=5,
        top_k_experts=3,
        moe_intermediate_size=28,
    ),
}

# As OpenAI ships it.
MXFP4 = VARIANTS["gpt-oss"] | {
    "hidden_size": 96,
    "intermediate_size": 64,
    "quantization_config": {"quant_method": "mxfp4", "modules_to_not_convert": ["model.layers.*.self_attn"]},
}

# Settings that llama.cpp's converter drops or refuses.
FOLDER_ONLY: dict[str, Config] = {
    "yarn-untruncated": variant("llama", rope_scaling={**YARN, "truncate": False}),
    "yarn-mscale": variant("llama", rope_scaling={**YARN, "mscale": 1.5, "mscale_all_dim": 0.5}),
    "longrope-stated-gain": variant(
        "phi3",
        original_max_position_embeddings=128,
        rope_scaling={**VARIANTS["phi3-short"]["rope_scaling"], "attention_factor": 1.3},
    ),
    "dynamic": variant("llama", rope_scaling={"type": "dynamic", "factor": 2.0}),
    "granite-defaults": variant("granite", num_attention_heads=12, attention_bias=True, mlp_bias=True),
    "mamba-biases": mamba("mamba", use_bias=True, use_conv_bias=False, expand=3, time_step_rank="auto"),
    "falcon-mamba-epsilon": mamba("falcon_mamba", mixer_rms_eps=0.05),
    "mixtral-window": variant("mixtral", num_local_experts=3, num_experts_per_tok=1, sliding_window=21),
    "qwen3moe-unnormalized": variant("qwen3_moe", **QWEN_EXPERTS),
    "qwen3moe-dense-layers": variant(
        "qwen3_moe",
        **QWEN_EXPERTS,
        norm_topk_prob=True,
        num_hidden_layers=4,
        decoder_sparse_step=2,
        mlp_only_layers=[3],
    ),
    "gpt-oss-defaults": variant("gpt_oss", **EXPERTS, head_dim=16, max_position_embeddings=131072),
    "gpt-oss-limit": VARIANTS["gpt-oss"] | {"swiglu_limit": 3.0, "layer_types": layer_types("fs")},
    "qwen35-irregular": qwen35("qwen3_5_text", layer_types=layer_types("fllf"), linear_num_value_heads=2),
    "gemma3-scalar": variant("gemma3_text", head_dim=20, sliding_window=25, sliding_window_pattern=2),
}
