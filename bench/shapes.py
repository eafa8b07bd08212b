"""The models that are timed with random weights: their sizes, and the settings and tensors of their GGUF files."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

Config = dict[str, Any]  # as in config.json
Settings = dict[str, Any]  # GGUF's keys, without the architecture's name before them
Sizes = tuple[int, ...]  # the length of a row comes last
Tensors = dict[str, Sizes]


def attention_settings(config: Config) -> Settings:
    size = head_size(config)
    return {
        "context_length": config["max_position_embeddings"],
        "feed_forward_length": config["intermediate_size"],
        "attention.head_count": config["num_attention_heads"],
        "attention.head_count_kv": config["num_key_value_heads"],
        "attention.key_length": size,
        "attention.value_length": size,
        "rope.freq_base": config["rope_theta"],
        "rope.dimension_count": int(size * config.get("partial_rotary_factor", 1)),
    } | ({"attention.sliding_window": config["sliding_window"]} if "sliding_window" in config else {})


def qwen35_settings(config: Config) -> Settings:
    return attention_settings(config) | {
        "rope.dimension_sections": [11, 11, 10, 0],
        "full_attention_interval": config["full_attention_interval"],
        "ssm.conv_kernel": config["linear_conv_kernel_dim"],
        "ssm.state_size": config["linear_key_head_dim"],
        "ssm.group_count": config["linear_num_key_heads"],
        "ssm.time_step_rank": config["linear_num_value_heads"],
        "ssm.inner_size": config["linear_num_value_heads"] * config["linear_value_head_dim"],
    }


def mamba_settings(config: Config) -> Settings:
    return {
        "context_length": 2**20,
        "feed_forward_length": 0,
        "attention.head_count": 0,
        "ssm.conv_kernel": config["conv_kernel"],
        "ssm.inner_size": config["intermediate_size"],
        "ssm.state_size": config["state_size"],
        "ssm.time_step_rank": config["time_step_rank"],
        "ssm.dt_b_c_rms": config["model_type"] == "falcon_mamba",
    }


def head_size(config: Config) -> int:
    return int(config.get("head_dim", config["hidden_size"] // config["num_attention_heads"]))


def weights(**sizes: Sizes) -> Tensors:
    return {f"{name}.weight": own for name, own in sizes.items()}


def attention(config: Config) -> Tensors:
    width, size = config["hidden_size"], head_size(config)
    queries, keys = config["num_attention_heads"] * size, config["num_key_value_heads"] * size
    return weights(attn_q=(queries, width), attn_k=(keys, width), attn_v=(keys, width), attn_output=(width, queries))


def head_norms(config: Config) -> Tensors:
    return weights(attn_q_norm=(head_size(config),), attn_k_norm=(head_size(config),))


def feed_forward(config: Config) -> Tensors:
    width, inner = config["hidden_size"], config["intermediate_size"]
    return weights(ffn_gate=(inner, width), ffn_up=(inner, width), ffn_down=(width, inner))


def qwen2_block(config: Config, index: int) -> Tensors:
    tensors = attention(config) | feed_forward(config) | weights(ffn_norm=(config["hidden_size"],))
    return tensors | {f"attn_{letter}.bias": tensors[f"attn_{letter}.weight"][:1] for letter in "qkv"}


def phi3_block(config: Config, index: int) -> Tensors:
    width, inner = config["hidden_size"], config["intermediate_size"]
    fused = (width + 2 * config["num_key_value_heads"] * head_size(config), width)
    tensors = weights(attn_qkv=fused, attn_output=(width, width), ffn_norm=(width,))
    return tensors | weights(ffn_up=(2 * inner, width), ffn_down=(width, inner))


def gemma3_block(config: Config, index: int) -> Tensors:
    norm = (config["hidden_size"],)
    norms = weights(post_attention_norm=norm, ffn_norm=norm, post_ffw_norm=norm)
    return attention(config) | head_norms(config) | feed_forward(config) | norms


def qwen35_block(config: Config, index: int) -> Tensors:
    width = config["hidden_size"]
    shared = feed_forward(config) | weights(post_attention_norm=(width,))
    if (index + 1) % config["full_attention_interval"] == 0:
        gated_queries = (2 * config["num_attention_heads"] * head_size(config), width)
        return shared | attention(config) | head_norms(config) | weights(attn_q=gated_queries)

    heads, size = config["linear_num_value_heads"], config["linear_value_head_dim"]
    mixed = 2 * config["linear_num_key_heads"] * config["linear_key_head_dim"] + heads * size
    return {
        **shared,
        **weights(attn_qkv=(mixed, width), attn_gate=(heads * size, width), ssm_out=(width, heads * size)),
        **weights(ssm_alpha=(heads, width), ssm_beta=(heads, width), ssm_norm=(size,)),
        "ssm_conv1d.weight": (mixed, config["linear_conv_kernel_dim"]),
        "ssm_dt.bias": (heads,),
        "ssm_a": (heads,),
    }


def mamba_block(config: Config, index: int) -> Tensors:
    width, inner = config["hidden_size"], config["intermediate_size"]
    states, rank = config["state_size"], config["time_step_rank"]
    return {
        **weights(ssm_in=(2 * inner, width), ssm_conv1d=(inner, config["conv_kernel"])),
        **weights(ssm_x=(rank + 2 * states, inner), ssm_dt=(inner, rank), ssm_out=(width, inner)),
        "ssm_conv1d.bias": (inner,),
        "ssm_dt.bias": (inner,),
        "ssm_a": (inner, states),
        "ssm_d": (inner,),
    }


ARCHITECTURES: dict[str, tuple[Callable[[Config], Settings], Callable[[Config, int], Tensors]]] = {
    "qwen2": (attention_settings, qwen2_block),
    "phi3": (attention_settings, phi3_block),
    "gemma3": (attention_settings, gemma3_block),
    "qwen35": (qwen35_settings, qwen35_block),
    "mamba": (mamba_settings, mamba_block),
}


@dataclass(frozen=True)
class Shape:
    architecture: str  # GGUF's name for it
    type: str  # of the file
    config: Config

    def settings(self) -> Settings:
        return {
            "block_count": self.config["num_hidden_layers"],
            "embedding_length": self.config["hidden_size"],
            "attention.layer_norm_rms_epsilon": 1e-5,
        } | ARCHITECTURES[self.architecture][0](self.config)

    def tensors(self) -> Tensors:
        width = self.config["hidden_size"]
        tensors = weights(token_embd=(self.config["vocab_size"], width), output_norm=(width,))
        if not self.config["tie_word_embeddings"]:
            tensors["output.weight"] = tensors["token_embd.weight"]
        for index in range(self.config["num_hidden_layers"]):
            block = weights(attn_norm=(width,)) | ARCHITECTURES[self.architecture][1](self.config, index)
            tensors |= {f"blk.{index}.{name}": sizes for name, sizes in block.items()}
        return tensors


def sized(model_type: str, blocks: int, width: int, inner: int, vocabulary: int, *, tied: bool) -> Config:
    sizes = {"num_hidden_layers": blocks, "hidden_size": width, "intermediate_size": inner, "vocab_size": vocabulary}
    return {"model_type": model_type, **sizes, "tie_word_embeddings": tied}


def attending(heads: int, kv_heads: int, context: int, rope_base: float, **rest: float) -> Config:
    counts = {"num_attention_heads": heads, "num_key_value_heads": kv_heads, "max_position_embeddings": context}
    return {**counts, "rope_theta": rope_base, **rest}


def scanning(rank: int) -> Config:
    return {"state_size": 16, "conv_kernel": 4, "time_step_rank": rank}


QWEN35_DELTA_NET = {
    "full_attention_interval": 4,
    "linear_conv_kernel_dim": 4,
    "linear_num_key_heads": 16,
    "linear_num_value_heads": 16,
    "linear_key_head_dim": 128,
    "linear_value_head_dim": 128,
}

SHAPES = {
    "Qwen2.5-1.5B-shaped": Shape(
        "qwen2", "Q4_0", sized("qwen2", 28, 1536, 8960, 151936, tied=True) | attending(12, 2, 32768, 1e6)
    ),
    "Phi-3-mini-shaped": Shape(
        "phi3",
        "Q4_0",
        sized("phi3", 32, 3072, 8192, 32064, tied=False) | attending(32, 32, 4096, 1e4, sliding_window=4096),
    ),
    "mamba-1.4b-shaped": Shape("mamba", "Q4_K_M", sized("mamba", 48, 2048, 4096, 50280, tied=True) | scanning(128)),
    "Qwen3.5-0.8B-shaped": Shape(
        "qwen35",
        "Q4_K_M",
        sized("qwen3_5_text", 24, 1024, 3584, 248320, tied=True)
        | attending(8, 2, 262144, 1e7, head_dim=256, partial_rotary_factor=0.25)
        | QWEN35_DELTA_NET,
    ),
    "Gemma-3-1B-shaped": Shape(
        "gemma3",
        "Q4_K_M",
        sized("gemma3_text", 26, 1152, 6912, 262144, tied=True)
        | attending(4, 1, 32768, 1e6, head_dim=256, sliding_window=512),
    ),
    "Falcon-Mamba-7B-shaped": Shape(
        "mamba", "BF16", sized("falcon_mamba", 64, 4096, 8192, 65024, tied=False) | scanning(256)
    ),
}
