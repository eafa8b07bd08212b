"""`quern quantize` writes the model that `--quant` loads, whole or not at all."""

import json
import resource
import signal
import struct
import time

import pytest

from driving import GREEDY, PATIENCE, change_json

RECIPES = ["Q8_0", "Q6_K", "Q5_K_M", "Q4_K_M", "Q4_0"]


def logits(cli, *arguments):
    return cli.ok("logits", *arguments, "--tokens", "1,50,200,3", "-o", "-").out


@pytest.fixture
def out(tmp_path):
    """A path in a folder of its own."""
    (tmp_path / "out").mkdir()
    return tmp_path / "out" / "model.gguf"


@pytest.mark.parametrize("recipe", RECIPES)
def test_the_file_is_what_a_load_makes_from_either_format(cli, tiny_gguf, tiny_folder, out, recipe):
    expected = logits(cli, tiny_gguf, "--quant", recipe)
    assert expected != logits(cli, tiny_gguf)
    for source in tiny_gguf, tiny_folder:
        assert "Wrote" in cli.ok("quantize", source, out, recipe.lower()).err
        assert logits(cli, out) == expected
        assert list(out.parent.iterdir()) == [out]


def test_a_tied_table_may_have_the_name_of_the_output_matrix(cli, tiny_gguf, own_folder, out):
    weights = own_folder / "model.safetensors"
    name = b'"model.embed_tokens.weight"'
    assert name in weights.read_bytes()
    weights.write_bytes(weights.read_bytes().replace(name, b'"lm_head.weight"'.ljust(len(name))))
    cli.ok("quantize", own_folder, out, "Q8_0")
    assert logits(cli, out) == logits(cli, tiny_gguf, "--quant", "Q8_0")


def test_threads_do_not_change_the_bytes(cli, tiny_folder, out):
    cli.ok("quantize", tiny_folder, out, "Q4_K_M", "-t", 1)
    cli.ok("quantize", tiny_folder, "other.gguf", "Q4_K_M", "-t", 3)
    assert out.read_bytes() == (cli.folder / "other.gguf").read_bytes()


def test_suppressed_tokens_are_never_sampled_and_come_along(cli, own_folder, out):
    change_json(own_folder / "generation_config.json", suppress_tokens=sorted(set(range(300)) - set(b"xy")))
    cli.ok("quantize", own_folder, out, "Q8_0")
    for model in (own_folder, out):
        reply = cli.ok("run", model, "-p", "Hello", "-n", 12, "--temp", 2).text.strip()
        assert len(reply) == 12 and set(reply) <= set("xy")


def test_the_template_the_sampling_and_the_end_tokens_come_along(cli, own_folder, out):
    (own_folder / "chat_template.jinja").write_text("<|im_start|>the {{ messages[0].content }}")
    change_json(own_folder / "generation_config.json", temperature=3.0, top_k=7, eos_token_id=[260, 65])
    cli.ok("quantize", own_folder, out, "Q8_0")

    variables = b'{"messages": [{"role": "user", "content": "end"}]}'
    assert cli.ok("template", out, input=variables).text == "<|im_start|>the end"
    assert (
        cli.ok("tokenize", out, "-p", "<|im_start|>the").text
        == cli.ok("tokenize", own_folder, "-p", "<|im_start|>the").text
    )
    shown = [line.split() for line in cli.ok("inspect", out, "--metadata").text.splitlines()]
    values = {words[0]: words[-1] for words in shown if words}
    assert float(values["general.sampling.temp"]) == 3
    assert (values["general.sampling.top_k"], values["tokenizer.ggml.eot_token_id"]) == ("7", "65")


def test_an_added_token_with_no_embedding_is_left_out(cli, own_folder, out):
    change_json(own_folder / "tokenizer_config.json", added_tokens_decoder={"261": {"content": "<image_soft_token>"}})
    assert "1 added tokens are left out" in cli.ok("quantize", own_folder, out, "Q8_0").err
    assert json.loads(cli.ok("tokenize", out, "-p", "<image_soft_token>").text) == [*b"<image_soft_token>"]


def test_a_load_that_quantizes_says_how_to_keep_the_result(cli, tiny_folder, out):
    run = ("run", "-p", "Hi", "-n", 1, *GREEDY)
    advice = cli.ok(*run, tiny_folder, "--quant", "Q4_0").err
    assert f"quern quantize {tiny_folder} OUT.gguf Q4_0" in advice and "--model-cache DIR" in advice
    assert "quern quantize" not in cli.ok(*run, tiny_folder, "--quant", "Q4_0", "--model-cache", "kept").err
    advice = cli.ok(*run, tiny_folder, "--quant", "q8_n").err
    assert "quern quantize" not in advice and "--model-cache DIR" in advice
    cli.ok("quantize", tiny_folder, out, "Q4_0")
    assert "quern quantize" not in cli.ok(*run, out, "--quant", "Q4_0").err


@pytest.mark.parametrize(
    ("name", "changes", "words"),
    [
        ("tokenizer.json", {"normalizer": {"type": "NFKD"}}, "normalizer"),
        ("tokenizer.json", {"pre_tokenizer": {"type": "ByteLevel", "add_prefix_space": True}}, "pre_tokenizer"),
        ("tokenizer_config.json", {"added_tokens_decoder": {"300": {"content": "<eos>"}}}, "301 tokens"),
        ("generation_config.json", {"eos_token_id": [65, 66, 67]}, "end tokens"),
        ("config.json", {"rope_scaling": {"type": "yarn", "factor": 2, "truncate": False}}, "truncate"),
    ],
)
def test_what_gguf_cannot_say_is_refused_by_name(cli, own_folder, out, name, changes, words):
    change_json(own_folder / name, **changes)
    assert words in cli.fails(1, "quantize", own_folder, out, "Q8_0")
    assert not list(out.parent.iterdir())


def test_wrong_arguments_lose_nothing(cli, own_folder, out):
    weights = own_folder / "model.safetensors"
    before = weights.read_bytes()
    assert "Q4_K_M" in cli.fails(2, "quantize", own_folder, out, "Q3_K_M")
    assert "OUT.gguf TYPE" in cli.fails(2, "quantize", own_folder, "Q8_0")
    assert "being read" in cli.fails(2, "quantize", own_folder, weights, "Q8_0")
    assert "regular file" in cli.fails(1, "quantize", own_folder, out.parent, "Q8_0")
    assert "No such file" in cli.fails(1, "quantize", own_folder, out / "deeper.gguf", "Q8_0")
    assert weights.read_bytes() == before

    cli.ok("quantize", own_folder, out, "Q4_0")
    assert "no larger than Q8_0" in cli.fails(1, "quantize", out, "wider.gguf", "Q8_0")


@pytest.mark.parametrize("room", [100, 40000])
def test_a_full_disk_leaves_the_earlier_file(cli, tiny_folder, out, room):
    def limit():
        resource.setrlimit(resource.RLIMIT_FSIZE, (room, room))

    out.write_text("earlier")
    assert f"{out}: cannot write" in cli.fails(1, "quantize", tiny_folder, out, "Q8_0", preexec_fn=limit)
    assert list(out.parent.iterdir()) == [out] and out.read_text() == "earlier"


def widen_feed_forward(folder, size):
    """Makes a model that takes seconds to quantize, mostly of zeros that take no room on the disk."""
    path = folder / "model.safetensors"
    data = path.read_bytes()
    header = json.loads(data[8 : 8 + struct.unpack_from("<Q", data)[0]])
    header.pop("__metadata__", None)
    end = 0
    for name, tensor in header.items():
        if ".mlp." in name:
            tensor["shape"] = [64, size] if "down" in name else [size, 64]
        start, end = end, end + 4 * tensor["shape"][0] * (tensor["shape"][1:] or [1])[0]
        tensor["data_offsets"] = [start, end]
    text = json.dumps(header).encode()
    with path.open("wb") as file:
        file.write(struct.pack("<Q", len(text)) + text)
        file.truncate(8 + len(text) + end)
        for tensor in header.values():  # or it would be taken for a download that was stopped
            file.seek(8 + len(text) + tensor["data_offsets"][1] - 4)
            file.write(struct.pack("<f", 1))
    change_json(folder / "config.json", intermediate_size=size)


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_leaves_no_file(cli, own_folder, out, number):
    widen_feed_forward(own_folder, 1 << 20)
    arguments = ("quantize", own_folder, out, "Q4_K_M", "-t", 2)
    with cli.start(*arguments, preexec_fn=lambda: signal.signal(number, signal.SIG_DFL)) as process:
        deadline = time.monotonic() + PATIENCE
        while not list(out.parent.iterdir()) and process.poll() is None and time.monotonic() < deadline:
            time.sleep(0.005)
        process.send_signal(number)
        assert process.wait(PATIENCE) == -number
    assert not list(out.parent.iterdir())


def test_q8_n_is_for_loading_only(cli, tiny_gguf, out):
    assert "GGUF has no type Q8_N" in cli.fails(1, "quantize", tiny_gguf, out, "q8_n")
    assert not list(out.parent.iterdir())
