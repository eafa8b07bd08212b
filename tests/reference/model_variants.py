"""The config.json of each tiny model: a row for each family, and for each setting that changes the arithmetic."""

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


def variant(model_type: str, without: tuple[str, ...] = (), **settings: Any) -> Config:
    config = {"model_type": model_type, "architectures": [f"{model_type.title()}ForCausalLM"], **AWKWARD, **settings}
    return {key: value for key, value in config.items() if key not in without}


def longrope(type_key: str, pairs: int) -> Config:
    return {
        type_key: "longrope",
        "short_factor": [1 + pair / 8 for pair in range(pairs)],
        "long_factor": [1.5 + 2 * pair for pair in range(pairs)],
    }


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
}
