"""How to ask each program for a transcript, and with which settings."""

import json
import re
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from processes import BenchError, Process, run
from programs import Flags, Quern
from speech_targets import BATCHED, FASTER_WHISPER, Case
from targets import OPENVINO, QUERN


def worker_script(name: str) -> Path:
    return Path(__file__).resolve().parent / f"speech_worker_{name}.py"


@dataclass(frozen=True)
class Heard:
    text: str
    seconds: float  # from the recording's file to its text
    load_seconds: float


class Transcriber:
    """A program, set up for one case. Its owner must close it."""

    def __init__(self, name: str, settings: Flags) -> None:
        self.name = name
        self.settings = settings
        self.version = ""  # known after a transcript

    def transcribe(self, recording: Path) -> Heard:
        raise NotImplementedError

    def close(self) -> None:
        pass


# ---- Quern -----------------------------------------------------------------------------------------------------------


@dataclass(frozen=True)
class Transcripts:
    texts: list[str]
    written_at: list[float]  # seconds
    stats: dict[str, Any]
    peak_bytes: int


def quern_transcripts(quern: Quern, model: Path, recordings: Sequence[Path], *flags: object) -> Transcripts:
    """From one command. The recordings go by numbered links, since their own names may clash."""
    with tempfile.TemporaryDirectory() as name:
        inputs, outputs, stats = (Path(name) / part for part in ("recordings", "texts", "stats.json"))
        inputs.mkdir()
        links = [inputs / f"{index:04}{path.suffix}" for index, path in enumerate(recordings)]
        for link, path in zip(links, recordings, strict=True):
            link.symlink_to(path.absolute())

        files = [outputs / f"{link.stem}.txt" for link in links]
        outputs.mkdir()
        output = outputs if len(files) > 1 else files[0]
        finished = quern.run("transcribe", "-m", model, *links, "-o", output, "--stats", stats, *flags)
        texts, times = [file.read_text("utf-8") for file in files], [file.stat().st_mtime for file in files]
        return Transcripts(texts, times, json.loads(stats.read_text()), finished.peak_bytes)


class QuernTranscriber(Transcriber):
    """Each turn opens with a warm-up, and the clock runs from the last write of that text to that of the next."""

    def __init__(self, quern: Quern, model: Path, quant: str, beams: int, warm_up: Path) -> None:
        super().__init__(QUERN, ("--quant", quant))
        self.quern, self.model, self.beams, self.warm_up = quern, model, beams, warm_up

    def transcribe(self, recording: Path) -> Heard:
        flags = [*self.settings, "-l", "en", "--no-fallback", "--beam-size", self.beams]
        result = quern_transcripts(self.quern, self.model, [self.warm_up, recording], *flags)
        start, end = result.written_at
        if end <= start:
            raise BenchError(f"the times of files in {tempfile.gettempdir()} are too coarse: set TMPDIR to another")
        return Heard(result.texts[1], end - start, result.stats["load_ms"] / 1000)


# ---- The peers -------------------------------------------------------------------------------------------------------


class WhisperCpp(Transcriber):
    def __init__(self, name: str, folder: Path, model: Path, threads: int, case: Case) -> None:
        super().__init__(name, ("-fa", "-mc", "0") + ("-nt",) * (not case.is_long))
        shared = ["-t", threads, "-l", "en", "--no-fallback", "--best-of", 1, "--beam-size", case.beams]
        self.words = [folder / "whisper-cli", "-m", model, *shared, *self.settings]

    def transcribe(self, recording: Path) -> Heard:
        finished = run(*self.words, recording)
        times = {name: float(ms) / 1000 for name, ms in re.findall(r"(\w+) time = +([\d.]+) ms", finished.log)}
        text = re.sub(r"^\[[\d:.]+ --> [\d:.]+\]", "", finished.output, flags=re.MULTILINE)
        return Heard(text, times["total"] - times["load"], times["load"])


@dataclass(frozen=True)
class PythonPeer:
    worker: str
    model_suffix: str
    short: Flags
    long: Flags


PYTHON_PEERS = {
    FASTER_WHISPER: PythonPeer("faster_whisper", "ct2", (), ("--timestamps",)),
    BATCHED: PythonPeer("faster_whisper", "ct2", ("--batch", "8"), ("--batch", "8", "--vad")),
    OPENVINO: PythonPeer("openvino", "openvino", ("--cache", "u8", "--group", "128"), ("--cache", "u8")),
}


class Worker(Transcriber):
    """It starts and warms up at its first turn, and waits on its input between turns."""

    def __init__(self, name: str, command: Sequence[object], settings: Flags, warm_up: Path | None = None) -> None:
        super().__init__(name, settings)
        self.command, self.warm_up = [*command, *settings], warm_up
        self.process: Process | None = None

    def transcribe(self, recording: Path) -> Heard:
        if not self.process:
            self.process = Process(self.command, takes_input=True)
            if self.warm_up:
                self.process.ask({"recording": str(self.warm_up)})
        answer = self.process.ask({"recording": str(recording)})
        self.version = answer["version"]
        return Heard(answer["text"], answer["seconds"], answer["load_seconds"])

    def close(self) -> None:
        if self.process:
            self.process.close()
        self.process = None
