"""`quern tokenize` gives the ids of the tokenizers package, and those recorded for the public vocabularies."""

import base64
import gzip
import json
import subprocess
from pathlib import Path

import gguf
import pytest
from huggingface_hub import snapshot_download
from tokenizers import Tokenizer

import tokenizer_variants as variants
from tokenizer_variants import FAMILIES, TEXTS, VARIANTS, expected_ids

MIXED_SCRIPTS = "\n".join(TEXTS) + variants.shuffled_text(8000, seed=1)


@pytest.fixture
def tokenize(quern, tmp_path):
    def run(model, text, *flags):
        path = tmp_path / "text.txt"
        path.write_bytes(text.encode())
        result = subprocess.run([quern, "tokenize", model, "-f", path, *flags], capture_output=True, timeout=120)
        assert result.returncode == 0, result.stderr
        return json.loads(result.stdout)

    return run


@pytest.fixture(scope="module")
def wikitext(data_dir):
    return (data_dir / "text" / "wikitext-2-test.txt").read_bytes().decode()


@pytest.fixture(scope="module")
def trained(wikitext):
    text = wikitext[:60000] + "".join(TEXTS) * 5 + variants.shuffled_text(20000, seed=2)
    return {base: variants.train(base, text, 6000) for base in ["byte_level", "sentencepiece"]}


def assert_same(tokenizer, actual, expected, where):
    """Shows the first difference, since pytest's own comparison of long lists takes minutes."""
    if actual != expected:
        pairs = enumerate(zip(actual, expected, strict=False))
        first = next((index for index, (one, other) in pairs if one != other), min(len(actual), len(expected)))
        window = slice(max(first - 3, 0), first + 6)
        shown = [[tokenizer.id_to_token(token) for token in ids[window]] for ids in (actual, expected)]
        pytest.fail(f"{where}: at token {first}, {shown[0]} should be {shown[1]}")


def write_both(tokenizer, folder, gguf_name=None):
    paths = [folder / "tokenizer.json"]
    tokenizer.save(str(paths[0]))
    if gguf_name:
        paths.append(variants.write_gguf(folder / f"{gguf_name}.gguf", variants.gguf_metadata(tokenizer, gguf_name)))
    return paths


def check(tokenize, tokenizer, paths, text):
    expected = expected_ids(tokenizer, text)
    for path in paths:
        assert_same(tokenizer, tokenize(path, text), expected, path.name)


@pytest.mark.parametrize("name", FAMILIES)
def test_each_pattern_on_wikitext(tokenize, trained, wikitext, tmp_path, name):
    variant = FAMILIES[name]
    tokenizer = variant.build(*trained[variant.base])
    check(tokenize, tokenizer, write_both(tokenizer, tmp_path, variant.gguf_names.partition(" ")[0]), wikitext)


@pytest.mark.parametrize("name", VARIANTS)
def test_each_variant_on_mixed_scripts(tokenize, trained, tmp_path, name):
    variant = VARIANTS[name]
    tokenizer = variant.build(*trained[variant.base])
    paths = write_both(tokenizer, tmp_path, variant.gguf_names.partition(" ")[0])
    check(tokenize, tokenizer, paths, MIXED_SCRIPTS)

    as_text = expected_ids(tokenizer, MIXED_SCRIPTS, bos=False, parse_special=False)
    for path in paths:
        assert_same(tokenizer, tokenize(path, MIXED_SCRIPTS, "--no-bos", "--no-parse-special"), as_text, path.name)


def around_added_tokens(tokenizer):
    contents = [token.content for token in tokenizer.get_added_tokens_decoder().values()]
    return "".join(f"{content} in{content}side {content}\n" for content in contents)


def test_smollm2(tokenize, wikitext, tmp_path):
    folder = Path(snapshot_download("HuggingFaceTB/SmolLM2-135M-Instruct", allow_patterns="*.json"))
    tokenizer = Tokenizer.from_file(str(folder / "tokenizer.json"))
    paths = [folder, *write_both(tokenizer, tmp_path, "smollm")]
    check(tokenize, tokenizer, paths, around_added_tokens(tokenizer) + MIXED_SCRIPTS + wikitext)


def recorded_cases(data_dir, name):
    stem = data_dir / "vocab" / f"ggml-vocab-{name}.gguf"
    texts = Path(f"{stem}.inp").read_bytes().decode().split("\n__ggml_vocab_test__\n")[:-1]
    lines = Path(f"{stem}.out").read_text().splitlines()
    assert len(texts) > 40
    return [(text, [int(word) for word in line.split()]) for text, line in zip(texts, lines, strict=True)]


def from_tiktoken(path):
    """Each token's merge is the last step of encoding it with the tokens before it."""
    lines = gzip.decompress(path.read_bytes()).splitlines()
    ranks = {base64.b64decode(token): int(rank) for token, rank in map(bytes.split, lines)}
    printable = [*range(0x21, 0x7F), *range(0xA1, 0xAD), *range(0xAE, 0x100)]
    alphabet = {byte: 0x100 + index for index, byte in enumerate(sorted(set(range(256)) - set(printable)))}

    def spell(token):
        return token.decode("latin-1").translate(alphabet)

    merges = []
    for token, rank in ranks.items():
        parts = [token[index : index + 1] for index in range(len(token))]
        while len(parts) > 2:
            _, at = min((ranks.get(parts[at] + parts[at + 1], rank), at) for at in range(len(parts) - 1))
            parts[at : at + 2] = [parts[at] + parts[at + 1]]
        if len(parts) == 2:
            merges.append((spell(parts[0]), spell(parts[1])))
    return {spell(token): rank for token, rank in ranks.items()}, merges


def test_qwen(tokenize, data_dir, wikitext, tmp_path):
    tokenizer = FAMILIES["qwen2"].build(*from_tiktoken(data_dir / "vocab" / "qwen.tiktoken.gz"))
    paths = write_both(tokenizer, tmp_path, "qwen2")
    check(tokenize, tokenizer, paths, MIXED_SCRIPTS + wikitext)

    # A control token between the cases keeps them apart, and saves loading the vocabulary for each.
    cases = recorded_cases(data_dir, "qwen2")
    expected = [token for _, ids in cases for token in [*ids, tokenizer.token_to_id("<|user|>")]]
    for path in paths:
        assert_same(tokenizer, tokenize(path, "".join(text + "<|user|>" for text, _ in cases)), expected, path.name)


@pytest.mark.parametrize(("name", "family"), [("gpt-2", "gpt2"), ("mpt", "mpt")])
def test_public_vocabulary_on_long_text(tokenize, data_dir, wikitext, tmp_path, name, family):
    path = data_dir / "vocab" / f"ggml-vocab-{name}.gguf"
    fields = gguf.GGUFReader(path).fields
    tokens, types, merges = (fields[f"tokenizer.ggml.{key}"].contents() for key in ["tokens", "token_type", "merges"])
    makers = {gguf.TokenType.CONTROL: variants.special, gguf.TokenType.USER_DEFINED: variants.plain}
    added = [makers[kind](token) for token, kind in zip(tokens, types, strict=True) if kind in makers]

    variant = variants.Variant(FAMILIES[family].pre_tokenizer, FAMILIES[family].normalizer, added=added)
    tokenizer = variant.build(dict(zip(tokens, range(len(tokens)), strict=True)), [(*m.split(" "),) for m in merges])
    paths = [path, *write_both(tokenizer, tmp_path)]
    check(tokenize, tokenizer, paths, around_added_tokens(tokenizer) + MIXED_SCRIPTS + wikitext)


def test_sentencepiece_vocabulary_against_llama_cpp(tokenize, llama_cpp, data_dir, wikitext, tmp_path):
    path = data_dir / "vocab" / "ggml-vocab-phi-3.gguf"
    markers = ["<s>", "</s>", "<unk>", "<|endoftext|>", "<|user|>", "<|end|>", "<|assistant|>"]
    # llama.cpp strips only ASCII's white space after a marker, so other kinds stay away from them.
    text = "".join(f"in{marker}side {marker} \n" for marker in markers) + MIXED_SCRIPTS.replace("<", "(") + wikitext
    (tmp_path / "peer.txt").write_bytes(text.encode())

    command = [llama_cpp / "llama-tokenize", "-m", path, "-f", tmp_path / "peer.txt", "--ids", "--no-escape"]
    output = subprocess.run([*command, "--log-disable"], capture_output=True, check=True, timeout=120).stdout
    same = tokenize(path, text) == json.loads(output.splitlines()[-1])
    assert same
