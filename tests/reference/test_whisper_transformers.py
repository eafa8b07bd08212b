"""Whisper's logits and alignment maps against transformers', from the same features."""

import json
import subprocess
import wave
from pathlib import Path

import numpy as np
import pytest
import torch
import transformers
from huggingface_hub import snapshot_download

import model_fixtures
import tiny_whisper
import whisper_fixture
from model_logits import MATCH, nmse
from tiny_models import seeded_tokens

TOKENS = seeded_tokens(70)  # past a KV page
VARIANTS = {
    "plain": {},
    "128 bins and one decoder layer": {"num_mel_bins": 128, "decoder_layers": 1, "vocab_size": 262},
    "awkward sizes": {"d_model": 84, "encoder_ffn_dim": 50, "max_source_positions": 33},
    "untied": {"tie_word_embeddings": False},
    "scale_embedding": {"scale_embedding": True},
}


@pytest.fixture
def compute(build_dir, tmp_path):
    def run(folder, features, tokens, *arguments):
        prefix = tmp_path / "run"
        features.astype(np.float32).tofile(f"{prefix}.features")
        np.array(tokens, np.int32).tofile(f"{prefix}.tokens")
        command = [build_dir / "tests" / "speech_logits", folder, prefix, *arguments]
        result = subprocess.run(command, capture_output=True, text=True, timeout=300)
        assert result.returncode == 0, result.stderr
        return [np.fromfile(f"{prefix}.{name}", np.float32).reshape(len(tokens), -1) for name in ("logits", "maps")]

    return run


def assert_matches(actual, expected, limit=MATCH):
    assert nmse(actual[0], expected[0]) < limit
    assert nmse(actual[1], expected[1]) < limit


@pytest.mark.parametrize("name", VARIANTS)
def test_a_tiny_whisper_gives_transformers_logits_and_maps(compute, tmp_path, name):
    model = tiny_whisper.create(tiny_whisper.CONFIG | VARIANTS[name])
    model.save_pretrained(tmp_path / "folder", max_shard_size="300KB")
    features = tiny_whisper.wavy_features(model)
    expected = tiny_whisper.logits_and_maps(model, features, TOKENS, tiny_whisper.later_heads(model))
    for device in ("ref", "cpu"):
        assert_matches(compute(tmp_path / "folder", features, TOKENS, device), expected)


def test_half_precision_without_a_head_and_with_chosen_alignment(compute, tmp_path):
    model = tiny_whisper.create(tiny_whisper.CONFIG).to(torch.float16)
    model.model.save_pretrained(tmp_path / "folder")
    heads = [[1, 3], [0, 2], [1, 0]]
    (tmp_path / "folder" / "generation_config.json").write_text(json.dumps({"alignment_heads": heads}))
    features = tiny_whisper.wavy_features(model)
    expected = tiny_whisper.logits_and_maps(model.float(), features, TOKENS, heads)
    assert_matches(compute(tmp_path / "folder", features, TOKENS, "cpu"), expected)


def test_the_quick_suites_recipe_is_current():
    stored, fresh = json.loads((model_fixtures.FOLDER / "whisper.json").read_text()), whisper_fixture.recipe()
    assert stored["config"] == fresh["config"]
    assert nmse(np.array(stored["logits"]), np.array(fresh["logits"])) < 1e-9


@pytest.fixture(scope="module")
def folder():
    return Path(snapshot_download("openai/whisper-tiny", allow_patterns=["*.json", "*.txt", "*.safetensors"]))


def test_whisper_tinys_tokenizer_adds_no_opening(quern, folder):
    text = " Ask not, ¿qué? 你好<|endoftext|>"
    result = subprocess.run([quern, "tokenize", folder, "-p", text], stdout=subprocess.PIPE, check=True)
    expected = transformers.AutoTokenizer.from_pretrained(folder).encode(text, add_special_tokens=False)
    assert json.loads(result.stdout) == expected


def test_whisper_tiny_hears_what_it_does_in_transformers(compute, data_dir, folder):
    model = transformers.WhisperForConditionalGeneration.from_pretrained(folder, attn_implementation="eager")
    processor = transformers.WhisperProcessor.from_pretrained(folder)
    with wave.open(str(data_dir / "speech" / "jfk" / "jfk.wav")) as file:
        samples = np.frombuffer(file.readframes(file.getnframes()), np.int16) / 32768
    inputs = processor(samples, sampling_rate=16000, return_tensors="pt").input_features

    tokens = model.generate(inputs, language="en", return_dict_in_generate=True).sequences[0].tolist()
    assert "ask not what your country can do for you" in processor.decode(tokens)
    features = inputs[0].numpy().T.copy()
    expected = tiny_whisper.logits_and_maps(model, features, tokens[:-1], model.generation_config.alignment_heads)
    assert_matches(compute(folder, features, tokens[:-1], "cpu"), expected)

    quantized = compute(folder, features, tokens[:-1], "cpu", "Q8_0")
    assert_matches(quantized, expected, 5e-3)
    assert np.mean(quantized[0].argmax(axis=1) == expected[0].argmax(axis=1)) > 0.9
