"""The program on the stand-in for NVIDIA's driver."""

import os
import re
from pathlib import Path

import pytest

from driving import Program
from tiny_files import write_tiny_model

BUILD = Path(os.environ.get("QUERN_PROGRAM") or Path(__file__).parents[2] / "build" / "quern").resolve().parent
STAND_IN = BUILD / "tests" / "cuda" / "stand_in"


def build_setting(name: str) -> str:
    cache = BUILD / "CMakeCache.txt"
    found = re.search(rf"^{name}:\w+=(.*)$", cache.read_text() if cache.is_file() else "", re.MULTILINE)
    return found[1] if found else ""


# A build that was told to leave CUDA out, as the sanitizers' are, has nothing here to test or to skip.
collect_ignore_glob = ["test_*.py"] if build_setting("QUERN_CUDA") == "OFF" else []


@pytest.fixture(scope="session")
def stand_in() -> Path:
    if not (STAND_IN / "libcuda.so.1").is_file():
        pytest.skip("Quern was built without CUDA")
    return STAND_IN


@pytest.fixture(scope="session")
def toolkit(stand_in) -> Path:
    return Path(build_setting("QUERN_CUDA_HEADERS")).parent


@pytest.fixture
def cli(quern, stand_in, tmp_path) -> Program:
    """A file in the folder `first` comes before the stand-in's library of that name."""
    program = Program(quern, tmp_path)
    (tmp_path / "first").mkdir()
    del program.environment["CUDA_VISIBLE_DEVICES"]
    program.environment |= {"LD_LIBRARY_PATH": f"{tmp_path / 'first'}:{stand_in}", "XDG_CACHE_HOME": str(tmp_path)}
    return program


@pytest.fixture(scope="session")
def model(stand_in, tmp_path_factory) -> Path:
    path = tmp_path_factory.mktemp("models") / "tiny.gguf"
    return write_tiny_model(BUILD, "aligned", path)
