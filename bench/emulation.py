"""Running the tools and the emulators of bench/arm.py and bench/hexagon.py."""

import subprocess
from pathlib import Path

from processes import BenchError


def output_of(*words: object, text: str = "") -> tuple[str, str]:
    """What a program writes to its standard output and to its standard error, given `text`."""
    command = [str(word) for word in words]
    try:
        finished = subprocess.run(command, input=text, capture_output=True, text=True, errors="replace")
    except OSError as error:
        raise BenchError(f"cannot start {command[0]}: {error.strerror}") from error
    if finished.returncode != 0:
        raise BenchError(f"{command[0]} ended with status {finished.returncode}:\n{finished.stderr[-2000:]}")
    return finished.stdout, finished.stderr


def build_clock(folder: Path) -> Path:
    """The plugin that makes a guest's clock count its instructions."""
    plugin = folder / "clock.so"
    output_of("cc", "-O2", "-shared", "-fPIC", Path(__file__).with_name("qemu_clock.c"), "-o", plugin)
    return plugin
