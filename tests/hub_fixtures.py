"""Fixtures for tests of the hub: a loopback hub with tiny models, and a user of it."""

import json
import struct
import time
from collections.abc import Callable, Iterator
from pathlib import Path

import pytest

from hub_server import PATIENCE, Hub, User
from tiny_files import write_tiny_model

FOLDER_REPO = "org/tiny"
GGUF_REPO = "org/tiny-GGUF"
GGUF = "tiny-Q4_K_M.gguf"


def wait_until(condition: Callable[[], object]) -> None:
    deadline = time.monotonic() + PATIENCE
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.01)


def marked(gguf: bytes, mark: str) -> bytes:
    """The same model with another checksum: its last weights are changed a little."""
    return gguf[: -4 * len(mark)] + b"".join(struct.pack("<f", ord(letter) / 1000) for letter in mark)


def sharded(folder: dict[str, bytes]) -> dict[str, bytes]:
    """The same folder with its weights dealt into two shards."""
    files = dict(folder)
    whole = files.pop("model.safetensors")
    start = 8 + int.from_bytes(whole[:8], "little")
    tensors = [item for item in json.loads(whole[8:start]).items() if item[0] != "__metadata__"]

    weight_map = {}
    for number in (1, 2):
        shard, header, data = f"model-0000{number}-of-00002.safetensors", {}, b""
        for name, tensor in tensors[number - 1 :: 2]:
            begin, end = tensor["data_offsets"]
            header[name] = {**tensor, "data_offsets": [len(data), len(data) + end - begin]}
            data += whole[start + begin : start + end]
            weight_map[name] = shard
        text = json.dumps(header).encode()
        files[shard] = struct.pack("<Q", len(text)) + text + data
    return {**files, "model.safetensors.index.json": json.dumps({"metadata": {}, "weight_map": weight_map}).encode()}


@pytest.fixture(scope="session")
def hub_models(build_dir: Path, tmp_path_factory: pytest.TempPathFactory) -> Path:
    """A folder that holds one model twice, as `tiny` and as `tiny.gguf`."""
    folder = tmp_path_factory.mktemp("hub-models")
    for name in ("tiny", "tiny.gguf"):
        write_tiny_model(build_dir, "aligned", folder / name)
    return folder


@pytest.fixture
def hub(hub_models: Path) -> Iterator[Hub]:
    server = Hub()
    server.repos[FOLDER_REPO] = {path.name: path.read_bytes() for path in sorted((hub_models / "tiny").iterdir())}
    server.repos[GGUF_REPO] = {"README.md": b"A model.", GGUF: (hub_models / "tiny.gguf").read_bytes()}
    yield server
    server.close()


@pytest.fixture
def user(quern: Path, hub: Hub, tmp_path: Path) -> User:
    return User(quern, hub, tmp_path)
