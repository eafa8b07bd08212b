"""Runs the program as a script would, and as a person at a terminal would."""

import fcntl
import json
import os
import re
import select
import struct
import subprocess
import termios
import time
from dataclasses import dataclass
from pathlib import Path
from typing import Any

PATIENCE = 60  # seconds; only a hang takes this long
VOCABULARY = 261
GREEDY = ("--temp", "0", "--ignore-eos")


def change_json(path: Path, **members: Any) -> None:
    """Adds or replaces members. A file that is missing starts with none."""
    path.write_text(json.dumps((json.loads(path.read_text()) if path.exists() else {}) | members))


@dataclass
class Outcome:
    status: int
    out: bytes
    err: str

    @property
    def text(self) -> str:
        return self.out.decode()


class Program:
    def __init__(self, path: Path, folder: Path) -> None:
        self.path = path
        self.folder = folder
        self.cache = folder / "cache"
        self.environment = {k: v for k, v in os.environ.items() if not k.startswith(("HF_", "LC_", "LANG", "NO_COLOR"))}
        self.environment |= {"HF_HUB_CACHE": str(self.cache), "HF_HUB_OFFLINE": "1", "TERM": "xterm"}

    def start(self, *arguments: Any, **options: Any) -> subprocess.Popen[bytes]:
        options = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE} | options
        words = [word if isinstance(word, bytes) else str(word) for word in (self.path, *arguments)]
        return subprocess.Popen(words, env=self.environment, cwd=self.folder, **options)

    def call(self, *arguments: Any, input: bytes = b"", **options: Any) -> Outcome:
        with self.start(*arguments, **options) as process:
            try:
                out, err = process.communicate(input, timeout=PATIENCE)
            finally:
                process.kill()
        return Outcome(process.returncode, out or b"", err.decode())

    def ok(self, *arguments: Any, **options: Any) -> Outcome:
        outcome = self.call(*arguments, **options)
        assert outcome.status == 0, outcome.err
        return outcome

    def fails(self, status: int, *arguments: Any, **options: Any) -> str:
        """The one message of a call that fails with no result."""
        outcome = self.call(*arguments, **options)
        assert (outcome.status, outcome.out) == (status, b""), outcome.err
        assert len(re.findall(r"^quern: ", outcome.err, re.MULTILINE)) == 1, outcome.err
        assert "Sanitizer" not in outcome.err and "runtime error" not in outcome.err, outcome.err
        return outcome.err[outcome.err.index("quern: ") :]

    def stats(self, *arguments: Any, **options: Any) -> Any:
        self.ok(*arguments, "--stats", "stats.json", **options)
        return self.read_stats()

    def read_stats(self) -> Any:
        return json.loads((self.folder / "stats.json").read_text())


class Terminal:
    """The program on a pseudo-terminal of its own. Use it in a `with`."""

    def __init__(self, program: Program, *arguments: Any) -> None:
        self.keyboard, self.device = os.openpty()
        fcntl.ioctl(self.device, termios.TIOCSWINSZ, struct.pack("4H", 50, 200, 0, 0))
        self.first_modes = self.modes()
        self.process = program.start(
            *arguments,
            stdin=self.device,
            stdout=self.device,
            stderr=self.device,
            start_new_session=True,
            preexec_fn=lambda: fcntl.ioctl(0, termios.TIOCSCTTY, 0),
        )
        self.shown = b""
        self.position = 0

    def __enter__(self) -> "Terminal":
        return self

    def __exit__(self, *_: object) -> None:
        self.process.kill()
        self.process.wait()
        os.close(self.keyboard)
        os.close(self.device)

    def modes(self) -> list[Any]:
        return termios.tcgetattr(self.device)

    def read(self, seconds: float) -> bool:
        is_ready = bool(select.select([self.keyboard], [], [], seconds)[0])
        if is_ready:
            self.shown += os.read(self.keyboard, 65536)
        return is_ready

    def type(self, keys: str) -> None:
        os.write(self.keyboard, keys.encode())

    def expect(self, pattern: str) -> re.Match[bytes]:
        """Waits for output that comes after the last match."""
        deadline = time.monotonic() + PATIENCE
        while not (match := re.compile(pattern.encode(), re.DOTALL).search(self.shown, self.position)):
            is_running = self.process.poll() is None
            assert self.read(0.05) or is_running, f"it ended before {pattern!r}: {self.shown[self.position :]!r}"
            assert time.monotonic() < deadline, f"no {pattern!r} in {self.shown[self.position :]!r}"
        self.position = match.end()
        return match

    def finish(self) -> int:
        deadline = time.monotonic() + PATIENCE
        while self.process.poll() is None:
            assert time.monotonic() < deadline, f"still running after {self.shown[self.position :]!r}"
            self.read(0.05)
        while self.read(0.05):
            pass
        return self.process.returncode
