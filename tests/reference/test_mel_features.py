"""Log-mel features against transformers' WhisperFeatureExtractor."""

import subprocess
import wave

import numpy as np
import pytest
from transformers import WhisperFeatureExtractor

WINDOW = 480_000
# Both sides round an FFT in floats, which shows in bins 80 dB under the loudest. Features span 2.
TOLERANCE = 2e-4


def our_features(build_dir, samples, bins):
    command = [build_dir / "tests" / "analyse_audio", "mel", str(bins)]
    data = samples.astype(np.float32).tobytes()
    output = subprocess.run(command, input=data, stdout=subprocess.PIPE, check=True).stdout
    return np.frombuffer(output, np.float32).reshape(3000, bins).T


def assert_same_features(actual, extractor, samples):
    expected = extractor(samples.astype(np.float32), sampling_rate=16000, return_tensors="np").input_features[0]
    assert np.abs(actual - expected).max() < TOLERANCE
    assert np.abs(actual - expected).mean() < 1e-6


def read_wav(path):
    with wave.open(str(path)) as file:
        return np.frombuffer(file.readframes(WINDOW), np.int16) / 32768


@pytest.mark.parametrize("bins", [80, 128])
@pytest.mark.parametrize("name", ["jfk/jfk.wav", "long/60s_i_dont_want_anyones_life_on_my_hands.wav"])
@pytest.mark.parametrize("gain", [1, 1e-3, 32768])
def test_speech(build_dir, data_dir, bins, name, gain):
    samples = read_wav(data_dir / "speech" / name) * gain
    assert_same_features(our_features(build_dir, samples, bins), WhisperFeatureExtractor(bins), samples)


@pytest.mark.parametrize("count", [0, 1, 199, 200, 201, 1080, 1081, 1200, WINDOW - 200, WINDOW - 1, WINDOW])
def test_the_edges_of_the_audio_and_of_the_window(build_dir, count):
    samples = np.random.default_rng(count).uniform(-1, 1, count)
    assert_same_features(our_features(build_dir, samples, 80), WhisperFeatureExtractor(80), samples)


@pytest.mark.parametrize("bins", [80, 128])
def test_the_filters_are_those_of_openai_which_a_whisper_cpp_file_holds(build_dir, data_dir, bins):
    extractor = WhisperFeatureExtractor(bins)
    extractor.mel_filters = np.load(data_dir / "whisper-assets" / "mel_filters.npz")[f"mel_{bins}"].T
    samples = read_wav(data_dir / "speech" / "jfk" / "jfk.wav")
    assert_same_features(our_features(build_dir, samples, bins), extractor, samples)
