"""The tests' GGUF files mean to llama.cpp what they mean to Quern, and Quern runs what llama-quantize makes of them."""

import json
import re
import string
import subprocess

import numpy as np
import pytest

from model_logits import MATCH, MATCH_WITH_INT8_INPUTS, nmse, quern_logits, rounded_nmse
from model_variants import MXFP4, VARIANTS, changed, variant
from tiny_models import TinyModel, seeded_tokens

CONTEXT = 256
SHORT = 70
LETTERS = list((string.ascii_letters + string.digits).replace("h", "").encode())  # none merges with another

# llama.cpp has no window for these families, reads no YaRN ramp or gain from their files, and refuses Qwen3's biases.
IGNORED_BY_LLAMA_CPP = {
    "mistral": {"sliding_window": None},
    "phi3": {"sliding_window": None},
    "qwen2-window": {"use_sliding_window": False},
    "qwen3-yarn": {
        "use_sliding_window": False,
        "layer_types": None,
        "attention_bias": False,
        "rope_parameters": VARIANTS["qwen2-yarn"]["rope_scaling"],
    },
    # It rounds the ends of YaRN's ramp, which this base makes whole.
    "gpt-oss": {"rope_theta": 415.1},
    # Its delta rule takes only square states.
    "qwen35-multimodal": {"linear_value_head_dim": 10},
}


def as_llama_cpp_runs_it(name):
    return changed(VARIANTS[name], IGNORED_BY_LLAMA_CPP.get(name, {}))


def run(*command):
    result = subprocess.run(command, capture_output=True, text=True, errors="replace", timeout=120)
    assert result.returncode == 0, result.stderr[-2000:]
    return result


def centred(log_probabilities):
    """Less the mean, they are logits again."""
    return log_probabilities - log_probabilities.mean(axis=1, keepdims=True)


def llama_cpp_predictions(llama_cpp, model, tokens):
    """What llama-perplexity predicts after each of the second half of some LETTERS but the last."""
    text, saved = model.with_suffix(".txt"), model.with_suffix(".logits")
    text.write_bytes(3 * bytes(tokens))
    sizes = ["-c", str(len(tokens)), "-b", str(len(tokens)), "--chunks", "1", "-t", "1", "-fa", "off"]
    run(llama_cpp / "llama-perplexity", "-m", model, "-f", text, *sizes, "--save-all-logits", saved)

    # A mark, three counts and the tokens; then for each position a scale, an offset and 16 bits for each token.
    data = saved.read_bytes()
    assert data[:8] == b"_logits_"
    context, vocabulary, _ = np.frombuffer(data, np.int32, 3, 8)
    assert np.frombuffer(data, np.int32, context, 20).tolist() == tokens
    layout = [("scale", "f4", (1,)), ("offset", "f4", (1,)), ("steps", "u2", (vocabulary + vocabulary % 2,))]
    rows = np.frombuffer(data, layout, offset=20 + 4 * context)
    return centred(rows["offset"] + rows["scale"] * rows["steps"][:, :vocabulary])


def as_llama_cpp_saves(logits):
    """It saves none that is more than 16 below the best."""
    half = logits[len(logits) // 2 : -1]
    return centred(np.maximum(half, half.max(axis=1, keepdims=True) - 16))


def assert_llama_cpp_agrees(quern, llama_cpp, tiny, path):
    tokens = tiny.tokens(CONTEXT, LETTERS)
    actual = as_llama_cpp_saves(quern_logits(quern, path, tokens))
    assert nmse(actual, llama_cpp_predictions(llama_cpp, path, tokens)) < MATCH


def assert_llama_cpp_agrees_when_quantized(quern, llama_cpp, tiny, path):
    tokens = seeded_tokens(SHORT, LETTERS)
    exact = as_llama_cpp_saves(quern_logits(quern, path, tokens, "-dev", "ref"))
    assert rounded_nmse(llama_cpp_predictions(llama_cpp, path, tokens), exact, tiny.has_experts) < int8_tolerance(tiny)


def int8_tolerance(tiny):
    """Recurrent state gathers the rounding. llama.cpp, in batches too small for its BLAS, is as far away as Quern:
    2.3e-3, 5.5e-3 and 1.6e-2."""
    return {"mamba": 6e-3, "qwen35": 1.2e-2, "qwen35moe": 3e-2}.get(tiny.architecture, MATCH_WITH_INT8_INPUTS)


@pytest.mark.parametrize("name", VARIANTS)
def test_llama_cpp_predicts_the_same_from_the_same_file(quern, llama_cpp, tmp_path, name):
    tiny = TinyModel.create(as_llama_cpp_runs_it(name))
    assert_llama_cpp_agrees(quern, llama_cpp, tiny, tiny.write_gguf(tmp_path / "model.gguf"))


def test_llama_cpp_reads_mxfp4_experts_alike(quern, llama_cpp, tmp_path):
    tiny = TinyModel.create(MXFP4 | IGNORED_BY_LLAMA_CPP["gpt-oss"])
    path = tiny.write_gguf(tmp_path / "model.gguf")
    assert_llama_cpp_agrees_when_quantized(quern, llama_cpp, tiny, path)


def test_a_gemma_3_of_62_layers_scales_attention_as_the_27b_does(quern, llama_cpp, tmp_path):
    """GGUF has no key for query_pre_attn_scalar, so both programs go by the depth."""
    tiny = TinyModel.create(VARIANTS["gemma3"] | {"num_hidden_layers": 62, "query_pre_attn_scalar": 72 // 6})
    for name, weight in tiny.weights().items():
        if ".post_" in name and not re.search(r"\.layers\.[0-5]\.", name):
            weight[...] = -1  # these layers add nothing, and so no rounding either
    path, tokens = tiny.write_gguf(tmp_path / "model.gguf"), seeded_tokens(SHORT)
    assert nmse(quern_logits(quern, path, tokens), tiny.logits(tokens)) < MATCH
    assert_llama_cpp_agrees(quern, llama_cpp, tiny, path)


def test_perplexity_is_llama_perplexitys(quern, llama_cpp, tmp_path):
    path = TinyModel.create(VARIANTS["llama"]).write_gguf(tmp_path / "model.gguf")
    text = tmp_path / "text.txt"
    text.write_bytes(bytes(seeded_tokens(60 * CONTEXT, LETTERS)))
    arguments = ["-m", path, "-f", text, "-c", str(CONTEXT), "-b", str(CONTEXT), "-t", "1", "-fa", "off"]

    # It can exit before its last lines are written, so these are its running figures from early in a long text.
    figures = dict(re.findall(r"\[(\d+)\]([\d.]+),", run(llama_cpp / "llama-perplexity", *arguments).stdout))
    for chunks in ("1", "5"):
        ours = json.loads(run(quern, "perplexity", *arguments, "--chunks", chunks, "--json").stdout)
        assert ours["perplexity"] == pytest.approx(float(figures[chunks]), rel=5e-4)


# Rows of 256, as the K types need.
WIDE = {"hidden_size": 256, "intermediate_size": 512, "num_attention_heads": 8}
TOKENS = seeded_tokens(SHORT)
PURE_TYPES = ["F16", "BF16", "Q8_0", "Q4_0", "Q4_1", "Q5_0", "Q5_1", "Q4_K", "Q5_K", "Q6_K"]
PURE_TYPES += ["Q2_K", "IQ4_NL", "IQ4_XS", "IQ3_S", "TQ1_0", "TQ2_0"]
MOE_WIDE = {"moe_intermediate_size": 256, "intermediate_size": 256}
DELTA_WIDE = {"linear_key_head_dim": 64, "linear_value_head_dim": 64, "linear_num_value_heads": 4}
WIDE_FAMILIES = {
    **{name: WIDE for name in ["llama3", "qwen2", "qwen3", "phi3", "granite"]},
    "mamba": {"hidden_size": 256, "time_step_rank": 32},
    "falcon-mamba": {"hidden_size": 256, "intermediate_size": 512, "time_step_rank": 32},
    "mixtral": WIDE | {"intermediate_size": 256},
    "qwen3moe": WIDE | MOE_WIDE | {"head_dim": 32},
    "granitemoe": WIDE | {"intermediate_size": 256},
    "gpt-oss": WIDE | {"intermediate_size": 256, "num_attention_heads": 16},
    "qwen35": WIDE | DELTA_WIDE,
    "qwen35moe": WIDE | DELTA_WIDE | {"moe_intermediate_size": 256, "shared_expert_intermediate_size": 256},
    "gemma3": WIDE | {"head_dim": 32, "query_pre_attn_scalar": 32},
    "gemma4": WIDE | {"head_dim": 32, "global_head_dim": 64, "hidden_size_per_layer_input": 256},
    "gemma4-moe": WIDE | MOE_WIDE | {"head_dim": 32, "global_head_dim": 64, "num_key_value_heads": 2},
}


def quantize(llama_cpp, tiny, folder, recipe, *flags):
    """Returns the file and the types of its matrices, and gives `tiny` the file's weights."""
    path = folder / f"{recipe}.gguf"
    run(llama_cpp / "llama-quantize", *flags, tiny.write_gguf(folder / "F32.gguf"), path, recipe, "1")
    return path, tiny.read_gguf(path)


def assert_matches_dequantized(quern, path, tiny):
    tokens = tiny.tokens(SHORT)
    expected = tiny.logits(tokens)
    assert nmse(quern_logits(quern, path, tokens, "-dev", "ref"), expected) < MATCH
    assert rounded_nmse(quern_logits(quern, path, tokens), expected, tiny.has_experts) < int8_tolerance(tiny)


@pytest.mark.parametrize("type_name", PURE_TYPES)
def test_each_tensor_type_gives_transformers_logits_for_the_dequantized_weights(quern, llama_cpp, tmp_path, type_name):
    tiny = TinyModel.create(variant("llama", **WIDE))
    path, types = quantize(llama_cpp, tiny, tmp_path, type_name, "--pure")
    assert types == {type_name}
    assert_matches_dequantized(quern, path, tiny)


@pytest.mark.parametrize("name", WIDE_FAMILIES)
def test_a_recipe_that_mixes_types(quern, llama_cpp, tmp_path, name):
    tiny = TinyModel.create(VARIANTS[name] | WIDE_FAMILIES[name])
    path, types = quantize(llama_cpp, tiny, tmp_path, "Q4_K_M")
    assert {"Q4_K", "Q6_K"} <= types
    assert_matches_dequantized(quern, path, tiny)


@pytest.mark.parametrize("type_name", ["Q8_0", "Q4_0"])
@pytest.mark.parametrize("name", ["llama", "qwen2", "phi3"])
def test_quantizing_while_loading_equals_llama_quantize(quern, llama_cpp, tmp_path, name, type_name):
    # Rows that are no multiple of 256 keep Q6_K, whose search differs, out of the output matrix.
    tiny = TinyModel.create(VARIANTS[name] | WIDE | {"hidden_size": 192})
    folder = tiny.write_folder(tmp_path / "folder")
    quantize(llama_cpp, tiny, tmp_path, type_name)
    actual = quern_logits(quern, folder, TOKENS, "-dev", "ref", "--quant", type_name)
    assert nmse(actual, tiny.logits(TOKENS)) < MATCH


def test_quantizing_never_widens_a_smaller_type(quern, llama_cpp, tmp_path):
    path, _ = quantize(llama_cpp, TinyModel.create(variant("llama", **WIDE)), tmp_path, "Q4_K", "--pure")
    unchanged = quern_logits(quern, path, TOKENS)
    for type_name in ["Q8_0", "Q4_0"]:
        assert np.array_equal(quern_logits(quern, path, TOKENS, "--quant", type_name), unchanged)
