"""Every family against transformers, through `quern logits`."""

import json
import subprocess

import numpy as np
import pytest
import torch
import transformers
from safetensors.torch import load_file, save_file

import model_fixtures
from model_logits import MATCH, MATCH_WITH_INT8_INPUTS, UNROUNDED, nmse, quern_logits, rounded_nmse
from model_variants import FOLDER_ONLY, MXFP4, VARIANTS, changed, text_of
from tiny_models import (
    TinyModel,
    tokenizer_files,
    write_gguf,
    write_json_files,
)

LENGTH = 300  # past every window, a KV page and 256 positions
DEVICES = ["ref", "cpu"]
MISMATCH = 10 * MATCH
ROUNDED_MATCH = 2e-4

# The delta rule's state gathers the rounding: transformers, with its linear layers' inputs as BF16, is 9.5e-4 away.
ROUNDED_MATCHES = {"qwen35moe": 1e-3}


def assert_matches(quern, tiny, *paths, flags=()):
    tokens = tiny.tokens(LENGTH)
    expected = tiny.logits(tokens)
    for path in paths:
        for device in DEVICES:
            assert nmse(quern_logits(quern, path, tokens, "-dev", device, *flags), expected) < MATCH, (
                path.name,
                device,
            )


@pytest.mark.parametrize("name", VARIANTS)
def test_a_folder_a_gguf_and_shards_saved_by_transformers_give_its_logits(quern, tmp_path, name):
    tiny = TinyModel.create(VARIANTS[name])
    saved = tmp_path / "saved"
    tiny.model.save_pretrained(saved, max_shard_size="100KB")
    write_json_files(saved, tokenizer_files())
    assert len(list(saved.glob("*.safetensors"))) > 1
    assert_matches(quern, tiny, tiny.write_folder(tmp_path / "folder"), tiny.write_gguf(tmp_path / "model.gguf"), saved)


@pytest.mark.parametrize("name", ["mixtral", "qwen3moe", "granitemoe"])
def test_experts_fused_as_transformers_holds_them_in_memory(quern, tmp_path, name):
    tiny = TinyModel.create(VARIANTS[name])
    folder = tmp_path / "folder"
    tiny.model.save_pretrained(folder, save_original_format=False)
    write_json_files(folder, tokenizer_files())
    assert any(key.endswith(".experts.gate_up_proj") for key in load_file(folder / "model.safetensors"))
    assert_matches(quern, tiny, folder)


def test_activations_may_pass_the_range_of_f16(quern, tmp_path):
    tiny = TinyModel.create(VARIANTS["qwen35"])
    for name, weight in tiny.weights().items():
        if name.endswith(("gate_proj.weight", "up_proj.weight")):
            weight *= 1024
        weight[...] = weight.astype(np.float16)

    largest = []
    last = tiny.model.model.layers[-1].mlp.down_proj
    last.register_forward_hook(lambda _, inputs, output: largest.append(min(inputs[0].abs().max(), output.abs().max())))
    assert_matches(quern, tiny, tiny.write_folder(tmp_path / "folder", torch.float16))
    assert max(largest) > 10 * 65504


def test_experts_in_mxfp4(quern, tmp_path):
    tiny = TinyModel.create(MXFP4)
    tokens = tiny.tokens(LENGTH)
    expected = tiny.logits(tokens)
    for path in [tiny.write_folder(tmp_path / "folder"), tiny.write_gguf(tmp_path / "model.gguf")]:
        assert nmse(quern_logits(quern, path, tokens, "-dev", "ref"), expected) < MATCH
        assert rounded_nmse(quern_logits(quern, path, tokens), expected, tiny.has_experts) < MATCH_WITH_INT8_INPUTS


SIXTEEN_BIT = ["llama-biases", "mistral", "qwen2", "qwen3-yarn", "phi3-long", "granite"]
SIXTEEN_BIT += ["falcon-mamba", "mixtral", "granitemoe", "gpt-oss", "qwen35moe", "gemma3", "gemma4", "gemma4-moe"]


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16], ids=str)
@pytest.mark.parametrize("name", SIXTEEN_BIT)
def test_sixteen_bit_weights(quern, tmp_path, name, dtype):
    tiny = TinyModel.create(VARIANTS[name])
    for weight in tiny.weights().values():
        weight[...] = torch.from_numpy(weight).to(dtype).float().numpy()
    folder = tiny.write_folder(tmp_path / "folder", dtype)
    assert_matches(quern, tiny, folder, flags=UNROUNDED)

    tokens = tiny.tokens(LENGTH)
    distance = rounded_nmse(quern_logits(quern, folder, tokens), tiny.logits(tokens), tiny.has_experts)
    assert distance < (ROUNDED_MATCHES.get(name, ROUNDED_MATCH) if dtype == torch.bfloat16 else MATCH)


@pytest.mark.parametrize("name", FOLDER_ONLY)
def test_rarer_settings_of_config_json(quern, tmp_path, name):
    tiny = TinyModel.create(FOLDER_ONLY[name])
    assert_matches(quern, tiny, tiny.write_folder(tmp_path / "folder"))


def test_a_vocabulary_padded_past_the_tokenizers(quern, tmp_path):
    tiny = TinyModel.create(VARIANTS["mamba"] | {"vocab_size": 264})
    assert_matches(quern, tiny, tiny.write_folder(tmp_path / "folder"))


def test_the_text_model_of_a_multimodal_checkpoint(quern, tmp_path):
    tiny = TinyModel.create(VARIANTS["mistral"])
    vision = transformers.CLIPVisionConfig(
        hidden_size=8, intermediate_size=8, num_hidden_layers=1, num_attention_heads=1, image_size=8, patch_size=4
    )
    config = transformers.LlavaConfig(vision_config=vision, text_config=tiny.model.config, image_token_index=258)
    whole = transformers.LlavaForConditionalGeneration(config)
    whole.model.language_model.load_state_dict(tiny.model.model.state_dict())
    whole.lm_head.load_state_dict(tiny.model.lm_head.state_dict())
    whole.save_pretrained(tmp_path / "folder")
    write_json_files(tmp_path / "folder", tokenizer_files())
    assert_matches(quern, tiny, tmp_path / "folder")


def test_layers_of_different_sizes(quern, tmp_path):
    """Repeating the KV heads of one layer and padding the feed-forward of the other leaves the logits alone."""
    tiny = TinyModel.create(VARIANTS["llama"])
    tensors = tiny.gguf_tensors()
    for name in ["blk.1.attn_k.weight", "blk.1.attn_v.weight"]:
        tensors[name] = np.repeat(tensors[name].reshape(2, tiny.head_size, -1), 3, axis=0).reshape(-1, 72)
    for stem, rows, columns in [("gate", 9, 0), ("up", 9, 0), ("down", 0, 9)]:
        name = f"blk.0.ffn_{stem}.weight"
        tensors[name] = np.pad(tensors[name], [(0, rows), (0, columns)])
    sizes = {"llama.attention.head_count_kv": [2, 6], "llama.feed_forward_length": [109, 100]}
    path = write_gguf(tmp_path / "model.gguf", tiny.gguf_metadata() | sizes, tensors)
    assert_matches(quern, tiny, path)


@pytest.mark.parametrize(
    ("name", "settings", "cleared"),
    [
        ("llama", {"rope_theta": 2100.0}, None),
        ("mistral", {"sliding_window": 22}, None),
        ("phi3", {"sliding_window": 46}, None),
        ("qwen2", {}, "model.layers.1.self_attn.k_proj.bias"),
        ("llama-biases", {}, "model.layers.0.mlp.gate_proj.bias"),
        ("mamba", {}, "backbone.layers.1.mixer.conv1d.bias"),
        ("mamba", {}, "backbone.layers.1.mixer.A_log"),
        ("falcon-mamba", {"model_type": "mamba"}, None),
        ("mixtral", {"num_experts_per_tok": 3}, None),
        ("gpt-oss", {"sliding_window": 20}, None),
        ("gpt-oss", {}, "model.layers.1.self_attn.sinks"),
        ("gpt-oss", {}, "model.layers.1.mlp.router.bias"),
        ("gpt-oss", {}, "model.layers.1.mlp.experts.gate_up_proj_bias"),
        ("gpt-oss", {}, "model.layers.1.mlp.experts.down_proj_bias"),
        ("qwen35", {}, "model.layers.2.linear_attn.dt_bias"),
        ("qwen35", {}, "model.layers.3.self_attn.k_norm.weight"),
        ("qwen35moe", {}, "model.layers.3.mlp.shared_expert_gate.weight"),
        ("gemma3", {"rope_local_base_freq": 320.0}, None),
        ("gemma3", {"rope_scaling": None}, None),
        ("gemma3-multimodal", {"final_logit_softcapping": 6.0}, None),
        ("gemma4", {"sliding_window": 24}, None),
        ("gemma4", {}, "model.per_layer_projection_norm.weight"),
        ("gemma4-moe", {}, "model.layers.2.router.scale"),
    ],
)
def test_a_changed_setting_or_a_cleared_vector_breaks_the_match(quern, tmp_path, name, settings, cleared):
    original, other = TinyModel.create(VARIANTS[name]), TinyModel.create(changed(VARIANTS[name], settings))
    tokens = original.tokens(LENGTH)
    if cleared:
        other.weights()[cleared][...] = 0
    for path in [other.write_folder(tmp_path / "folder"), other.write_gguf(tmp_path / "model.gguf")]:
        assert nmse(quern_logits(quern, path, tokens), original.logits(tokens)) > MISMATCH


@pytest.mark.parametrize("model_type", sorted({text_of(config)["model_type"] for config in VARIANTS.values()}))
def test_absent_sizes_are_those_of_the_config_class(quern, tmp_path, model_type):
    save_file({"unread": torch.zeros(1)}, tmp_path / "model.safetensors")
    reports = []
    for config in [{"model_type": model_type}, transformers.CONFIG_MAPPING[model_type]().to_dict()]:
        config |= {"bos_token_id": None, "eos_token_id": None, "pad_token_id": None}
        write_json_files(tmp_path, {"config.json": config, **tokenizer_files()})
        reports.append(subprocess.run([quern, "inspect", tmp_path], capture_output=True, text=True, timeout=60).stdout)
    assert str(config["hidden_size"]) in reports[0].replace(",", "")
    assert reports[0] == reports[1]


@pytest.mark.parametrize("name", VARIANTS)
def test_the_quick_suites_recipe_is_current(name):
    stored = json.loads((model_fixtures.FOLDER / f"{name}.json").read_text())
    fresh = json.loads(json.dumps(model_fixtures.recipe(TinyModel.create(VARIANTS[name]))))
    assert stored["config"] == fresh["config"]
    assert stored.get("tokens") == fresh.get("tokens")
    assert nmse(np.array(stored["logits"]), np.array(fresh["logits"])) < 1e-9
