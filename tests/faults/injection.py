"""Gives the injector its orders. injector.h explains them."""

import contextlib
import ctypes
import enum
import mmap
import os
import re
import subprocess
from collections.abc import Iterator
from ctypes import c_char, c_uint32, c_uint64
from pathlib import Path

# Every call in turn, and not just the first and the last of each call stack.
IS_EXHAUSTIVE = os.environ.get("QUERN_FAULTS") == "all"

MEMORY, READING, WRITING, SOCKETS = 1, 2, 4, 8


class Mode(enum.IntEnum):
    OFF, SURVEY, ONCE, LASTING, PARTIAL, KILL, STOP = range(7)


class Point(ctypes.Structure):
    _fields_ = [("site", c_uint32), ("earlier", c_uint32)]


class Group(ctypes.Structure):
    _fields_ = [("stack", c_uint64), ("first", Point), ("last", Point), ("kind", c_uint32), ("partial", c_uint32)]


class Control(ctypes.Structure):
    _fields_ = [
        *[(name, c_uint32) for name in ("mode", "kinds", "depth")],
        ("target", Point),
        ("has_struck", c_uint32),
        ("calls", c_uint32 * 4096),
        ("place", c_char * 4096),
        ("range_count", c_uint32),
        ("ranges", c_uint32 * 3 * 128),
        ("first_group", c_uint32),
        ("group_count", c_uint32),
        ("groups", Group * (1 << 18)),
    ]


def symbolize(text: str) -> str:
    """Puts a function and a line in place of each FILE+0xOFFSET."""

    def name(match: re.Match[str]) -> str:
        found = subprocess.run(["addr2line", "-fpse", match[1], match[2]], capture_output=True, text=True).stdout
        return f"    {Path(match[1]).name}: {found.strip()}"

    return re.sub(r"(?m)^(\S+)\+(0x[0-9a-f]+)$", name, text)


class Injector:
    """For one program. Its surveys remember their stacks, so that each is tried only in the first test to meet it."""

    def __init__(self, build_dir: Path, path: Path, depth: int) -> None:
        library = build_dir / "tests" / "faults" / "libfault_injector.so"
        assert library.is_file(), f"{library} does not exist: these tests need the asan preset"
        with path.open("w+b") as file:
            file.truncate(ctypes.sizeof(Control))
            self.control = Control.from_buffer(mmap.mmap(file.fileno(), 0))
        self.control.kinds = MEMORY | READING | WRITING | SOCKETS
        self.control.depth = 0 if IS_EXHAUSTIVE else depth
        self.environment = {
            "LD_PRELOAD": str(library),
            "QUERN_FAULT_CONTROL": str(path),
            "ASAN_OPTIONS": os.environ.get("ASAN_OPTIONS", "")
            + ":exitcode=99:verify_asan_link_order=0:quarantine_size_mb=4:malloc_context_size=12",
        }

    def take_library_calls_as_one(self, program: Path) -> None:
        """Of all that a quern_* function does, only the first call and the last fail. test_library.py has the rest."""
        symbols = subprocess.run(["nm", "-S", program], capture_output=True, text=True, check=True).stdout
        found = re.findall(r"(?m)^(\w+) (\w+) [Tt] (quern_\w+|take_segment)$", symbols)
        for index, (start, size, name) in enumerate(found):
            self.control.ranges[index][:] = int(start, 16), int(start, 16) + int(size, 16), name == "take_segment"
            self.control.range_count = index + 1

    @contextlib.contextmanager
    def armed(self, mode: Mode, point: Point | None = None) -> Iterator[None]:
        control = self.control
        ctypes.memset(control.calls, 0, ctypes.sizeof(control.calls))
        control.target, control.has_struck, control.place = point or Point(), 0, b""
        if mode == Mode.SURVEY:
            control.first_group = control.group_count
        control.mode = mode
        try:
            yield
        finally:
            self.disarm()

    def disarm(self) -> None:
        self.control.mode = Mode.OFF

    def groups(self) -> list[Group]:
        """Those that the last survey added."""
        assert any(self.control.calls), "the injector saw no call"
        return self.control.groups[self.control.first_group : self.control.group_count]

    def trials(self) -> list[tuple[Mode, Point]]:
        found = []
        for group in self.groups():
            found.append((Mode.ONCE, group.first))
            if bytes(group.last) != bytes(group.first):
                found.append((Mode.ONCE, group.last))
            if IS_EXHAUSTIVE and group.kind != SOCKETS:
                found.append((Mode.LASTING, group.first))
            if group.partial:
                found.append((Mode.PARTIAL, group.first))
        return found

    @property
    def has_struck(self) -> bool:
        return bool(self.control.has_struck)

    @property
    def place(self) -> str:
        return "after a fault in " + symbolize(self.control.place.decode())


def check_reach(trials: int, struck: int) -> None:
    """A point may be missed where threads, ffmpeg or the network decide the number of calls."""
    print(f"{trials} trials, {struck} struck")
    assert struck >= 0.5 * trials - 2
