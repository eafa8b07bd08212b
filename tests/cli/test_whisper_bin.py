"""whisper.cpp's .bin files, against the folder of the same model."""

import json
import math
import struct
import subprocess
from array import array

import pytest

import speech_models
from speech_models import F16, F32, Q8_0

TOKENS = [260, 261, 266, 271, 97, 258, 300]


@pytest.fixture(scope="module")
def parts():
    return speech_models.bin_parts()


@pytest.fixture
def logits(build_dir, tmp_path):
    prefix = tmp_path / "run"
    features = array("f", (math.sin(index * index % 1009) for index in range(3000 * 80)))
    prefix.with_suffix(".features").write_bytes(features)
    prefix.with_suffix(".tokens").write_bytes(array("i", TOKENS))

    def run(model):
        subprocess.run([build_dir / "tests" / "speech_logits", model, prefix, "cpu"], check=True)
        return array("f", prefix.with_suffix(".logits").read_bytes())

    return run


def write(folder, parts):
    path = folder / "ggml-model.bin"
    path.write_bytes(b"".join(parts))
    return path


# The weights are the same in each type. Under Q8_0 the inputs of products are rounded too.
@pytest.mark.parametrize(("kind", "limit"), [(F32, 0), (F16, 1e-6), (Q8_0, 3e-3)])
def test_the_logits_are_the_folders(logits, whisper_folder, tmp_path, kind, limit):
    expected, actual = logits(whisper_folder), logits(write(tmp_path, speech_models.bin_parts(kind)))
    errors = sum((one - other) ** 2 for one, other in zip(actual, expected, strict=True))
    assert errors / sum(value**2 for value in expected) <= limit


@pytest.mark.parametrize("stores_end_token", [False, True])
def test_the_tokens_are_the_folders(cli, whisper_folder, tmp_path, stores_end_token):
    model = write(tmp_path, speech_models.bin_parts(stores_end_token=stores_end_token))
    text = "then the hé " + "".join(speech_models.SPECIAL_TOKENS)
    expected = json.loads(cli.ok("tokenize", whisper_folder, "-p", text).text)
    assert expected[:3] == [257, ord("n"), 258] and expected[-1] == speech_models.VOCABULARY - 1
    assert json.loads(cli.ok("tokenize", model, "-p", text).text) == expected


def test_inspect_shows_the_settings(cli, parts, tmp_path):
    shown = " ".join(cli.ok("inspect", write(tmp_path, parts), "--metadata").text.split())
    assert "format whisper.cpp family whisper" in shown and "decoder_ffn_dim 128" in shown


def test_a_cut_file_says_so(cli, parts, tmp_path):
    for index, words in (0, "settings"), (1, "mel filters"), (2, "token"), (3, "conv1.weight"), (-1, "fc2.bias"):
        message = cli.fails(1, "inspect", write(tmp_path, [*parts[:index], parts[index][:-1]]))
        assert words in message and "incomplete" in message
    assert "a tensor's header" in cli.fails(1, "inspect", write(tmp_path, [*parts[:5], parts[5][:9]]))
    assert "ends after 88 of its 89 tensors" in cli.fails(1, "inspect", write(tmp_path, parts[:-1]))


@pytest.mark.parametrize(
    ("part", "place", "number", "words"),
    [
        (0, 3, 4096, "no Whisper model"),
        (0, 5, -1, "no Whisper model"),
        (1, 0, 128, "mel filters"),
        (2, 0, 1 << 30, "count of tokens"),
        (2, 1, -1, "a token would pass the limit"),
        (3, 0, 5, "no tensor starts"),
        (3, 1, -1, "no tensor starts"),
        (3, 2, 4, "unknown type 4"),
        (3, 2, Q8_0, "version 0 of GGML's layouts"),
        (3, 3, -1, "but the file has"),
        (3, 6, 0, "not printable"),
    ],
)
def test_a_damaged_file_says_where(cli, parts, tmp_path, part, place, number, words):
    changed = bytearray(parts[part])
    struct.pack_into("<i", changed, 4 * place, number)
    message = cli.fails(1, "inspect", write(tmp_path, [*parts[:part], changed, *parts[part + 1 :]]))
    assert "ggml-model.bin: " in message and words in message


def test_a_vocabulary_that_is_not_whispers_is_refused(cli, parts, tmp_path):
    settings = parts[0][:4] + struct.pack("<i", 3000) + parts[0][8:]
    assert "Hugging Face folder" in cli.fails(1, "tokenize", write(tmp_path, [settings, *parts[1:]]), "-p", "a")


def test_a_vocabulary_that_lost_its_bytes_is_refused(cli, parts, tmp_path):
    tokens = parts[2].replace(b"\1\0\0\0\xa1", b"\3\0\0\0\xef\xbf\xbd")
    assert "garbled" in cli.fails(1, "tokenize", write(tmp_path, [*parts[:2], tokens, *parts[3:]]), "-p", "a")
