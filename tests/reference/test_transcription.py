"""whisper-tiny's transcripts through the C API, against transformers'."""

import subprocess
import zlib
from types import SimpleNamespace

import numpy as np
import pytest
import torch
import transformers
from huggingface_hub import snapshot_download

RATE = 16000
JFK = "jfk/jfk.wav"
SPANISH = "multilingual/test_es.wav"


@pytest.fixture(scope="module")
def folder():
    return snapshot_download("openai/whisper-tiny", allow_patterns=["*.json", "*.txt", "*.safetensors"])


@pytest.fixture(scope="module")
def read(data_dir):
    def samples(name):
        command = ["ffmpeg", "-v", "error", "-i", data_dir / "speech" / name, "-ac", "1", "-ar", str(RATE)]
        return np.frombuffer(subprocess.check_output([*command, "-f", "f32le", "-"], stdin=subprocess.DEVNULL), "f4")

    return samples


@pytest.fixture(scope="module")
def model(folder):
    return transformers.WhisperForConditionalGeneration.from_pretrained(folder)


@pytest.fixture(scope="module")
def processor(folder):
    return transformers.WhisperProcessor.from_pretrained(folder)


@pytest.fixture(scope="module")
def theirs(model, processor):
    def generate(samples, prompt="", **options):
        length = {"truncation": False, "padding": "longest"} if len(samples) > 30 * RATE else {}
        inputs = processor(samples, sampling_rate=RATE, return_tensors="pt", return_attention_mask=True, **length)
        if prompt:
            options["prompt_ids"] = torch.tensor(processor.get_prompt_ids(prompt))
        segments = model.generate(**inputs, return_timestamps=True, return_segments=True, **options)["segments"][0]
        for segment in segments:
            segment["text"] = processor.decode(segment["tokens"], skip_special_tokens=True)
            segment["pieces"] = [processor.decode([token]) for token in segment["tokens"]]
        return segments

    return generate


@pytest.fixture
def ours(build_dir, folder, tmp_path):
    def transcribe(samples, switches="", prompt=""):
        samples.astype("f4").tofile(tmp_path / "samples")
        command = [build_dir / "tests" / "transcribe_samples", folder, switches, prompt, tmp_path / "samples"]
        rows = [line.split("\t") for line in subprocess.check_output(command, encoding="utf-8").splitlines()]
        segments, words = (
            [SimpleNamespace(start=float(row[1]), end=float(row[2]), text=row[-1], row=row) for row in found]
            for found in ([row for row in rows if row[0] == kind] for kind in ("segment", "word"))
        )
        text = "".join(segment.text for segment in segments)
        tokens = [int(row[1]) for row in rows if row[0] == "token"]
        return SimpleNamespace(segments=segments, words=words, tokens=tokens, text=text, language=rows[-1][1])

    return transcribe


@pytest.mark.parametrize(
    ("names", "switches", "prompt", "options", "language"),
    [
        ([SPANISH], "", "", {}, "es"),
        ([SPANISH], "translate", "", {"task": "translate", "language": "es"}, "es"),
        ([JFK], "", "ASK NOT, he said; ASK.", {"language": "en"}, "en"),
        (3 * [JFK], "", "", {"language": "en"}, "en"),
    ],
)
def test_the_sequential_method_gives_their_segments(read, ours, theirs, names, switches, prompt, options, language):
    samples = np.concatenate([read(name) for name in names])
    result, expected = ours(samples, f"no_vad,no_fallback,{switches}", prompt), theirs(samples, prompt, **options)
    assert result.language == language
    assert [segment.text for segment in result.segments] == [segment["text"] for segment in expected]
    for segment, other in zip(result.segments, expected, strict=True):
        assert segment.start == pytest.approx(float(other["start"]), abs=0.05)
        assert segment.end == pytest.approx(min(float(other["end"]), len(samples) / RATE), abs=0.05)


def test_beams_find_likelier_text_and_score_it_as_they_do(read, ours, model, processor):
    """Their own beam search ranks otherwise than OpenAI's, so they only score the tokens."""
    greedy, beams = (ours(read(SPANISH), f"no_vad,no_fallback,{switch}") for switch in ("", "beams"))
    [segment] = beams.segments
    assert float(segment.row[4]) > float(greedy.segments[0].row[4])

    config = model.generation_config
    opening = [config.decoder_start_token_id, config.lang_to_id["<|es|>"], config.task_to_id["transcribe"]]
    tokens = torch.tensor([[*opening, *beams.tokens, config.eos_token_id]])
    inputs = processor(read(SPANISH), sampling_rate=RATE, return_tensors="pt")
    with torch.no_grad():
        logits = model(**inputs, decoder_input_ids=tokens[:, :-1]).logits
    no_speech = float(logits[0, 0].softmax(0)[config.no_timestamps_token_id - 1])
    assert float(segment.row[6]) == pytest.approx(no_speech, abs=0.01)

    logits[:, :, config.suppress_tokens] = -torch.inf
    rules = transformers.WhisperTimeStampLogitsProcessor(config, begin_index=len(opening))
    scores = [
        float(rules(tokens[:, :at], logits[:, at - 1]).log_softmax(1)[0, tokens[0, at]])
        for at in range(len(opening), tokens.shape[1])
    ]
    assert float(segment.row[4]) == pytest.approx(np.mean(scores), abs=0.005)


def test_words_end_when_their_tokens_do(read, ours, theirs):
    result = ours(read(JFK), "no_vad,words")
    [expected] = theirs(read(JFK), language="en", return_token_timestamps=True)
    times = zip(expected["pieces"], expected["token_timestamps"], strict=True)
    ends = [float(time) for piece, time in times if piece[:1] == " "]
    errors = [abs(word.end - end) for word, end in zip(result.words, ends, strict=True)]
    assert np.median(errors) <= 0.06
    assert np.mean(np.array(errors) <= 0.2) >= 0.8

    text = result.text.strip().encode()
    assert float(result.segments[0].row[5]) == pytest.approx(len(text) / len(zlib.compress(text)), abs=1e-3)


def test_pauses_move_the_times_and_add_no_text(read, ours):
    speech, pause = read(JFK), np.zeros(40 * RATE)
    alone, twice = ours(speech), ours(np.concatenate([pause, speech, pause, speech, pause]))
    assert "ask not what your country can do for you" in alone.text
    assert twice.text == 2 * alone.text
    assert [segment.start for segment in twice.segments] == pytest.approx(
        [offset + segment.start for offset in (40, 91) for segment in alone.segments], abs=0.03
    )


def test_ringing_gives_no_text_and_no_language(read, ours):
    time = np.arange(40 * RATE) / RATE
    ringing = 0.15 * (np.sin(2 * np.pi * 440 * time) + np.sin(2 * np.pi * 480 * time)) * (time % 6 < 2)
    result = ours(np.concatenate([ringing, read(SPANISH)]))
    assert result.language == "es"
    assert "muy pocas" in result.text
    assert result.segments[0].start >= 38


def test_no_speech_is_lost_where_the_voice_changes(read, ours, data_dir):
    rows = [line.split("\t") for line in (data_dir / "speech/transcripts.tsv").read_text().splitlines()[1:]]
    rows = [row for row in rows if row[0].startswith("librispeech")]
    heard = ours(np.concatenate([read(row[0]) for row in rows])).text.split()
    assert len(heard) == pytest.approx(sum(len(row[4].split()) for row in rows), rel=0.04)


def test_one_short_word_is_heard(read, ours):
    word = read("ljspeech/LJ001-0002.flac")[int(1.25 * RATE) : int(1.85 * RATE)]
    assert ours(word).text.strip(" .!").lower() == "modern"


def music(seconds):
    time = np.arange(RATE // 2) / RATE
    pitches = 220 * 2 ** (np.random.default_rng(1).choice([0, 2, 4, 7, 9, 12], (2 * seconds, 3)) / 12)
    chords = [sum(np.sin(2 * np.pi * pitch * k * time) / k for pitch in row for k in (1, 2, 3)) for row in pitches]
    return np.concatenate([0.04 * chord * np.exp(-4 * time) for chord in chords])


@pytest.mark.parametrize(
    ("name", "ending"),
    [("librispeech-test-other/367-130732-0002.flac", "crayfish."), ("ljspeech/LJ001-0009.flac", "movable types.")],
)
def test_music_after_the_last_sentence_adds_no_words(read, ours, name, ending):
    text = ours(np.concatenate([read(name), music(5)])).text
    assert text.partition(ending)[1:] == (ending, "")


def test_no_sentence_is_repeated_over_music(read, ours):
    result = ours(np.concatenate([read(JFK), music(65), read("ljspeech/LJ001-0001.flac")]))
    assert result.text.count("fellow American") == result.text.count("only sense") == 1
    assert all(segment.start > 66 for segment in result.segments if "only sense" in segment.text)
