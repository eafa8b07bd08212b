"""Fixtures for comparing with what is recorded, or with --record for adding to it."""

from collections.abc import Callable, Iterable
from pathlib import Path

import pytest

import ledger
from driving import Program
from tiny_files import write_tiny_model


def pytest_addoption(parser: pytest.Parser) -> None:
    parser.addoption("--record", action="store_true", help="record new promises, and samples of new versions")


@pytest.fixture
def records(request) -> bool:
    return request.config.getoption("--record")


@pytest.fixture
def promised(records) -> Callable[[str, Iterable[str]], None]:
    return lambda name, facts: ledger.keep(Path(__file__).parent / "recorded" / f"{name}.txt", facts, records)


@pytest.fixture
def cli(quern, tmp_path) -> Program:
    return Program(quern, tmp_path)


@pytest.fixture(scope="session")
def models(build_dir, tmp_path_factory) -> Path:
    """A folder with aligned.gguf, a llama, and speech, a Whisper. Their weights are random."""
    folder = tmp_path_factory.mktemp("models")
    for name in "aligned.gguf", "speech":
        write_tiny_model(build_dir, Path(name).stem, folder / name)
    return folder
