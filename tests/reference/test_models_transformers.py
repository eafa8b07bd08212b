"""Every family against transformers, through `quern logits`, and a real model's answers through `quern run`."""

import json
import subprocess

import numpy as np
import pytest
import torch
import transformers
from safetensors.torch import save_file

import model_fixtures
from model_logits import MATCH, nmse, quern_logits
from model_variants import VARIANTS, variant
from tiny_models import TinyModel, seeded_tokens, tokenizer_files, write_gguf, write_json_files

TOKENS = seeded_tokens(300)  # past every window, a KV page and 256 positions
DEVICES = ["ref", "cpu"]
MISMATCH = 10 * MATCH
UNROUNDED = ["--isa", "avx512"]  # the best kernels that do not round the inputs of BF16 weights to BF16
ROUNDED_MATCH = 2e-4
NEAR_TIE = 0.05  # between two logits


def assert_matches(quern, path, expected, *flags):
    for device in DEVICES:
        assert nmse(quern_logits(quern, path, TOKENS, "-dev", device, *flags), expected) < MATCH, device


@pytest.mark.parametrize("name", VARIANTS)
def test_a_folder_and_a_gguf_give_transformers_logits(quern, tmp_path, name):
    tiny = TinyModel.create(VARIANTS[name])
    expected = tiny.logits(TOKENS)
    assert_matches(quern, tiny.write_folder(tmp_path / "folder"), expected)
    assert_matches(quern, tiny.write_gguf(tmp_path / "model.gguf"), expected)


@pytest.mark.parametrize("name", VARIANTS)
def test_shards_and_settings_as_transformers_saves_them(quern, tmp_path, name):
    tiny = TinyModel.create(VARIANTS[name])
    folder = tmp_path / "folder"
    tiny.model.save_pretrained(folder, max_shard_size="100KB")
    write_json_files(folder, tokenizer_files())
    assert len(list(folder.glob("*.safetensors"))) > 1
    assert nmse(quern_logits(quern, folder, TOKENS), tiny.logits(TOKENS)) < MATCH


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16], ids=str)
@pytest.mark.parametrize("name", ["llama-biases", "mistral", "qwen2", "qwen3-yarn", "phi3-long", "granite"])
def test_sixteen_bit_weights(quern, tmp_path, name, dtype):
    tiny = TinyModel.create(VARIANTS[name])
    for weight in tiny.weights().values():
        weight[...] = torch.from_numpy(weight).to(dtype).float().numpy()
    folder, expected = tiny.write_folder(tmp_path / "folder", dtype), tiny.logits(TOKENS)
    assert_matches(quern, folder, expected, *UNROUNDED)
    assert nmse(quern_logits(quern, folder, TOKENS), expected) < (ROUNDED_MATCH if dtype == torch.bfloat16 else MATCH)


YARN = {"rope_type": "yarn", "factor": 8.0, "original_max_position_embeddings": 128}
FOLDER_ONLY = {
    "yarn-untruncated": variant("llama", rope_scaling={**YARN, "truncate": False}),
    "yarn-mscale": variant("llama", rope_scaling={**YARN, "mscale": 1.5, "mscale_all_dim": 0.5}),
    "longrope-stated-gain": variant(
        "phi3",
        original_max_position_embeddings=128,
        rope_scaling={**VARIANTS["phi3-short"]["rope_scaling"], "attention_factor": 1.3},
    ),
    "dynamic": variant("llama", rope_scaling={"type": "dynamic", "factor": 2.0}),
    "granite-defaults": variant("granite", num_attention_heads=12, attention_bias=True, mlp_bias=True),
}


@pytest.mark.parametrize("name", FOLDER_ONLY)
def test_rarer_settings_of_config_json(quern, tmp_path, name):
    tiny = TinyModel.create(FOLDER_ONLY[name])
    assert_matches(quern, tiny.write_folder(tmp_path / "folder"), tiny.logits(TOKENS))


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
    assert_matches(quern, tmp_path / "folder", tiny.logits(TOKENS))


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
    assert_matches(quern, path, tiny.logits(TOKENS))


@pytest.mark.parametrize(
    ("name", "settings", "cleared_bias"),
    [
        ("llama", {"rope_theta": 2100.0}, None),
        ("mistral", {"sliding_window": 22}, None),
        ("phi3", {"sliding_window": 46}, None),
        ("qwen2", {}, "model.layers.1.self_attn.k_proj.bias"),
        ("llama-biases", {}, "model.layers.0.mlp.gate_proj.bias"),
    ],
)
def test_a_changed_base_window_or_bias_breaks_the_match(quern, tmp_path, name, settings, cleared_bias):
    expected = TinyModel.create(VARIANTS[name]).logits(TOKENS)
    changed = TinyModel.create(VARIANTS[name] | settings)
    if cleared_bias:
        changed.weights()[cleared_bias][...] = 0
    for path in [changed.write_folder(tmp_path / "folder"), changed.write_gguf(tmp_path / "model.gguf")]:
        assert nmse(quern_logits(quern, path, TOKENS), expected) > MISMATCH


@pytest.mark.parametrize("model_type", sorted({config["model_type"] for config in VARIANTS.values()}))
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
    assert nmse(np.array(stored["logits"]), np.array(fresh["logits"])) < 1e-9


REAL_MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
PROMPTS = [
    "Why is the sky blue?",
    "Write a Python function that reverses a string.",
    "What is the capital of Australia?",
    "Explain what a prime number is to a child.",
    "Translate into French: the weather is lovely today.",
    "Give me three tips for sleeping better.",
    "What is 17 times 23? Show your work.",
    "Write a short poem about the sea.",
    "¿Cuál es el río más largo del mundo?",
    "Summarize this:\n\nThe meeting moved to Tuesday, since two people were ill and the room was taken.",
]


@pytest.fixture(scope="module")
def real_answers():
    """transformers' greedy answers, computed as one batch. Each is followed by its starts that lose a near tie."""
    tokenizer = transformers.AutoTokenizer.from_pretrained(REAL_MODEL, padding_side="left")
    model = transformers.AutoModelForCausalLM.from_pretrained(REAL_MODEL, dtype=torch.float32)
    chats = [[{"role": "user", "content": prompt}] for prompt in PROMPTS]
    inputs = tokenizer.apply_chat_template(chats, add_generation_prompt=True, padding=True, return_tensors="pt")
    outputs = model.generate(
        **inputs, do_sample=False, max_new_tokens=32, output_logits=True, return_dict_in_generate=True
    )
    best = torch.stack(outputs.logits, dim=1).topk(2)

    answers = {}
    for row, tokens in enumerate(outputs.sequences[:, inputs["input_ids"].shape[1] :].tolist()):
        ties = torch.nonzero(best.values[row, :, 0] - best.values[row, :, 1] < NEAR_TIE).flatten().tolist()
        others = [[*tokens[:at], best.indices[row, at, 1].item()] for at in ties]
        answers[PROMPTS[row]] = tokenizer.batch_decode([tokens, *others], skip_special_tokens=True)
    return answers


def greedy_answer(quern, prompt, *flags):
    command = [quern, "run", REAL_MODEL, "-p", prompt, "--temp", "0", "-n", "32", *flags]
    result = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, text=True, timeout=300)
    assert result.returncode == 0, result.stderr
    return result.stdout


@pytest.mark.parametrize("prompt", PROMPTS, ids=range(len(PROMPTS)))
def test_a_real_model_gives_transformers_greedy_answer(quern, real_answers, prompt):
    answer, *other_starts = real_answers[prompt]
    assert answer
    assert greedy_answer(quern, prompt, *UNROUNDED) in (answer, answer + "\n")

    by_default = greedy_answer(quern, prompt)
    assert by_default in (answer, answer + "\n") or by_default.startswith(tuple(other_starts))
