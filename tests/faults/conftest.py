"""The models that the fault tests share."""

import functools
import subprocess
from collections.abc import Callable
from pathlib import Path

import pytest

from scripted import SCRIPTS, write_scripted


@pytest.fixture(scope="session")
def tiny(build_dir, tmp_path_factory) -> Callable[[str], Path]:
    """A recipe of tests/fixtures/models, or "speech", as a folder. With ".gguf" after the name, as a file."""
    folder = tmp_path_factory.mktemp("models")

    @functools.cache
    def write(name: str) -> Path:
        subprocess.run([build_dir / "tests" / "write_tiny_model", Path(name).stem, folder / name], check=True)
        return folder / name

    return write


@pytest.fixture(scope="session")
def scripted(tmp_path_factory) -> Path:
    return write_scripted(tmp_path_factory.mktemp("models") / "scripted", SCRIPTS)
