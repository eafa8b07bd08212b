"""llama.cpp reads the files of `quern quantize` as its own. They have its types, and no more error."""

import json
import subprocess

import gguf
import numpy as np
import pytest

import tokenizer_variants
from model_logits import MATCH, nmse, quern_logits
from model_variants import VARIANTS, variant
from test_models_llama_cpp import IGNORED_BY_LLAMA_CPP, TOKENS, llama_cpp_log_probabilities, run
from tiny_models import TinyModel


def tensors_of(path):
    return {tensor.name: tensor for tensor in gguf.GGUFReader(path).tensors}


def centred(log_probabilities):
    return log_probabilities - log_probabilities.mean(axis=1, keepdims=True)


@pytest.mark.parametrize("name", VARIANTS)
def test_quern_predicts_the_same_from_a_folder_and_from_its_file(quern, tmp_path, name):
    folder = TinyModel.create(VARIANTS[name]).write_folder(tmp_path / "folder")
    run(quern, "quantize", folder, tmp_path / "ours.gguf", "Q8_0")
    expected = quern_logits(quern, folder, TOKENS, "-dev", "ref", "--quant", "Q8_0")
    assert nmse(quern_logits(quern, tmp_path / "ours.gguf", TOKENS, "-dev", "ref"), expected) < MATCH


@pytest.mark.parametrize("name", VARIANTS)
def test_llama_cpp_predicts_the_same_from_our_file_as_from_the_converters(quern, llama_cpp, tmp_path, name):
    tiny = TinyModel.create(VARIANTS[name] | IGNORED_BY_LLAMA_CPP.get(name, {}))
    theirs = tiny.write_gguf(tmp_path / "theirs.gguf")
    sources = {"folder": tiny.write_folder(tmp_path / "folder"), "gguf": tiny.write_gguf(tmp_path / "source.gguf")}

    # Where no row fits a block, Quern keeps F32 and llama-quantize would take F16.
    tolerance = MATCH
    if tiny.config["hidden_size"] % 32 == 0:
        tolerance = 5e-4  # rounding inputs to 8 bits magnifies the last bit of a setting
        flags = ["--tensor-type", "ffn_down=f32"] if tiny.config["intermediate_size"] % 32 else []
        run(llama_cpp / "llama-quantize", *flags, sources["gguf"], theirs, "Q8_0", "1")
    elif tiny.head_size * tiny.config["num_attention_heads"] % 32 == 0:
        run(quern, "quantize", sources["gguf"], theirs, "Q8_0")
    tokens, expected = llama_cpp_log_probabilities(llama_cpp, theirs)

    for kind, source in sources.items():
        run(quern, "quantize", source, tmp_path / f"{kind}.gguf", "Q8_0")
        actual_tokens, actual = llama_cpp_log_probabilities(llama_cpp, tmp_path / f"{kind}.gguf")
        assert actual_tokens == tokens
        assert nmse(centred(actual), centred(expected)) < tolerance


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
