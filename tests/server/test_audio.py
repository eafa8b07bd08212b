"""Transcriptions and translations. The Whisper has random weights, so right answers come from `quern transcribe`."""

import functools
import io
import json
import math
import os
import shutil
import signal
import subprocess
import wave
from array import array
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import openai
import pytest

from chatting import chat, refusal
from scripted import ANSWER
from serving import FORM, PATIENCE, finish, kill_worker, multipart, wait_until

PATH = "/v1/audio/transcriptions"


def recording(seconds, pitch=300, rate=16000):
    """Tones that come and go as syllables do."""
    times = (index / rate for index in range(rate))
    second = array("h", [int(9000 * math.sin(2 * math.pi * pitch * at) * (at % 0.25 < 0.15)) for at in times])
    buffer = io.BytesIO()
    with wave.open(buffer, "wb") as file:
        file.setparams((1, 2, rate, 0, "NONE", ""))
        file.writeframes(second * seconds)
    return buffer.getvalue()


SHORT = recording(3)
HOUR = recording(3600, rate=1000)  # longer than any test waits for


def form(file=SHORT, **fields):
    return multipart(file, **fields)


@pytest.fixture(scope="module")
def both(serve, scripted, tiny_model):
    with serve(tiny_model("speech"), scripted) as running:
        yield running


@pytest.fixture(scope="module")
def audio(both):
    with openai.OpenAI(base_url=f"{both.url}/v1", api_key="none", max_retries=0, timeout=PATIENCE) as made:
        yield made.audio


@pytest.fixture(scope="module")
def expected(quern, tiny_model):
    @functools.cache
    def transcribe(format="json", *flags, file=SHORT):
        command = [quern, "transcribe", tiny_model("speech"), "-", "-t", "1", "--format", format, *flags]
        text = subprocess.run(command, input=file, capture_output=True, check=True).stdout.decode()
        assert text.strip()
        return json.loads(text) if format == "json" else text

    return transcribe


def test_each_format_has_what_the_command_writes(audio, conforms, expected):
    def create(**fields):
        return audio.transcriptions.create(model="whisper-1", file=("a.wav", SHORT), **fields)

    plain = conforms(create().to_dict(), "CreateTranscriptionResponseJson")
    assert plain == {"text": expected()["text"], "usage": {"type": "duration", "seconds": 3}} and plain["text"]
    assert create(response_format="text") == plain["text"] + "\n"
    assert create(response_format="srt") == expected("srt")
    assert create(response_format="vtt") == expected("vtt")

    verbose = create(response_format="verbose_json", timestamp_granularities=["segment", "word"]).to_dict()
    assert conforms(verbose, "CreateTranscriptionResponseVerboseJson") == expected("json", "--word-timestamps")
    assert verbose["words"]


@pytest.mark.parametrize(
    ("fields", "flags"),
    [
        ({"language": "ja"}, ["-l", "ja"]),
        ({"prompt": "the"}, ["--prompt", "the"]),
        ({"temperature": 0.3}, ["--temp", "0.3"]),
    ],
)
def test_a_setting_reaches_the_model(audio, expected, fields, flags):
    made = audio.transcriptions.create(model="any", file=SHORT, response_format="verbose_json", **fields)
    assert made.to_dict() == expected("json", *flags) != expected()


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_a_translation_is_the_commands(audio, conforms, expected):
    made = audio.translations.create(model="any", file=SHORT, response_format="verbose_json").to_dict()
    assert conforms(made, "CreateTranslationResponseVerboseJson") == expected("json", "--translate") != expected()
    assert audio.translations.create(model="any", file=SHORT).text == made["text"]


def test_a_stream_adds_up_to_the_text(audio, conforms, expected):
    *deltas, done = audio.transcriptions.create(model="any", file=SHORT, stream=True)
    joined = "".join(conforms(delta.to_dict(), "TranscriptTextDeltaEvent")["delta"] for delta in deltas)
    assert joined == conforms(done.to_dict(), "TranscriptTextDoneEvent")["text"] == expected()["text"]


def test_a_file_that_needs_ffmpeg_is_read_from_memory(both, expected, tmp_path):
    command = ["ffmpeg", "-loglevel", "error", "-i", "-", "-c:a", "alac", tmp_path / "a.m4a"]
    subprocess.run(command, input=SHORT, check=True)
    assert both.post(PATH, form((tmp_path / "a.m4a").read_bytes()), FORM).json["text"] == expected()["text"]


def test_ctrl_c_lets_a_transcription_through_ffmpeg_finish(serve, tiny_model, expected, tmp_path, monkeypatch):
    subprocess.run(
        ["ffmpeg", "-loglevel", "error", "-i", "-", "-c:a", "alac", tmp_path / "a.m4a"], input=SHORT, check=True
    )
    gate = tmp_path / "gate"
    os.mkfifo(gate)
    (tmp_path / "ffmpeg").write_text(f'#!/bin/sh\nread -r word < {gate}\nexec {shutil.which("ffmpeg")} "$@"\n')
    (tmp_path / "ffmpeg").chmod(0o755)
    text = expected()["text"]
    monkeypatch.setenv("PATH", str(tmp_path), os.pathsep)

    with serve(tiny_model("speech"), start_new_session=True) as own:
        running = own.begin("POST", PATH, form((tmp_path / "a.m4a").read_bytes()), FORM)
        with gate.open("w"):
            os.killpg(own.process.pid, signal.SIGINT)  # as a terminal does
            wait_until(lambda: "Stopping" in own.log)
        assert finish(running).json["text"] == text
        assert own.process.wait(PATIENCE) == 0


def test_a_lost_device_shows_in_health(serve, tiny_model, conforms):
    with serve(tiny_model("speech"), "-dev", "worker") as far:
        kill_worker(far)
        assert refusal(far.post(PATH, form(), FORM), conforms, 500)["code"] == "device_error"
        assert refusal(far.get("/health"), conforms, 503)["code"] == "device_lost"


def test_damage_that_is_read_past_is_told(both):
    command = ["ffmpeg", "-loglevel", "error", "-i", "-", "-f", "opus", "-"]
    cut = subprocess.run(command, input=SHORT, capture_output=True, check=True).stdout[:-500]
    assert "no proper end" in both.post(PATH, form(cut), FORM).headers["Quern-Warning"]
    assert "no proper end" in json.loads(both.post(PATH, form(cut, stream="true"), FORM).data[-2])["warning"]


def test_a_form_as_other_clients_write_it_is_read(both, expected):
    parts = [
        b"ignored\r\n--a;b \r\ncontent-type: audio/wav\r\n",
        b'content-disposition: form-data; filename="x; name=y"; name=file',
        b"\r\n\r\n" + SHORT + b"\r\n--a;b\r\nContent-Disposition: form-data; name=language\r\n",
        b"\r\n--a;b\r\nContent-Disposition: form-data;name=response_format\r\n\r\ntext\r\n--a;b--",
    ]
    answer = both.post(PATH, b"".join(parts), {"Content-Type": 'Multipart/Form-Data; charset=utf-8; boundary="a;b"'})
    assert answer.body.decode() == expected()["text"] + "\n"


@pytest.mark.parametrize(
    ("body", "words"),
    [
        (form(None, model="any"), "one `file`"),
        (form(b""), "it is empty"),
        (form(b"Dear reader,\n", stream="true"), "text, not audio"),
        (form(SHORT[:20000]), "should last 3.0 s"),
        (form(language="klingon"), "not a language"),
        (form(prompt="x" * 70000), "65536 bytes"),
        (form(temperature="hot"), "from 0 to 1"),
        (form(response_format="diarized_json"), "must be json, text"),
        (form(response_format="srt", stream="true"), "must be json or text"),
        (form(**{"timestamp_granularities[]": "word"}), "verbose_json"),
        (form(**{"include[]": "logprobs"}), "`include` is not supported"),
        (form(**{f"field{index}": "" for index in range(300)}), "256 fields"),
        (form()[:-20], "ends before its last boundary"),
        (b"--cut\r\nContent-Type: text/plain\r\n\r\nx\r\n--cut--", "no name"),
        (b"--cut\r\n--cut--", "no blank line"),
        (SHORT, "does not hold the boundary"),
        (b"", "it is empty"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_upload_is_refused_with_its_cause(both, conforms, body, words):
    assert words in refusal(both.post(PATH, body, FORM), conforms)["message"]


def test_json_and_an_upload_past_the_limit_are_refused(both, conforms):
    assert "multipart/form-data" in refusal(both.post(PATH, {"file": "a.wav"}), conforms)["message"]
    headers = FORM | {"Content-Length": str((512 << 20) + 1), "Expect": "100-continue"}
    assert "536870912 bytes" in refusal(both.post(PATH, None, headers), conforms, 413)["message"]


def test_a_missing_speech_model_is_named_before_the_upload_is_sent(server, conforms):
    assert "no speech model" in refusal(server.post(PATH, form(), FORM), conforms, 404)["message"]
    unsent = FORM | {"Content-Length": str(512 << 20), "Expect": "100-continue"}
    assert "no speech model" in refusal(server.post(PATH, None, unsent), conforms, 404)["message"]


def test_more_uploads_than_run_at_once_all_get_their_own_text(both, expected):
    files = [SHORT, recording(3, 2500)] * 3
    with ThreadPoolExecutor(len(files)) as pool:
        texts = list(pool.map(lambda file: both.post(PATH, form(file), FORM).json["text"], files))
    assert texts == [expected(file=file)["text"] for file in files] and texts[0] != texts[1]


def test_on_one_core_uploads_take_turns_with_each_other_and_a_chat(serve, scripted, tiny_model, conforms):
    core = {min(os.sched_getaffinity(0))}
    with serve(tiny_model("speech"), scripted, preexec_fn=lambda: os.sched_setaffinity(0, core)) as own:
        # At the last temperature, no window is tried twice.
        started = [own.begin("POST", PATH, form(temperature=1, language="en"), FORM) for _ in range(2)]
        own.begin("POST", PATH, form(), FORM).close()
        assert chat(own, conforms, "Hello").text == ANSWER
        first, second = (finish(connection).json["text"] for connection in started)
    assert first == second != ""


def test_long_work_shares_the_server_and_ends_when_its_clients_leave(serve, scripted, tiny_model, conforms, expected):
    with serve(tiny_model("speech"), scripted, "--max-queue", 0) as own:

        def count_uploads():
            return sum("upload" in str(path.resolve()) for path in Path(f"/proc/{own.process.pid}/fd").iterdir())

        clients = [own.begin("POST", PATH, form(HOUR, stream=index % 2), FORM) for index in range(10)]
        wait_until(lambda: count_uploads() == 10 + 4)  # each has its file, and those that run a reader of it
        assert "queue is full" in refusal(own.post(PATH, form(), FORM), conforms, 503)["message"]
        assert chat(own, conforms, "Hello").text == ANSWER

        for client in clients:
            client.close()
        wait_until(lambda: count_uploads() == 0)
        assert own.post(PATH, form(), FORM).json["text"] == expected()["text"]
