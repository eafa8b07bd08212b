"""Writing transcripts. ffmpeg reads the subtitles back, and OpenAI's own schema describes the JSON."""

import gzip
import html
import json
import math
import os
import random
import re
import subprocess
import unicodedata
from typing import NamedTuple

import pytest

JOINER = "\u2060"
TIME = r"(\d\d+):([0-5]\d):([0-5]\d)[,.](\d\d\d)"
SPEECH = (
    " It was the best of times, it was the worst of times, it was the age of wisdom, it was the age of foolishness, it"
    " was the epoch of belief, it was the epoch of incredulity, it was the season of light. There were a king with a"
    " large jaw and a queen with a plain face on the throne of England and there were a king with a large jaw and a"
    " queen with a fair face on the throne of France."
)
MARKUP = ["<i>a</i> & <b", "< b > &amp; c", r"{\an8} \N {y:i}", "1", "00:00:01,000 --> 00:00:02,000", "NOTE", "WEBVTT"]


class Cue(NamedTuple):
    start: float
    end: float
    text: str


@pytest.fixture
def write(build_dir):
    def run(kind, segments, environment=None, **summary):
        data = json.dumps({"segments": segments, **summary}, ensure_ascii=False).encode(errors="surrogateescape")
        command = [build_dir / "tests" / "write_transcript", kind]
        environment = os.environ | (environment or {})
        return subprocess.run(command, input=data, stdout=subprocess.PIPE, env=environment, check=True).stdout.decode()

    return run


def segment(text, start, end, **more):
    return {"text": text, "start": start, "end": end, **more}


def word(text, start, end):
    return {"word": text, "start": start, "end": end}


def seconds(hours, minutes, whole, thousandths):
    return round(int(hours) * 3600 + int(minutes) * 60 + int(whole) + int(thousandths) / 1000, 3)


def cues_of(kind, output):
    """Parses subtitles, and checks the limits on every cue."""
    blocks = output.split("\n\n")
    assert blocks.pop() == "" and (kind == "srt" or blocks.pop(0) == "WEBVTT")
    cues = []
    for number, block in enumerate(blocks, 1):
        lines = block.split("\n")
        assert kind == "vtt" or lines.pop(0) == str(number)
        times = re.fullmatch(f"{TIME} --> {TIME}", lines.pop(0)).groups()
        lines = [html.unescape(line) for line in lines] if kind == "vtt" else lines
        cue = Cue(seconds(*times[:4]), seconds(*times[4:]), "\n".join(lines).replace(JOINER, ""))

        assert 1 <= len(lines) <= 2 and all(0 < len(line) <= 42 and line == line.strip() for line in lines), cue
        assert 0 < round(cue.end - cue.start, 3) <= 7 and cue.start >= (cues[-1].end if cues else 0), cue
        cues.append(cue)
    return cues


def shown_by_ffmpeg(kind, output, tmp_path):
    """What a player shows: ffmpeg detects the format, and drops all that it takes for markup."""
    (tmp_path / "subtitles").write_text(output, encoding="utf-8")
    command = ["ffmpeg", "-nostdin", "-v", "warning", "-i", tmp_path / "subtitles", "-c:s", "text", "-f", "srt", "-"]
    result = subprocess.run(command, capture_output=True, encoding="utf-8", check=True)
    assert result.stderr == ""
    return cues_of("srt", result.stdout)


def test_the_exact_bytes_of_each_format(write):
    segments = [segment(" Hello.", 0, 1.5), segment(" ", 2, 3), segment(" Grüße,\n\n Welt ", 3599.9996, 3601.25)]
    assert write("txt", segments) == "Hello.\nGrüße, Welt\n"
    assert write("srt", segments) == (
        "1\n00:00:00,000 --> 00:00:01,500\nHello.\n\n2\n01:00:00,000 --> 01:00:01,250\nGrüße, Welt\n\n"
    )
    assert write("vtt", segments) == (
        "WEBVTT\n\n00:00:00.000 --> 00:00:01.500\nHello.\n\n01:00:00.000 --> 01:00:01.250\nGrüße, Welt\n\n"
    )


def test_a_transcript_of_nothing(write):
    assert [write(kind, []) for kind in ("txt", "srt", "vtt")] == ["", "", "WEBVTT\n\n"]
    result = json.loads(write("json", [], lists_words=True))
    assert (result["text"], result["segments"], result["words"], result["duration"]) == ("", [], [], 0)


@pytest.mark.parametrize("kind", ["srt", "vtt"])
def test_thirty_seconds_of_unbroken_speech(write, tmp_path, kind):
    output = write(kind, [segment(SPEECH, 10, 40)])
    cues = cues_of(kind, output)
    assert [word for cue in cues for word in cue.text.split()] == SPEECH.split()
    assert (cues[0].start, cues[-1].end) == (10, 40)
    assert len(cues) <= 7 and min(len(cue.text) for cue in cues) > 25
    assert any(cue.text.endswith("light.") for cue in cues)
    assert shown_by_ffmpeg(kind, output, tmp_path) == cues


def test_cues_follow_the_times_of_words_and_part_at_a_long_pause(write):
    words = [word(" And", 1, 1.2), word(" the", 1.2, 1.4), word(" winner is", 1.4, 2), word(" Ann.", 5, 5.5)]
    text = "".join(item["word"] for item in words)
    assert cues_of("srt", write("srt", [segment(text, 0, 6, words=words)])) == [
        (1, 2, "And the winner is"),
        (5, 5.5, "Ann."),
    ]
    assert cues_of("srt", write("srt", [segment(text, 0, 6, words=words[1:])])) == [(0, 6, text.strip())]


def test_one_slow_word_stays_whole(write):
    assert cues_of("srt", write("srt", [segment(" Goooal!", 0, 20)])) == [(0, 7, "Goooal!")]


@pytest.mark.parametrize(
    "text",
    [
        "真っ昼間なのに、キャンプの外れの電柱に「電球」がともっていた。" * 5,
        "ภาษาไทยไม่มีช่องว่างระหว่างคำที่ใช้" * 6,
        "e\u0301" * 99,
    ],
    ids=["Japanese", "Thai", "accents"],
)
def test_text_with_no_spaces_is_broken_between_whole_characters(write, text):
    lines = [line for cue in cues_of("srt", write("srt", [segment(text, 0, 25)])) for line in cue.text.split("\n")]
    assert "".join(lines) == text
    for line in lines:
        assert unicodedata.category(line[0]) not in ("Mn", "Po", "Pe") and line[-1] != "「"
        assert sum(1 + (unicodedata.east_asian_width(character) == "W") for character in line) <= 42


@pytest.mark.parametrize("kind", ["srt", "vtt"])
def test_text_that_looks_like_markup_is_shown_as_it_is(write, tmp_path, kind):
    # Braces and backslashes mean nothing in WebVTT, but ffmpeg 5 garbles them.
    texts = [text for text in MARKUP if kind == "srt" or "\\" not in text]
    output = write(kind, [segment(text, i, i + 1) for i, text in enumerate(texts)])
    assert output.count("-->") == len(texts)
    assert shown_by_ffmpeg(kind, output, tmp_path) == [(i, i + 1, text) for i, text in enumerate(texts)]


def test_control_codes_and_broken_characters(write):
    segments = [segment("a\x1b[2J\r\n\r\n2\u2028\udce6\udcad b\udcff", 0, 1)]
    assert write("txt", segments) == "a [2J 2 \ufffd\ufffd b\ufffd\n"
    assert cues_of("vtt", write("vtt", segments)) == [(0, 1, "a [2J 2 \ufffd\ufffd b\ufffd")]
    assert json.loads(write("json", segments))["text"] == "a\x1b[2J\r\n\r\n2\u2028\ufffd\ufffd b\ufffd"


@pytest.mark.parametrize("kind", ["srt", "vtt"])
def test_any_text_at_any_times_makes_valid_cues_and_loses_nothing(write, kind):
    choose = random.Random(0)
    pieces = [
        *MARKUP,
        *SPEECH.split()[:20],
        *" " * 20,
        "\n",
        "x" * 50,
        "語",
        "。",
        "\u0301",
        "\u0301" * 90,
        "?",
        "👩‍👧",
    ]
    segments = []
    for i in range(300):
        texts = choose.choices(pieces, k=choose.randrange(40))
        times = [30 * i + choose.uniform(-40, 40) for _ in range(2 * len(texts) + 2)]
        times = sorted(times) if i % 3 else times
        words = [word(text, *times[2 * k : 2 * k + 2]) for k, text in enumerate(texts) if i % 2]
        segments.append(segment("".join(texts), times[0], times[-1], words=words))
    segments += [segment("end", math.nan, math.inf), segment("end", 1e300, -1e300)]

    shown = "".join(cue.text for cue in cues_of(kind, write(kind, segments)))
    assert "".join(shown.split()) == "".join("".join(item["text"] for item in segments).split())


def assert_follows(value, schema, schemas):
    schema = schemas[schema["$ref"].rpartition("/")[2]] if "$ref" in schema else schema
    kinds = {"object": dict, "array": list, "string": str, "integer": int, "number": (int, float)}
    assert isinstance(value, kinds[schema["type"]]) and value in schema.get("enum", [value])
    if isinstance(value, dict):
        assert set(schema["required"]) <= set(value) <= {*schema["properties"], "task"}  # its example has `task`
        for key in set(value) - {"task"}:
            assert_follows(value[key], schema["properties"][key], schemas)
    for item in value if isinstance(value, list) else []:
        assert_follows(item, schema["items"], schemas)


FIGURES = {"temperature": 0.2, "avg_logprob": -0.286079, "compression_ratio": 1.236364, "no_speech_prob": 0.00986}
SEGMENTS = [
    {"id": 0, "seek": 0, **segment(' Say "hi"\\', 0, 3.32, tokens=[50364, 440], **FIGURES)},
    {"id": 1, "seek": 2972, **segment(" 語", 29.72, 31.005, tokens=[], **FIGURES)},
]
WORDS = [[word(" Say", 0, 1), word(' "hi"\\', 1, 3.32)], [word(" 語", 30, 31)]]


def test_json_holds_what_was_given_in_any_locale(write):
    segments = [item | {"words": words} for item, words in zip(SEGMENTS, WORDS, strict=True)]
    output = write("json", segments, {"LC_ALL": "de_DE.UTF-8"}, language="english", duration=31.47, lists_words=True)
    assert json.loads(output) == {
        "task": "transcribe",
        "language": "english",
        "duration": 31.47,
        "text": 'Say "hi"\\ 語',
        "segments": SEGMENTS,
        "words": [word("Say", 0, 1), word('"hi"\\', 1, 3.32), word("語", 30, 31)],
        "usage": {"type": "duration", "seconds": 32},
    }
    translation = json.loads(write("json", segments, task="translate"))
    assert translation["task"] == "translate" and "words" not in translation


def test_json_follows_openais_schema_even_where_a_figure_is_not_finite(write, data_dir):
    schemas = json.loads(gzip.decompress((data_dir / "openapi" / "openapi.json.gz").read_bytes()))["components"]
    segments = [SEGMENTS[0] | {"words": WORDS[0], "avg_logprob": -math.inf, "no_speech_prob": math.nan}]
    result = json.loads(write("json", segments, language="english", lists_words=True), parse_constant=pytest.fail)
    assert_follows(result, {"$ref": "CreateTranscriptionResponseVerboseJson"}, schemas["schemas"])
    assert result["segments"][0]["avg_logprob"] < -1


@pytest.mark.parametrize("kind", ["txt", "srt", "vtt", "json"])
def test_a_full_disk_is_an_error(build_dir, kind):
    with open("/dev/full", "wb") as full:
        command = [build_dir / "tests" / "write_transcript", kind]
        result = subprocess.run(
            command, input=json.dumps({"segments": SEGMENTS}), stdout=full, stderr=subprocess.PIPE, text=True
        )
    assert result.returncode == 1 and "No space left" in result.stderr
