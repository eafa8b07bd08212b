"""Ways to give the program too much, under caps on memory and time. Each returns the message that it got."""

import contextlib
import functools
import json
import math
import resource
import struct
from array import array
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from driving import Outcome, Program
from hub_server import Hub, User
from serving import FORM, Answer, Server, multipart, user
from tiny_files import write_tiny_model

KIB, MIB, GIB = 1 << 10, 1 << 20, 1 << 30
MEMORY = 512 * MIB
SECONDS = 5  # of processor time, which other work on the machine does not use up
U32, STRING, ARRAY = 4, 8, 9


def string(text: str) -> bytes:
    return struct.pack("<Q", len(text)) + text.encode()


def key(name: str, kind: int, value: bytes) -> bytes:
    return string(name) + struct.pack("<I", kind) + value


def gguf(*parts: bytes, keys: int | None = None, tensors: int = 0) -> bytes:
    return b"GGUF" + struct.pack("<IQQ", 3, tensors, len(parts) if keys is None else keys) + b"".join(parts)


def safetensors(header: Any) -> bytes:
    return string(json.dumps(header))


def tool(name: str, **members: Any) -> dict[str, Any]:
    return {"type": "function", "function": {"name": name} | members}


def wav(rate: int, seconds: float = 0.01) -> bytes:
    """A square wave that comes and goes as syllables do."""
    second = array("h", [(9000 if at % 4 < 2 else -9000) * (at % (rate // 4) < rate // 7) for at in range(rate)])
    data = (second * math.ceil(seconds))[: int(rate * seconds)].tobytes()
    layout = b"WAVEfmt " + struct.pack("<IHHIIHH", 16, 1, 1, rate, 2 * rate, 2, 16)
    return b"RIFF" + struct.pack("<I", 36 + len(data)) + layout + b"data" + struct.pack("<I", len(data)) + data


class Trial:
    def __init__(self, program: Path, folder: Path, start_hub: Callable[[], Hub]) -> None:
        self.cli = Program(program, folder)
        self.folder = folder
        self.start_hub = start_hub
        self.caps = {resource.RLIMIT_DATA: MEMORY, resource.RLIMIT_CPU: SECONDS}

    def allow(self, memory: int, seconds: int = 0) -> "Trial":
        """For a limit that is itself a large amount of memory, which takes time to fill."""
        self.caps[resource.RLIMIT_CPU] += seconds
        self.caps[resource.RLIMIT_DATA] += memory
        return self

    def with_stack(self, size: int) -> "Trial":
        self.caps[resource.RLIMIT_STACK] = size
        return self

    def cap(self, process: int = 0) -> None:
        for kind, most in self.caps.items():
            resource.prlimit(process, kind, (most, most))

    def run(self, *arguments: Any, status: int = 1, **options: Any) -> str:
        return self.cli.fails(status, *arguments, preexec_fn=self.cap, **options)

    def ok(self, *arguments: Any) -> Outcome:
        return self.cli.ok(*arguments, preexec_fn=self.cap)

    def through_the_library(self, limit: str) -> str:
        program = Program(self.cli.path.parent / "tests" / "pass_limit", self.folder)
        return program.fails(1, self.model(), limit, preexec_fn=self.cap)

    def write(self, name: str | Path, content: bytes | str, size: int = 0) -> Path:
        """A file that goes on with a hole, up to `size`."""
        path = self.folder / name
        with path.open("wb") as file:
            file.write(content.encode() if isinstance(content, str) else content)
            file.truncate(max(size, file.tell()))
        return path

    def model(self, variant: str = "aligned") -> Path:
        return write_tiny_model(self.cli.path.parent, variant, self.folder / "m")

    # ---- Models ----

    def open(self, content: bytes, size: int = 0) -> str:
        return self.run("tokenize", self.write("file", content, size), "-p", "a")

    def folder_with(self, name: str, content: bytes | str, size: int = 0) -> str:
        self.write(self.model() / name, content, size)
        return self.run("run", "m", "-p", "a", "-t", 1)

    def warning(self, name: str, content: Any) -> str:
        self.write(self.model() / name, json.dumps(content))
        return self.ok("run", "m", "-p", "a", "-n", 1, "-t", 1).err

    def configured(self, variant: str, **members: Any) -> Path:
        path = self.model(variant) / "config.json"
        path.write_text(json.dumps(json.loads(path.read_text()) | members))
        return path.parent

    def config(self, variant: str, **members: Any) -> str:
        return self.run("plan", self.configured(variant, **members), "-t", 1)

    def resized(self, variant: str, sizes: dict[int, int], **members: Any) -> Path:
        """With `sizes` replaced in its tensors' shapes. They are a hole, so it can only be planned."""
        path = self.configured(variant, **members) / "model.safetensors"
        content = path.read_bytes()
        tensors = json.loads(content[8 : 8 + int.from_bytes(content[:8], "little")])
        del tensors["__metadata__"]
        end = 0
        for tensor in tensors.values():
            tensor["shape"] = [sizes.get(size, size) for size in tensor["shape"]]
            tensor["data_offsets"] = end, (end := end + 4 * math.prod(tensor["shape"]))
        header = safetensors(tensors)
        return self.write(path, header, len(header) + end).parent

    def tokenizer(self, text: str = "a", vocab: dict[str, int] | None = None, **members: Any) -> str:
        content = json.loads((self.model() / "tokenizer.json").read_text()) | members
        content["model"]["vocab"] |= vocab or {}
        return self.run("tokenize", self.write("tokenizer.json", json.dumps(content)), "-p", text)

    def split_by(self, pattern: str, text: str = "a") -> str:
        split = {"type": "Split", "pattern": {"Regex": pattern}, "behavior": "Isolated", "invert": False}
        bytes_alone = {"type": "ByteLevel", "add_prefix_space": False, "use_regex": False}
        return self.tokenizer(text, pre_tokenizer={"type": "Sequence", "pretokenizers": [split, bytes_alone]})

    def replacing(self, content: str, times: int = 1) -> str:
        replace = {"type": "Replace", "pattern": {"String": "a"}, "content": content}
        return self.tokenizer(normalizer={"type": "Sequence", "normalizers": [replace] * times})

    # ---- Requests ----

    def template(self, source: str, variables: Any = None) -> str:
        path = self.write("template.jinja", source)
        return self.run("template", "--chat-template-file", path, input=json.dumps(variables or {}).encode())

    def schema(self, schema: Any) -> str:
        return self.run("run", self.model(), "-p", "a", "-t", 1, "-jf", self.write("schema", json.dumps(schema)))

    def pattern(self, pattern: str) -> str:
        return self.schema({"type": "string", "pattern": pattern})

    def options(self, *arguments: Any, status: int = 1) -> str:
        return self.run("plan", self.model(), *arguments, status=status)

    @contextlib.contextmanager
    def server(self, model: str | Path = "aligned", *flags: Any) -> Iterator[Server]:
        """Of a variant or a folder. It must still be running afterwards."""
        with Server(self.cli.path, self.model(model) if isinstance(model, str) else model, *flags) as running:
            self.cap(running.process.pid)
            yield running
            assert running.process.poll() is None

    def post(self, path: str, body: Any, headers: dict[str, str] | None = None) -> str:
        with self.server("speech" if "audio" in path else "aligned") as running:
            return describe(running.post(path, body, headers))

    def chat(self, **fields: Any) -> str:
        return self.post("/v1/chat/completions", {"messages": user("a"), "max_tokens": 1} | fields)

    def announce(self, path: str, size: int) -> str:
        return self.post(path, None, {"Content-Length": str(size), "Expect": "100-continue"})

    def form(self, file: bytes | None, **fields: str) -> str:
        return self.post("/v1/audio/transcriptions", multipart(file, **fields), FORM)

    # ---- Downloads ----

    @functools.cached_property
    def hub(self) -> Hub:
        return self.start_hub()

    @property
    def hub_user(self) -> User:
        return User(self.cli.path, self.hub, self.folder)

    def refused_pull(self, repo: str) -> str:
        return self.hub_user.refused("pull", repo, preexec_fn=self.cap)


def describe(answer: Answer) -> str:
    return f"{answer.status} {answer.body.decode()}"
