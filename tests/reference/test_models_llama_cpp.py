"""The tests' GGUF files mean to llama.cpp what they mean to Quern, and Quern runs what llama-quantize makes of them."""

import json
import re
import string
import subprocess

import gguf
import numpy as np
import pytest

from model_logits import MATCH, nmse, quern_logits
from model_variants import VARIANTS, variant
from tiny_models import TinyModel, seeded_tokens, seeded_uniform

CONTEXT = 256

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
}


def run(*command):
    result = subprocess.run(command, capture_output=True, text=True, errors="replace", timeout=120)
    assert result.returncode == 0, result.stderr[-2000:]
    return result


def log_softmax(logits):
    shifted = logits - logits.max(axis=1, keepdims=True)
    return shifted - np.log(np.exp(shifted).sum(axis=1, keepdims=True))


def seeded_text(length):
    alphabet = string.ascii_letters + string.digits
    return "".join(alphabet[int((value + 1) * 31)] for value in seeded_uniform("text", length))


def llama_cpp_log_probabilities(llama_cpp, model):
    """The tokens of one chunk, and what llama-perplexity predicts after each of its second half but the last."""
    text, saved = model.with_suffix(".txt"), model.with_suffix(".logits")
    text.write_text(seeded_text(3 * CONTEXT))
    sizes = ["-c", str(CONTEXT), "-b", str(CONTEXT), "--chunks", "1", "-t", "1", "-fa", "off"]
    run(llama_cpp / "llama-perplexity", "-m", model, "-f", text, *sizes, "--save-all-logits", saved)

    # A mark, three counts and the tokens; then for each position a scale, an offset and 16 bits for each token.
    data = saved.read_bytes()
    assert data[:8] == b"_logits_"
    context, vocabulary, _ = np.frombuffer(data, np.int32, 3, 8)
    tokens = np.frombuffer(data, np.int32, context, 20)
    layout = [("scale", "f4", (1,)), ("offset", "f4", (1,)), ("steps", "u2", (vocabulary + vocabulary % 2,))]
    rows = np.frombuffer(data, layout, offset=20 + tokens.nbytes)
    return tokens.tolist(), rows["offset"] + rows["scale"] * rows["steps"][:, :vocabulary]


@pytest.mark.parametrize("name", VARIANTS)
def test_llama_cpp_predicts_the_same_from_the_same_file(quern, llama_cpp, tmp_path, name):
    path = TinyModel.create(VARIANTS[name] | IGNORED_BY_LLAMA_CPP.get(name, {})).write_gguf(tmp_path / "model.gguf")
    tokens, expected = llama_cpp_log_probabilities(llama_cpp, path)
    actual = log_softmax(quern_logits(quern, path, tokens))[CONTEXT // 2 : -1]

    # Less the mean, these are logits again. llama.cpp saves none that is more than 16 below the best.
    actual = np.maximum(actual, actual.max(axis=1, keepdims=True) - 16)
    means = expected.mean(axis=1, keepdims=True)
    assert nmse(actual - means, expected - means) < MATCH


def test_perplexity_is_llama_perplexitys(quern, llama_cpp, tmp_path):
    path = TinyModel.create(VARIANTS["llama"]).write_gguf(tmp_path / "model.gguf")
    text = tmp_path / "text.txt"
    text.write_text(seeded_text(60 * CONTEXT))
    arguments = ["-m", path, "-f", text, "-c", str(CONTEXT), "-b", str(CONTEXT), "-t", "1", "-fa", "off"]

    # It can exit before its last lines are written, so these are its running figures from early in a long text.
    figures = dict(re.findall(r"\[(\d+)\]([\d.]+),", run(llama_cpp / "llama-perplexity", *arguments).stdout))
    for chunks in ("1", "5"):
        ours = json.loads(run(quern, "perplexity", *arguments, "--chunks", chunks, "--json").stdout)
        assert ours["perplexity"] == pytest.approx(float(figures[chunks]), rel=5e-4)


# Rows of 256, as the K types need.
WIDE = {"hidden_size": 256, "intermediate_size": 512, "num_attention_heads": 8}
TOKENS = seeded_tokens(70)
PURE_TYPES = ["F16", "BF16", "Q8_0", "Q4_0", "Q4_1", "Q5_0", "Q5_1", "Q4_K", "Q5_K", "Q6_K"]
PURE_TYPES += ["Q2_K", "IQ4_NL", "IQ4_XS", "IQ3_S", "TQ1_0", "TQ2_0"]

# The cpu device rounds the inputs of a quantized matrix to 8 bits. So does llama.cpp, which is up to 1.4e-3 away.
MATCH_WITH_INT8_INPUTS = 3e-3


def quantize(llama_cpp, tiny, folder, recipe, *flags):
    """Returns the file and the types of its matrices, and gives `tiny` the file's weights."""
    path = folder / f"{recipe}.gguf"
    run(llama_cpp / "llama-quantize", *flags, tiny.write_gguf(folder / "F32.gguf"), path, recipe, "1")
    tensors = {tensor.name: tensor for tensor in gguf.GGUFReader(path).tensors}
    for name, weight in tiny.weights().items():
        tensor = tensors[tiny.gguf_name(name)]
        values = gguf.dequantize(tensor.data, tensor.tensor_type)
        weight[tiny.gguf_rows(name, len(weight))] = values.reshape(weight.shape)
    return path, {tensor.tensor_type.name for tensor in tensors.values() if len(tensor.shape) == 2}


def assert_matches_dequantized(quern, path, tiny):
    expected = tiny.logits(TOKENS)
    assert nmse(quern_logits(quern, path, TOKENS, "-dev", "ref"), expected) < MATCH
    assert nmse(quern_logits(quern, path, TOKENS, "-dev", "cpu"), expected) < MATCH_WITH_INT8_INPUTS


@pytest.mark.parametrize("type_name", PURE_TYPES)
def test_each_tensor_type_gives_transformers_logits_for_the_dequantized_weights(quern, llama_cpp, tmp_path, type_name):
    tiny = TinyModel.create(variant("llama", **WIDE))
    path, types = quantize(llama_cpp, tiny, tmp_path, type_name, "--pure")
    assert types == {type_name}
    assert_matches_dequantized(quern, path, tiny)


@pytest.mark.parametrize("name", ["llama3", "qwen2", "qwen3", "phi3", "granite"])
def test_a_recipe_that_mixes_types(quern, llama_cpp, tmp_path, name):
    tiny = TinyModel.create(VARIANTS[name] | WIDE)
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
