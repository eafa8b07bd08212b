"""llama.cpp reads the files of `quern quantize` as its own. They have its types, and no more error."""

import json
import subprocess

import gguf
import numpy as np
import pytest

import tokenizer_variants
from model_logits import MATCH, MATCH_WITH_INT8_INPUTS, nmse, quern_logits, rounded_nmse
from model_variants import FOLDER_ONLY, MXFP4, VARIANTS, variant
from test_models_llama_cpp import (
    CONTEXT,
    LETTERS,
    TOKENS,
    WIDE_FAMILIES,
    as_llama_cpp_runs_it,
    as_llama_cpp_saves,
    assert_llama_cpp_agrees_when_quantized,
    llama_cpp_predictions,
    run,
)
from tiny_models import TinyModel


def tensors_of(path):
    return {tensor.name: tensor for tensor in gguf.GGUFReader(path).tensors}


def test_experts_in_mxfp4_stay_so(quern, tmp_path):
    tiny = TinyModel.create(MXFP4)
    run(quern, "quantize", tiny.write_folder(tmp_path / "folder"), tmp_path / "ours.gguf", "Q8_0")
    ours = tensors_of(tmp_path / "ours.gguf")
    experts = {name: blocks for name, blocks in tiny.gguf_tensors().items() if blocks.dtype == np.uint8}
    assert len(experts) == 6
    for name, blocks in experts.items():
        assert ours[name].tensor_type.name == "MXFP4"
        assert np.array_equal(ours[name].data, blocks)


# With the setting that the refusal names.
NO_PLACE_IN_GGUF = {
    "yarn-untruncated": "truncate",
    "falcon-mamba-epsilon": "mixer_rms_eps",
    "qwen3moe-unnormalized": "norm_topk_prob",
    "gpt-oss-limit": "swiglu_limit",
    "gemma3-scalar": "query_pre_attn_scalar",
}


@pytest.mark.parametrize("name", NO_PLACE_IN_GGUF)
def test_a_setting_that_gguf_cannot_hold_is_refused(quern, tmp_path, name):
    folder = TinyModel.create(FOLDER_ONLY[name]).write_folder(tmp_path / "folder")
    command = [quern, "quantize", folder, tmp_path / "ours.gguf", "Q8_0"]
    result = subprocess.run(command, capture_output=True, text=True, timeout=60)
    assert result.returncode != 0
    assert NO_PLACE_IN_GGUF[name] in result.stderr
    assert not (tmp_path / "ours.gguf").exists()


@pytest.mark.parametrize("name", [name for name in VARIANTS | FOLDER_ONLY if name not in NO_PLACE_IN_GGUF])
def test_quern_predicts_the_same_from_a_folder_and_from_its_file(quern, tmp_path, name):
    folder = TinyModel.create((VARIANTS | FOLDER_ONLY)[name]).write_folder(tmp_path / "folder")
    run(quern, "quantize", folder, tmp_path / "ours.gguf", "Q8_0")
    expected = quern_logits(quern, folder, TOKENS, "-dev", "ref", "--quant", "Q8_0")
    assert nmse(quern_logits(quern, tmp_path / "ours.gguf", TOKENS, "-dev", "ref"), expected) < MATCH


@pytest.mark.parametrize("name", VARIANTS)
def test_llama_cpp_predicts_from_our_file_what_transformers_does(quern, llama_cpp, tmp_path, name):
    tiny = TinyModel.create(as_llama_cpp_runs_it(name))
    for source in [tiny.write_folder(tmp_path / "folder"), tiny.write_gguf(tmp_path / "source.gguf")]:
        path = tmp_path / "ours.gguf"
        path.unlink(missing_ok=True)
        run(quern, "quantize", source, path, "Q8_0")

        # Where no row fits a block, Quern keeps F32.
        is_quantized = tiny.read_gguf(path)
        tokens = tiny.tokens(CONTEXT, LETTERS)
        actual, expected = llama_cpp_predictions(llama_cpp, path, tokens), as_llama_cpp_saves(tiny.logits(tokens))
        if is_quantized:
            assert rounded_nmse(actual, expected, tiny.has_experts) < MATCH_WITH_INT8_INPUTS, source.name
        else:
            assert nmse(actual, expected) < MATCH, source.name


@pytest.mark.parametrize("name", WIDE_FAMILIES)
def test_q4_k_m_of_each_family_has_llama_quantizes_types_and_runs_in_both(quern, llama_cpp, tmp_path, name):
    tiny = TinyModel.create(as_llama_cpp_runs_it(name) | WIDE_FAMILIES[name])
    sources = [tiny.write_folder(tmp_path / "folder"), tiny.write_gguf(tmp_path / "F32.gguf")]
    run(llama_cpp / "llama-quantize", sources[1], tmp_path / "theirs.gguf", "Q4_K_M", "1")
    types = {key: tensor.tensor_type.name for key, tensor in tensors_of(tmp_path / "theirs.gguf").items()}
    exact = tiny.gguf_tensors()
    if name == "gemma4-moe":
        # Quern writes gate and up apart. And it ranks V's matrices by their layer, not by their count.
        types["blk.1.attn_v.weight"] = "Q4_K"
        for key in [key for key in exact if "gate_up" in key]:
            halves = [key.replace("gate_up", half) for half in ("gate", "up")]
            types |= dict.fromkeys(halves, types[key])
            exact |= zip(halves, np.split(exact[key], 2, axis=1), strict=True)
            del types[key], exact[key]

    for source in sources:
        path = tmp_path / f"{source.stem}-Q4_K_M.gguf"
        run(quern, "quantize", source, path, "Q4_K_M")
        ours = tensors_of(path)
        assert {key: tensor.tensor_type.name for key, tensor in ours.items()} == types
        for key, tensor in ours.items():
            assert nmse(gguf.dequantize(tensor.data, tensor.tensor_type).ravel(), exact[key].ravel()) < 0.01, key
    assert_llama_cpp_agrees_when_quantized(quern, llama_cpp, tiny, path)


# The K types fit all rows of the first, only ffn_down of the second, and none of the third, which is as deep as a 70B.
SHAPES = {
    "phi3": variant("phi3", hidden_size=256, intermediate_size=256, num_attention_heads=8, num_hidden_layers=4),
    "llama": variant("llama", hidden_size=96, intermediate_size=256, num_hidden_layers=17, tie_word_embeddings=True),
    "qwen2": variant("qwen2", hidden_size=32, intermediate_size=32, num_attention_heads=4, num_hidden_layers=80),
}
RECIPES = ["Q8_0", "Q6_K", "Q5_K_M", "Q4_K_M", "Q4_0"]


@pytest.mark.parametrize("name", SHAPES)
def test_each_recipe_has_llama_quantizes_types_and_no_more_error(quern, llama_cpp, tmp_path, name):
    tiny = TinyModel.create(SHAPES[name])
    random = np.random.default_rng(0)
    for weight in tiny.weights().values():
        weight[...] = 0.05 * random.standard_t(8, weight.shape)  # with tails like a trained model's
    source = tiny.write_gguf(tmp_path / "F32.gguf")
    exact = tensors_of(source)

    for recipe in ["Q4_K_M"] if name == "qwen2" else RECIPES:
        paths = [tmp_path / f"{who}-{recipe}.gguf" for who in ("ours", "theirs")]
        run(quern, "quantize", source, paths[0], recipe)
        run(llama_cpp / "llama-quantize", source, paths[1], recipe, "1")
        ours, theirs = map(tensors_of, paths)
        assert ours.keys() == theirs.keys()
        for key, tensor in exact.items():
            assert ours[key].tensor_type == theirs[key].tensor_type, (recipe, key)
            errors = [
                nmse(gguf.dequantize(np.array(of[key].data), of[key].tensor_type), tensor.data) for of in (ours, theirs)
            ]
            assert errors[0] <= errors[1], (recipe, key)


@pytest.fixture(scope="module")
def text(data_dir):
    wikitext = (data_dir / "text" / "wikitext-2-test.txt").read_bytes().decode()
    return wikitext[:20000].replace("<unk>", "unknown").strip()


@pytest.fixture(scope="module")
def trained(text):
    mixed = text + "".join(tokenizer_variants.TEXTS) * 5
    return {base: tokenizer_variants.train(base, mixed, 1500) for base in ["byte_level", "sentencepiece"]}


def output_of(*command):
    return json.loads(subprocess.run(command, capture_output=True, check=True, timeout=120).stdout)


@pytest.mark.parametrize("name", tokenizer_variants.FAMILIES)
def test_each_family_of_tokenizers_gives_the_same_ids_from_our_file(quern, llama_cpp, tmp_path, trained, text, name):
    family = tokenizer_variants.FAMILIES[name]
    tokenizer = family.build(*trained[family.base])
    folder = TinyModel.create(variant("llama", vocab_size=2000)).write_folder(tmp_path / "folder")
    tokenizer.save(str(folder / "tokenizer.json"))
    (folder / "tokenizer_config.json").unlink()
    path, prompt = tmp_path / "ours.gguf", tmp_path / "prompt.txt"
    prompt.write_bytes(text.encode())
    run(quern, "quantize", folder, path, "Q8_0")

    expected = tokenizer_variants.expected_ids(tokenizer, text)
    same_in_quern = output_of(quern, "tokenize", path, "-f", prompt) == expected
    same_in_llama_cpp = (
        output_of(llama_cpp / "llama-tokenize", "-m", path, "-f", prompt, "--ids", "--no-escape") == expected
    )
    assert same_in_quern
    assert same_in_llama_cpp or name in ("deepseek_llm", "falcon")  # its own patterns for these split digits otherwise
    if family.base == "byte_level":
        assert gguf.GGUFReader(path).fields["tokenizer.ggml.pre"].contents() in family.gguf_names.split()
