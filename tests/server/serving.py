"""Starts `quern serve` on a free port of this machine, and talks to it. It needs only the standard library."""

import http.client
import json
import os
import signal
import socket
import subprocess
import tempfile
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

PATIENCE = 60  # seconds; only a hang takes this long

# With this context, this text completion runs until its client leaves.
LONG_CONTEXT = ("-c", 1 << 20)
ENDLESS = {"prompt": "a", "ignore_eos": True}

RUNNING, WAITING = "llamacpp:requests_processing", "llamacpp:requests_deferred"
FORM = {"Content-Type": "multipart/form-data; boundary=cut"}


def wait_until(condition: Callable[[], Any]) -> None:
    end = time.monotonic() + PATIENCE
    while not condition():
        assert time.monotonic() < end, "it never happened"
        time.sleep(0.01)


@dataclass
class Answer:
    status: int
    headers: http.client.HTTPMessage
    body: bytes

    @property
    def json(self) -> Any:
        return json.loads(self.body.decode())

    @property
    def data(self) -> list[str]:
        """The data of a stream's events."""
        assert (self.status, self.headers["Content-Type"]) == (200, "text/event-stream"), self.body
        assert self.body.endswith(b"\n\n")
        return [line.removeprefix("data: ") for line in self.body.decode().splitlines() if line.startswith("data: ")]


class Server:
    """Use it in a `with`, which ends it with SIGTERM and fails unless it exits cleanly."""

    def __init__(self, program: Path, *arguments: Any, waits: bool = True, **options: Any) -> None:
        environment = {name: value for name, value in os.environ.items() if not name.startswith("HF_")}
        self.errors = tempfile.TemporaryFile()  # noqa: SIM115
        self.process = subprocess.Popen(
            [str(word) for word in (program, "serve", "--offline", "--port", 0, "-t", 1, *arguments)],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=self.errors,
            env=environment | options.pop("variables", {}),
            **options,
        )
        assert self.process.stdout
        self.url = self.process.stdout.readline().decode().strip()
        assert self.url.startswith("http://"), self.log
        self.port = int(self.url.rpartition(":")[2])
        if waits:
            self.wait_until_ready()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, failure: type[BaseException] | None, *_: object) -> None:
        was_ended = self.process.returncode is not None
        try:
            self.process.send_signal(signal.SIGKILL if failure else signal.SIGTERM)
            self.process.communicate(timeout=PATIENCE)
        finally:
            self.process.kill()
        log = self.log
        self.errors.close()
        assert "Sanitizer" not in log and "runtime error" not in log, log
        assert failure or was_ended or self.process.returncode == 0, log

    @property
    def log(self) -> str:
        return os.pread(self.errors.fileno(), 1 << 24, 0).decode()

    def wait_until_ready(self) -> None:
        wait_until(lambda: "Serving at" in self.log or self.process.poll() is not None)
        assert self.process.poll() is None, self.log

    def finish_loading(self, template: str) -> None:
        """For one that was started with `--chat-template-file -`, and so waits for its standard input."""
        assert self.process.stdin
        self.process.stdin.write(template.encode())
        self.process.stdin.close()
        self.process.stdin = None
        self.wait_until_ready()

    def connection(self) -> http.client.HTTPConnection:
        return http.client.HTTPConnection("127.0.0.1", self.port, timeout=PATIENCE)

    def socket(self) -> socket.socket:
        return socket.create_connection(("127.0.0.1", self.port), timeout=PATIENCE)

    def begin(
        self, method: str, path: str, body: Any = None, headers: dict[str, str] | None = None
    ) -> http.client.HTTPConnection:
        """Sends a request and leaves its answer unread. A dict is sent as JSON."""
        connection = self.connection()
        connection.request(method, path, json.dumps(body).encode() if isinstance(body, dict) else body, headers or {})
        return connection

    def begin_lagging(self, path: str, body: dict[str, Any]) -> http.client.HTTPConnection:
        """The same with a small buffer, so that the server soon waits for the answer to be read."""
        connection = self.connection()
        connection.sock = socket.socket()
        connection.sock.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 4096)
        connection.sock.settimeout(PATIENCE)
        connection.sock.connect(("127.0.0.1", self.port))
        connection.request("POST", path, json.dumps(body))
        return connection

    def call(self, method: str, path: str, body: Any = None, headers: dict[str, str] | None = None) -> Answer:
        return finish(self.begin(method, path, body, headers))

    def get(self, path: str, headers: dict[str, str] | None = None) -> Answer:
        return self.call("GET", path, None, headers)

    def post(self, path: str, body: Any, headers: dict[str, str] | None = None) -> Answer:
        return self.call("POST", path, body, headers)

    def metric(self, name: str) -> float:
        """The sum of the samples that start so."""
        lines = self.get("/metrics").body.decode().splitlines()
        return sum(float(line.rpartition(" ")[2]) for line in lines if line.startswith((f"{name} ", f"{name}{{")))


def finish(connection: http.client.HTTPConnection) -> Answer:
    try:
        response = connection.getresponse()
        return Answer(response.status, response.headers, response.read())
    finally:
        connection.close()


def is_closed(raw: socket.socket) -> bool:
    """Waits for the server's next word, and says whether it was to close the connection."""
    try:
        return raw.recv(1) == b""
    except ConnectionError:
        return True


def worker_of(server: Server) -> int:
    [worker] = Path(f"/proc/{server.process.pid}/task/{server.process.pid}/children").read_text().split()
    return int(worker)


def kill_worker(server: Server) -> None:
    os.kill(worker_of(server), signal.SIGKILL)


def multipart(file: bytes | None, **fields: Any) -> bytes:
    """A body for the headers FORM."""
    parts = [(name, str(value).encode()) for name, value in fields.items()]
    if file is not None:
        parts.append(("file", file))
    head = '--cut\r\nContent-Disposition: form-data; name="{}"\r\n\r\n'
    return b"".join(head.format(name).encode() + value + b"\r\n" for name, value in parts) + b"--cut--\r\n"


def user(content: Any) -> list[dict[str, Any]]:
    return [{"role": "user", "content": content}]
