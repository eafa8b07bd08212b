"""The models that the fault tests share."""

import functools
from collections.abc import Callable
from pathlib import Path

import pytest

from scripted import SCRIPTS, write_scripted
from tiny_files import write_tiny_model


@pytest.fixture(scope="session")
def tiny(build_dir, tmp_path_factory) -> Callable[[str], Path]:
    """A recipe of tests/fixtures/models, or "speech", as a folder. With ".gguf" after the name, as a file."""
    folder = tmp_path_factory.mktemp("models")

    @functools.cache
    def write(name: str) -> Path:
        return write_tiny_model(build_dir, Path(name).stem, folder / name)

    return write


@pytest.fixture(scope="session")
def scripted(tmp_path_factory) -> Path:
    return write_scripted(tmp_path_factory.mktemp("models") / "scripted", SCRIPTS)
