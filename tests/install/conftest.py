"""An installation of the build that was then moved, as a package's is, and models for it to run."""

import subprocess
from pathlib import Path

import pytest

from scripted import SCRIPTS, write_scripted
from tiny_files import write_tiny_model


@pytest.fixture(scope="session")
def prefix(build_dir, tmp_path_factory) -> Path:
    folder = tmp_path_factory.mktemp("installed")
    command = ["cmake", "--install", build_dir, "--prefix", folder / "first", "--component", "Unspecified"]
    subprocess.run(command, check=True)
    return (folder / "first").rename(folder / "moved")


@pytest.fixture(scope="session")
def libraries(prefix) -> Path:
    return next(prefix.rglob("libquern.a")).parent


@pytest.fixture(scope="session")
def scripted(tmp_path_factory) -> Path:
    """A model that says scripted.ANSWER."""
    return write_scripted(tmp_path_factory.mktemp("models") / "scripted", {"": SCRIPTS[""]}, context=1024)


@pytest.fixture(scope="session")
def speech(build_dir, tmp_path_factory) -> Path:
    path = tmp_path_factory.mktemp("models") / "speech"
    return write_tiny_model(build_dir, "speech", path)
