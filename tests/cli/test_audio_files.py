"""Reading audio files. ffmpeg encodes a sweep whose value is known at every instant, and decodes the public files."""

import math
import operator
import os
import select
import shutil
import signal
import struct
import subprocess
import time
from array import array
from dataclasses import dataclass, replace

import pytest

RATE = 16000
SECONDS = 3
SWEEP = "0.5*sin(2*PI*(200*t+100*t*t))"
EXPECTED = [0.5 * math.sin(2 * math.pi * (200 * t + 100 * t * t)) for t in (i / RATE for i in range(SECONDS * RATE))]
PICTURE = "-f lavfi -i color=size=32x32:rate=5:duration=8"
NO_FFMPEG = {"PATH": "/nonexistent"}


@dataclass
class Reading:
    status: int
    samples: array
    messages: str

    @property
    def seconds(self):
        return len(self.samples) / RATE

    @property
    def duration(self):
        return float(self.messages.partition("duration: ")[2].split()[0])

    def assert_clean(self):
        assert self.status == 0 and "notice: " not in self.messages, self.messages

    def assert_refused(self, *words):
        assert self.status == 1 and all(word in self.messages for word in words), self.messages


@pytest.fixture(scope="session")
def reader(build_dir):
    return build_dir / "tests" / "read_audio"


@pytest.fixture
def read(reader, tmp_path):
    """Reads a path, or bytes through a pipe."""

    def run(source, *arguments, environment=None):
        is_piped = isinstance(source, bytes)
        result = subprocess.run(
            [reader, "-" if is_piped else source, *arguments],
            input=source if is_piped else b"",
            capture_output=True,
            cwd=tmp_path,
            env=os.environ | (environment or {}),
            timeout=60,
        )
        return Reading(result.returncode, array("f", result.stdout), result.stderr.decode(errors="replace"))

    return run


def ffmpeg(options, *arguments):
    command = ["ffmpeg", "-nostdin", "-v", "error", *options.split(), *arguments]
    return subprocess.run(command, stdout=subprocess.PIPE, check=True).stdout


def sweep(rate=48000, channels=(SWEEP,)):
    return f"-f lavfi -i aevalsrc={'|'.join(channels)}:s={rate}:d={SECONDS}"


@pytest.fixture
def encode(tmp_path):
    def run(name, options="", source=None):
        ffmpeg(f"{source or sweep()} {options}", f"file:{tmp_path / name}")
        return tmp_path / name

    return run


@pytest.fixture
def save(tmp_path):
    def run(data, name="saved"):
        (tmp_path / name).write_bytes(data)
        return tmp_path / name

    return run


def dot(a, b):
    return sum(map(operator.mul, a, b))


def likeness(a, b):
    count = min(len(a), len(b))
    return dot(a, b) / math.sqrt(dot(a[:count], a[:count]) * dot(b[:count], b[:count]))


def without_delay(samples, expected=EXPECTED):
    """WebM counts the delay of Opus, 7 ms, as part of the track."""
    return samples[max(range(160), key=lambda delay: dot(samples[delay : delay + 8000], expected)) :]


def assert_sweep(reading, gain=1):
    """A shift of one sample brings the likeness down to 0.98."""
    reading.assert_clean()
    assert reading.seconds == pytest.approx(SECONDS, abs=0.03)
    assert likeness(reading.samples, EXPECTED) > 0.99
    assert dot(reading.samples, EXPECTED) / dot(EXPECTED, EXPECTED) == pytest.approx(gain, rel=0.06)


def onset(samples):
    return next(i for i, sample in enumerate(samples) if abs(sample) > 0.1) / RATE


PCM = array("h", (round(value * 32768) for value in EXPECTED)).tobytes()


def chunk(name, body, size=None):
    return name + struct.pack("<I", len(body) if size is None else size) + body + b"\0" * (len(body) % 2)


def wav(data=PCM, size=None, before=b"", after=b"", rate=RATE, encoding=1, width=2):
    layout = chunk(b"fmt ", struct.pack("<HHIIHH", encoding, 1, rate, rate * width, width, 8 * width))
    return chunk(b"RIFF", b"WAVE" + before + layout + chunk(b"data", data, size) + after)


@pytest.mark.parametrize(
    ("name", "rate", "options"),
    [
        ("a.wav", 8000, "-c:a pcm_mulaw"),
        ("a.wav", 11025, "-c:a pcm_u8"),
        ("a.wav", 22050, "-c:a adpcm_ms -block_size 256"),
        ("a.wav", 44100, "-c:a pcm_s24le"),  # with an extensible header
        ("a.wav", 48000, "-c:a pcm_f32le"),
        ("a.wav", 192000, "-c:a pcm_f64le -rf64 always"),
        ("a.aiff", 44100, ""),
        ("a.flac", 44100, ""),
        ("a.mp3", 44100, ""),
        ("a.ogg", 44100, "-c:a libvorbis"),
        ("a.opus", 48000, ""),
    ],
)
def test_common_formats_need_no_ffmpeg_from_a_file_or_a_pipe(read, encode, name, rate, options):
    path = encode(name, options, sweep(rate, [SWEEP, SWEEP]))
    reading = read(path, environment=NO_FFMPEG)
    assert_sweep(reading)
    assert reading.duration == pytest.approx(SECONDS, abs=0.03)
    assert read(path.read_bytes(), "333", environment=NO_FFMPEG).samples == reading.samples


@pytest.mark.parametrize(("name", "options"), [("a.m4a", ""), ("a.webm", ""), ("a.mkv", "-c:a flac"), ("a.wv", "")])
def test_other_formats_go_through_ffmpeg_from_a_file_or_a_pipe(read, encode, tmp_path, name, options):
    path = encode(name, options, sweep(48000, [SWEEP, SWEEP]))
    reading = read(path)
    assert_sweep(replace(reading, samples=without_delay(reading.samples)))
    assert reading.duration == pytest.approx(SECONDS, abs=0.05)
    assert read(path.read_bytes(), environment={"TMPDIR": str(tmp_path)}).samples == reading.samples
    assert list(tmp_path.iterdir()) == [path]
    read(path, environment=NO_FFMPEG).assert_refused(name, "ffmpeg is not on the PATH")


@pytest.mark.parametrize("options", ["-f wav", "-f wav -rf64 always", "-f flac", "-f aiff", "-f au", "-f ogg"])
def test_a_header_that_its_writer_could_not_finish(read, save, options):
    data = ffmpeg(f"{sweep()} {options} -")
    assert_sweep(read(data))
    assert_sweep(read(save(data)))


@pytest.mark.parametrize("size", [len(PCM), 0, 1000, len(PCM) + 44, 0x7FFFF000, 0x80000000, 0xFFFFFFFF])
def test_wav_at_16_khz_arrives_unchanged_whatever_size_its_header_gives(read, save, size):
    for source in (wav(size=size), save(wav(size=size))):
        reading = read(source)
        reading.assert_clean()
        assert list(reading.samples) == [value / 32768 for value in array("h", PCM)]


def test_chunks_before_and_after_the_samples_are_not_sound(read, save):
    data = wav(before=chunk(b"JUNK", b"x" * 70001), after=chunk(b"id3 ", b"\x7f" * 200000))
    assert read(data).samples == read(save(data)).samples == read(wav()).samples


def test_a_wav_with_no_samples_is_empty_and_no_error(read, save):
    for source in (wav(b""), save(wav(b"", after=chunk(b"LIST", b"INFO")))):
        reading = read(source)
        reading.assert_clean()
        assert reading.seconds == 0


@pytest.mark.parametrize(
    ("channels", "gain"), [(["0", SWEEP], 1 / 2), ([SWEEP, f"-{SWEEP}"], 1), (["0", "0", SWEEP, "0", "0", "0"], 1 / 6)]
)
def test_sound_in_any_channel_is_heard(read, encode, channels, gain):
    assert_sweep(read(encode("a.wav", source=sweep(44100, channels))), gain)


def test_what_lies_above_8_khz_does_not_fold_down(read, encode):
    reading = read(encode("a.wav", source=sweep(44100, ["0.5*sin(2*PI*9000*t)"])))
    assert max(reading.samples[RATE : 2 * RATE]) < 1e-3


def test_an_mp3_that_does_not_state_its_length_is_read_to_its_end(read, encode):
    noise_then_quiet = "-f lavfi -i anoisesrc=d=1:r=44100 -af apad=whole_dur=20"
    for options in ("-q:a 0", "-b:a 128k"):
        path = encode(f"{options[1]}.mp3", f"{options} -write_xing 0", noise_then_quiet)
        path.write_bytes(path.read_bytes().partition(b"\xff\xfb")[1] + path.read_bytes().partition(b"\xff\xfb")[2])
        reading = read(path, environment=NO_FFMPEG)
        reading.assert_clean()
        assert reading.seconds == pytest.approx(20, abs=0.1)


def test_a_picture_in_an_mp3s_last_tag_is_not_sound(read, encode, save):
    item = struct.pack("<II", 50000, 2) + b"Cover Art (Front)\0" + b"\1" * 50000
    footer = b"APETAGEX" + struct.pack("<IIII8x", 2000, len(item) + 32, 1, 0)
    data = encode("a.mp3").read_bytes() + item + footer + b"TAG".ljust(128, b"\0")
    assert_sweep(read(save(data), environment=NO_FFMPEG))


@pytest.mark.parametrize("name", ["mp3", "ogg", "opus"])
def test_files_that_were_joined_are_read_whole(read, encode, save, name):
    path = save(encode(f"a.{name}").read_bytes() + encode(f"b.{name}").read_bytes())
    reading = read(path)
    assert reading.status == 0, reading.messages
    assert reading.seconds == pytest.approx(2 * SECONDS, abs=0.15)
    read(path, environment=NO_FFMPEG).assert_refused("a second stream after 3.0 s", "ffmpeg is not on the PATH")


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("a.wav", ""),
        ("a.wav", "-c:a adpcm_ms"),
        ("a.aiff", ""),
        ("a.au", ""),
        ("a.w64", ""),
        ("a.flv", "-c:a pcm_s16le -ar 44100"),
        ("a.flac", ""),
        ("a.mp3", ""),
        ("a.m4a", "-movflags faststart"),
        ("a.webm", ""),
    ],
)
def test_a_cut_file_gives_what_it_has_and_then_an_error(read, encode, save, name, options):
    data = encode(name, options).read_bytes()
    for source in (data[: len(data) // 2], save(data[: len(data) // 2])):
        reading = read(source)
        reading.assert_refused(f"ends after {reading.seconds:.1f} s", "not copied whole")
        assert reading.seconds > 1 and likeness(without_delay(reading.samples), EXPECTED) > 0.99


@pytest.mark.parametrize(("name", "options"), [("a.opus", ""), ("a.ogg", ""), ("a.webm", "-live 1")])
def test_a_recording_with_no_end_and_no_stated_length_gives_a_notice(read, encode, save, name, options):
    reading = read(save(encode(name, options).read_bytes()[:-500]))
    assert reading.status == 0 and "notice: " in reading.messages and "no proper end" in reading.messages
    assert reading.seconds > 1.5


@pytest.mark.parametrize("name", ["a.flac", "a.m4a"])
def test_damage_in_the_middle_is_named_and_later_sound_keeps_its_time(read, encode, save, name):
    data = bytearray(encode(name).read_bytes())
    data[len(data) // 2 : len(data) // 2 + 600] = b"\x55" * 600
    reading = read(save(data))
    assert reading.status == 0 and "some sound may be missing" in reading.messages
    assert reading.seconds == pytest.approx(SECONDS, abs=0.1)


@pytest.mark.parametrize("name", ["a:b.mp4", "-y $(x) 'é'.mkv", "a.ts", "a.mpg"])
def test_sound_that_starts_late_keeps_the_videos_time_under_any_name(read, encode, name):
    encode(name, source=f"{PICTURE} -itsoffset 4 {sweep()} -c:v mpeg2video -r 25")
    reading = read(name)
    reading.assert_clean()
    assert onset(reading.samples) == pytest.approx(4, abs=0.05)
    assert reading.seconds == pytest.approx(4 + SECONDS, abs=0.1)


def stand_in_for_ffmpeg(folder, script):
    (folder / "ffmpeg").write_text(f"#!/bin/sh\n{script}\n")
    (folder / "ffmpeg").chmod(0o755)
    return {"PATH": f"{folder}:{os.environ['PATH']}"}


@pytest.mark.parametrize(("death", "words"), [("kill -9 $$", "signal 9"), ("exit 3", "status 3")])
def test_an_ffmpeg_that_dies_midway_is_an_error(read, encode, tmp_path, death, words):
    path = encode("a.m4a")
    script = f'{shutil.which("ffmpeg")} "$@" 2>/dev/null | head -c 200000; {death}'
    reading = read(path, environment=stand_in_for_ffmpeg(tmp_path, script))
    reading.assert_refused("a.m4a: ffmpeg stopped after 1.0 s", words)


def test_an_ffmpeg_with_much_to_say_does_not_block(read, encode, tmp_path):
    path = encode("a.m4a")
    script = f'yes "[warning] hm" | head -c 1000000 >&2; exec {shutil.which("ffmpeg")} "$@"'
    assert_sweep(read(path, environment=stand_in_for_ffmpeg(tmp_path, script)))


def test_cancelling_stops_an_ffmpeg_that_hangs(reader, encode, tmp_path):
    path = encode("a.m4a")
    mark = tmp_path / "pid"
    environment = stand_in_for_ffmpeg(tmp_path, f"echo $$ > {mark}.new; mv {mark}.new {mark}; exec sleep 60")
    with subprocess.Popen([reader, path], env=os.environ | environment, stderr=subprocess.PIPE) as process:
        while not mark.exists() and process.poll() is None:
            time.sleep(0.01)
        process.send_signal(signal.SIGUSR1)
        assert b"a.m4a: cancelled" in process.communicate(timeout=20)[1]
    with pytest.raises(ProcessLookupError):
        os.kill(int(mark.read_text()), 0)


def test_wav_from_a_pipe_is_read_while_it_is_still_coming(reader):
    with subprocess.Popen([reader, "-"], stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        process.stdin.write(wav(PCM[:20000], size=0xFFFFFFFF))
        process.stdin.flush()
        assert select.select([process.stdout], [], [], 20)[0] and process.poll() is None
        assert len(process.communicate(timeout=20)[0]) == 4 * 10000


@pytest.mark.parametrize(
    ("data", "words"),
    [
        (b"", "it is empty"),
        (b"<html>Not found</html>\n", "text, not audio"),
        ("Notes\r\n".encode("utf-16"), "text, not audio"),
        (b"\x89PNG\r\n\x1a\n" + bytes(5000), "not audio or video"),
        (bytes(100000), "not audio or video"),
        (wav()[:30], "damaged"),
        (wav(rate=5), "5 Hz"),
        (wav(struct.pack("<3f", 0, math.nan, 0), encoding=3, width=4), "a sample at 0.0 s is nan"),
        (wav() * 2, "another WAV file follows after 3.0 s"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_what_is_not_audio_is_refused_by_name(read, save, data, words):
    read(save(data, "bad.wav")).assert_refused("bad.wav: ", words)
    read(data).assert_refused("standard input: ", words)


def ogg_pages(data):
    while data:
        size = 27 + data[26] + sum(data[27 : 27 + data[26]])
        yield data[:size]
        data = data[size:]


def changed_page(page, at, new):
    """With the right checksum."""
    page = bytearray(page)
    page[at : at + len(new)], page[22:26] = new, bytes(4)
    checksum = 0
    for byte in page:
        checksum ^= byte << 24
        for _ in range(8):
            checksum = checksum << 1 ^ 0x104C11DB7 * (checksum >> 31)
    page[22:26] = struct.pack("<I", checksum)
    return bytes(page)


def test_broken_vorbis_headers_never_reach_libsndfile_which_would_leak(read, encode):
    first, second, *sound = ogg_pages(encode("a.ogg", "-c:a libvorbis").read_bytes())
    assert changed_page(first, 0, b"OggS") == first
    damages = {
        "cut": [first, second[:-1]],
        "cut, after a tag": [b"ID3\4\0\0\0\0\0\x14" + bytes(20), first, second[:-1]],
        "wrong checksum": [first, second[:-1] + bytes([second[-1] ^ 1]), *sound],
        "lost page": [first, *sound],
        "no start of a stream": [changed_page(first, 5, b"\0"), second, *sound],
        "unknown version": [changed_page(first, 35, b"\1"), second, *sound],
        "two packets in the first page": [changed_page(first[:26] + b"\2\x1e\0" + first[28:], 0, b""), second, *sound],
    }
    for name, pages in damages.items():
        reading = read(b"".join(pages), environment=NO_FFMPEG)
        assert reading.status == 1 and "its Ogg headers are damaged" in reading.messages, name
        assert "Sanitizer" not in reading.messages, name


def test_what_is_no_audio_file_is_refused(read, encode, tmp_path):
    read("absent.wav").assert_refused("absent.wav: cannot open it: No such file")
    read(tmp_path).assert_refused("a folder")
    read("/dev/zero").assert_refused("a device")
    read(encode("silent.mp4", "-c:v mpeg4", PICTURE)).assert_refused("silent.mp4: it has no audio track")
    read(encode("a.flac").read_bytes(), environment={"TMPDIR": "absent"}).assert_refused("absent", "Set TMPDIR")


def test_a_playlist_cannot_make_ffmpeg_read_another_file(read, encode, save):
    other = encode("other.ts")
    playlist = f"#EXTM3U\n#EXT-X-TARGETDURATION:3\n#\1\n#EXTINF:3,\n{other}\n#EXT-X-ENDLIST\n"
    read(save(playlist.encode(), "list.m3u8")).assert_refused("not audio or video")


def test_every_public_file_is_read_as_ffmpeg_reads_it_or_is_refused(read, data_dir):
    paths = sorted((data_dir / "audio-formats").glob("*/*"))
    assert len(paths) >= 33
    for path in paths:
        reading = read(path)
        if path.stem[-5:] in ("36bit", "45bit", "53bit"):
            reading.assert_refused(path.name, "cannot be read")
            continue

        reading.assert_clean()
        if "-be" in path.stem:  # ffmpeg misreads these, but each has a little-endian twin
            twin = read(path.with_name(path.name.replace("-be", "-le")))
            assert list(reading.samples) == pytest.approx(list(twin.samples), abs=1e-4), path
            continue

        mean = "pan=1c|c0<" + "+".join(f"c{channel}" for channel in range(8))
        expected = array("f", ffmpeg(f"-i {path} -af aformat=dbl,{mean},aresample={RATE}:resampler=soxr -f f32le -"))
        assert reading.seconds == pytest.approx(len(expected) / RATE, abs=0.01), path
        samples = without_delay(reading.samples, expected) if path.suffix == ".webm" else reading.samples
        assert likeness(samples, expected) > 0.99, path
