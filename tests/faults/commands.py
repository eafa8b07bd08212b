"""Runs the program with the injector, and looks at what it leaves."""

import subprocess
from pathlib import Path
from typing import Any

from hub_server import PATIENCE, User
from injection import Injector


def start(user: User, injector: Injector | None, *arguments: Any) -> subprocess.Popen[str]:
    pipes: dict[str, Any] = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    environment = user.environment | (injector.environment if injector else {})
    command = [user.program, *map(str, arguments)]
    return subprocess.Popen(command, env=environment, cwd=user.home, encoding="latin-1", **pipes)


def finish(process: subprocess.Popen[str]) -> tuple[int, str, str]:
    """Its status, output and messages."""
    try:
        output, messages = process.communicate(timeout=PATIENCE)
    finally:
        process.kill()
    return process.returncode, output, messages


def contents(folder: Path) -> dict[str, bytes]:
    """Of the files below it, through any links."""
    return {str(path.relative_to(folder)): path.read_bytes() for path in folder.rglob("*") if not path.is_dir()}
