"""A server as a child process, and clients that time its streamed chat completions."""

import http.client
import json
import socket
import time
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import Any

from processes import BenchError, Process

Body = dict[str, Any]
LONGEST_WAIT_SECONDS = 600


@dataclass(frozen=True)
class Reply:
    first_token_seconds: float
    prompt_tokens: int
    cached_tokens: int
    tokens: int


@dataclass(frozen=True)
class Load:
    replies: list[Reply]
    seconds: float

    @property
    def tokens_per_second(self) -> float:
        """Those of the replies, over a time that includes the prompts."""
        return sum(reply.tokens for reply in self.replies) / self.seconds


def free_port() -> int:
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return int(probe.getsockname()[1])


class Server:
    """`quern serve` or llama-server. It is stopped by a signal between its turns. Its owner must close it."""

    def __init__(self, command: Sequence[object]) -> None:
        self.port = free_port()
        self.process = Process([*command, "--host", "127.0.0.1", "--port", self.port])
        try:
            self.wait_until_ready()
        except BaseException:
            self.close()
            raise
        self.process.hold()

    def connect(self) -> http.client.HTTPConnection:
        return http.client.HTTPConnection("127.0.0.1", self.port, timeout=LONGEST_WAIT_SECONDS)

    def is_ready(self) -> bool:
        connection = self.connect()
        try:
            connection.request("GET", "/health")
            return connection.getresponse().status == 200
        except ConnectionError:
            return False
        finally:
            connection.close()

    def wait_until_ready(self) -> None:
        deadline = time.monotonic() + LONGEST_WAIT_SECONDS
        while not self.is_ready():
            if self.process.child.poll() is not None or time.monotonic() > deadline:
                raise self.process.failure("did not become ready")
            time.sleep(0.1)

    def chat(self, body: Body) -> Reply:
        connection = self.connect()
        try:
            start = time.monotonic()
            streamed = body | {"stream": True, "stream_options": {"include_usage": True}}
            connection.request(
                "POST", "/v1/chat/completions", json.dumps(streamed), {"Content-Type": "application/json"}
            )
            return read_stream(connection.getresponse(), start)
        finally:
            connection.close()

    def turn(self, clients: Sequence[Sequence[Body]]) -> Load:
        """All clients start at once, and each sends its next request when its last reply has ended."""
        self.process.release()
        try:
            with ThreadPoolExecutor(len(clients)) as pool:
                start = time.monotonic()
                replies = list(pool.map(lambda bodies: [self.chat(body) for body in bodies], clients))
                return Load([reply for own in replies for reply in own], time.monotonic() - start)
        finally:
            self.process.hold()

    def close(self) -> None:
        self.process.close()


def read_stream(response: http.client.HTTPResponse, start: float) -> Reply:
    if response.status != 200:
        raise BenchError(f"the server answered {response.status}: {response.read().decode(errors='replace')}")

    first, usage = None, None
    for line in response:
        if line.startswith(b"data: {"):
            chunk = json.loads(line.removeprefix(b"data: "))
            if "error" in chunk:
                raise BenchError(f"a reply failed: {chunk['error']}")
            if first is None and any(choice["delta"].get("content") for choice in chunk["choices"]):
                first = time.monotonic() - start
            usage = chunk.get("usage") or usage

    if first is None or usage is None:
        raise BenchError("a reply had no text, or no usage")
    cached = usage.get("prompt_tokens_details", {}).get("cached_tokens", 0)
    return Reply(first, usage["prompt_tokens"], cached, usage["completion_tokens"])
