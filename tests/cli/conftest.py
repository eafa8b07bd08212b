"""Fixtures for driving the program: tiny models, and a way to call it that can reach no hub."""

import os
import shutil
from pathlib import Path

import pytest

import speech_models
from driving import Program
from tiny_files import write_tiny_model


@pytest.fixture
def cli(quern, tmp_path) -> Program:
    """The program, offline and with an empty cache of its own."""
    return Program(quern, tmp_path)


@pytest.fixture
def opencl(cli) -> None:
    """Lets the program find the drivers. PoCL keeps its usual cache, so that no test compiles what another has."""
    del cli.environment["OCL_ICD_VENDORS"]
    caches = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
    cli.environment.setdefault("POCL_CACHE_DIR", str(caches / "pocl" / "kcache"))
    cli.environment |= {"LSAN_OPTIONS": "detect_leaks=0", "XDG_CACHE_HOME": str(cli.folder)}  # drivers leak
    if "opencl0" not in cli.ok("devices").text:
        pytest.skip("there is no OpenCL device")


@pytest.fixture(scope="session")
def tiny_gguf(build_dir, tmp_path_factory) -> Path:
    """A llama with random weights. Ids 0 to 255 are bytes, its template is ChatML and its context 1024."""
    return write_tiny_model(build_dir, "aligned", tmp_path_factory.mktemp("models") / "tiny.gguf")


@pytest.fixture(scope="session")
def tiny_folder(build_dir, tmp_path_factory) -> Path:
    """The same model as a Hugging Face folder."""
    return write_tiny_model(build_dir, "aligned", tmp_path_factory.mktemp("models") / "tiny")


@pytest.fixture
def own_folder(tiny_folder, tmp_path) -> Path:
    """A copy of the folder, for a test to damage."""
    return shutil.copytree(tiny_folder, tmp_path / "model")


@pytest.fixture(scope="session")
def whisper_folder(tmp_path_factory) -> Path:
    """A Whisper with random weights, which says letters for any sound."""
    return speech_models.write_folder(tmp_path_factory.mktemp("models") / "whisper")
