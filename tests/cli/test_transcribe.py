"""`quern transcribe` on a Whisper with random weights, whose text is nonsense but depends on all that it is given."""

import io
import json
import math
import shutil
import signal
import subprocess
import time
import wave
from array import array

import pytest

import speech_models
from driving import PATIENCE, Terminal

RATE = 16000


def bursts(seconds, pitch=300):
    """Tones that come and go as syllables do."""
    times = (index / RATE for index in range(RATE))
    second = [int(9000 * math.sin(2 * math.pi * pitch * at) * (at % 0.25 < 0.15)) for at in times]
    return second * seconds


def wav(samples):
    buffer = io.BytesIO()
    with wave.open(buffer, "wb") as file:
        file.setparams((1, 2, RATE, 0, "NONE", ""))
        file.writeframes(array("h", samples))
    return buffer.getvalue()


LOW, HIGH = wav(bursts(3)), wav(bursts(3, 2500))


@pytest.fixture
def command(whisper_folder, tmp_path):
    (tmp_path / "low.wav").write_bytes(LOW)
    (tmp_path / "high.wav").write_bytes(HIGH)
    return "transcribe", whisper_folder, "-t", "1", "--no-fallback"


@pytest.fixture
def result(cli, command):
    return lambda *arguments: json.loads(cli.ok(*command, "--format", "json", *arguments).text)


def names(folder):
    return sorted(path.name for path in folder.iterdir())


def test_a_file_a_pipe_and_a_bin_model_give_the_same_text(cli, command, tmp_path):
    text = cli.ok(*command, "low.wav").text
    assert text.strip() and text != cli.ok(*command, "high.wav").text
    assert cli.ok(*command, "-", input=LOW).text == cli.ok(*command, input=LOW).text == text

    (tmp_path / "model").write_bytes(b"".join(speech_models.bin_parts()))
    assert cli.ok("transcribe", "model", "low.wav", "-nf").text == text
    assert cli.ok("transcribe", "low.wav", "-nf", "-m", "model").text == text


def test_json_has_the_text_the_language_and_the_words(cli, command, result):
    found = result("low.wav", "-l", "de", "--word-timestamps")
    assert (found["language"], found["duration"], found["task"]) == ("german", 3, "transcribe")
    assert found["text"].split() == cli.ok(*command, "low.wav", "-l", "German").text.split()
    assert "".join(word["word"] for word in found["words"]).replace(" ", "") == found["text"].replace(" ", "")
    assert result("low.wav", "--translate")["task"] == "translate"


@pytest.mark.parametrize(
    "flags", [("-l", "zh"), ("--translate",), ("--prompt", "the"), ("-bs", "12"), ("--temp", "1"), ("--quant", "Q8_0")]
)
def test_a_flag_reaches_the_model(result, flags):
    assert result("low.wav", "-l", "en", *flags)["segments"] != result("low.wav", "-l", "en")["segments"]


def test_the_extension_of_the_output_chooses_the_format(cli, command, tmp_path):
    for extension in "txt", "srt", "vtt", "json":
        assert cli.ok(*command, "low.wav", "-o", f"out.{extension}").out == b""
        assert (tmp_path / f"out.{extension}").read_bytes() == cli.ok(*command, "low.wav", "--format", extension).out
    for name in "out.srt", "out.vtt":
        assert b"Dialogue:" in subprocess.check_output(
            ["ffmpeg", "-v", "error", "-i", tmp_path / name, "-f", "ass", "-"]
        )


def test_each_window_is_encoded_once(cli, command, tmp_path):
    (tmp_path / "two.wav").write_bytes(wav(bursts(2) + [0] * 8 * RATE + bursts(2)))
    text = cli.ok(*command, "two.wav", "--stats", "stats.json").text
    stats = cli.read_stats()
    assert (stats["windows"], stats["initializer_runs"], stats["audio_seconds"]) == (2, 2, 12)
    assert stats["generated_tokens"] > 2
    assert cli.ok(*command, "two.wav", "--disable", "state-init", "--stats", "stats.json").text == text
    assert cli.read_stats()["initializer_runs"] > 4


@pytest.mark.parametrize("seconds", [0, 3])
def test_silence_gives_no_text(cli, command, seconds):
    outcome = cli.ok(*command, "--stats", "stats.json", input=wav([0] * seconds * RATE))
    assert outcome.out == b"" and "no speech" in outcome.err and cli.read_stats()["windows"] == 0


def test_without_speech_detection_the_model_hears_silence_too(cli, command):
    assert cli.stats(*command, "--no-vad", input=wav([0] * RATE))["windows"] > 0


def test_a_bad_file_is_named_and_the_others_are_done(cli, command, tmp_path):
    (tmp_path / "notes.wav").write_text("These are no samples.\n" * 9)
    outcome = cli.call(*command, "absent.wav", "low.wav", "notes.wav", "high.wav", "-o", "new/out")
    assert outcome.status == 1
    assert all(words in outcome.err for words in ("quern: absent.wav", "quern: notes.wav", "2 of 4"))
    assert names(tmp_path / "new/out") == ["high.txt", "low.txt"]
    for name in "low", "high":
        assert (tmp_path / f"new/out/{name}.txt").read_text() == cli.ok(*command, f"{name}.wav").text


def test_a_folder_is_its_recordings_and_each_gets_its_own_transcript(cli, command, tmp_path):
    (tmp_path / "in").mkdir()
    for name, content in {"LOW.WAV": HIGH, "low-2.wav": HIGH, "low.txt": b"notes", "._low.wav": b"macOS"}.items():
        (tmp_path / "in" / name).write_bytes(content)
    assert "low.wav goes to out/low-3.srt" in cli.ok(*command, "in", "low.wav", "-o", "out", "--format", "srt").err
    assert names(tmp_path / "out") == ["LOW.srt", "low-2.srt", "low-3.srt"]
    assert (tmp_path / "out/low-3.srt").read_text() == cli.ok(*command, "low.wav", "--format", "srt").text


def test_more_recordings_than_an_option_takes_values(cli, command):
    assert "300 of 300" in cli.call(*command, *(f"{number}.wav" for number in range(300))).err


def test_no_output_replaces_an_input(cli, command, tmp_path):
    (tmp_path / "link.txt").symlink_to("low.wav")
    for flags in ("-o", "./low.wav"), ("-o", "link.txt"), ("--stats", "low.wav"):
        assert "is an input" in cli.fails(2, *command, "low.wav", *flags)
    assert "named like a recording" in cli.fails(2, *command, "-o", "low.wav", "high.wav")
    assert (tmp_path / "low.wav").read_bytes() == LOW


def test_a_cut_recording_fails_and_leaves_an_earlier_transcript(cli, command, tmp_path):
    subprocess.run(["ffmpeg", "-v", "error", "-i", tmp_path / "low.wav", tmp_path / "cut.flac"], check=True)
    (tmp_path / "cut.flac").write_bytes((tmp_path / "cut.flac").read_bytes()[:-5000])
    (tmp_path / "out.json").write_text("earlier")
    outcome = cli.call(*command, "cut.flac", "-o", "out.json", "--stats", "stats.json")
    assert json.loads((tmp_path / "stats.json").read_text())["windows"] == 1
    assert outcome.status == 1 and "quern: cut.flac" in outcome.err and "out.json.partial" in outcome.err
    assert (tmp_path / "out.json").read_text() == "earlier"
    assert json.loads((tmp_path / "out.json.partial").read_text())["text"]


def test_a_full_disk_is_an_error(cli, command):
    assert "/dev/full" in cli.fails(1, *command, "low.wav", "-o", "/dev/full")
    with open("/dev/full", "wb") as full:
        assert "standard output" in cli.fails(1, *command, "low.wav", "high.wav", stdout=full)


def test_ctrl_c_ends_a_stream_and_leaves_no_transcript(cli, command, tmp_path):
    with cli.start(*command, "-o", "out.txt") as process:
        process.stdin.write(wav(bursts(60))[: 4 * RATE])
        process.stdin.flush()
        deadline = time.monotonic() + PATIENCE
        while not (tmp_path / "out.txt.partial").exists():
            assert process.poll() is None and time.monotonic() < deadline
            time.sleep(0.01)
        process.send_signal(signal.SIGINT)
        assert process.wait(PATIENCE) == -signal.SIGINT
    assert names(tmp_path) == ["high.wav", "low.wav"]


def test_only_a_terminal_gets_a_progress_bar(cli, command):
    with Terminal(cli, *command, "low.wav") as terminal:
        terminal.expect(r"\[-+\] +0% 0:00 of 0:03 low.wav")
        assert terminal.finish() == 0
    assert "%" not in cli.ok(*command, "low.wav").err
    with Terminal(cli, *command) as terminal:
        terminal.expect("needs an AUDIO file")
        assert terminal.finish() == 2


@pytest.mark.parametrize(
    ("arguments", "advice"),
    [
        (["low.wav", "-l", "klingon"], "klingon"),
        (["low.wav", "--format", "doc"], "txt|srt|vtt|json"),
        (["low.wav", "high.wav", "--format", "srt"], "-o FOLDER"),
        (["low.wav", "high.wav", "-o", "all.txt"], "names a folder"),
        (["low.wav", "-o", "a.json", "--stats", "a.json"], "both"),
        (["-", "-"], "only once"),
    ],
)
def test_wrong_usage(cli, command, arguments, advice):
    assert advice in cli.fails(2, *command, *arguments)


def test_the_default_model_is_sought_only_for_a_recording_that_opens(cli, command):
    assert "openai/whisper-base: not in the cache" in cli.fails(1, "transcribe", "low.wav")
    assert cli.fails(1, "transcribe", "clips/absent.wav").startswith("quern: clips/absent.wav")
    assert cli.fails(1, "transcribe", "absent").startswith("quern: absent")
    assert "comes first" in cli.fails(2, "transcribe", "low.wav", command[1])
    assert "org/repo: not in the cache" in cli.fails(1, "transcribe", "org/repo", "low.wav")


def test_each_kind_of_model_is_refused_by_the_others_command(cli, command, whisper_folder, tiny_gguf):
    assert "is a language model (llama)" in cli.fails(1, "transcribe", tiny_gguf, "low.wav")
    assert "quern transcribe" in cli.fails(1, "run", whisper_folder, "-p", "Hi")
    assert "yes, with `quern transcribe`" in cli.ok("inspect", whisper_folder).text


def test_an_english_model_does_not_translate(cli, command, whisper_folder, tmp_path):
    folder = shutil.copytree(whisper_folder, tmp_path / "english")
    (folder / "generation_config.json").write_text('{"is_multilingual": false}')
    assert "openai/whisper-small" in cli.fails(1, "transcribe", folder, "low.wav", "--translate")


def test_a_command_of_whisper_cpp_gives_the_same_text(cli, command, whisper_folder):
    theirs = "-f", "low.wav", "-m", whisper_folder, "-t", "1", "-nf", "-nt", "-tp", "0", "--vad"
    assert cli.ok("transcribe", *theirs).text == cli.ok(*command, "low.wav").text != ""
