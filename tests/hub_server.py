"""A small Hugging Face hub on loopback. Large files are redirected to a second server, as on the real one."""

import hashlib
import json
import os
import ssl
import subprocess
import threading
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from email.message import Message
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Any
from urllib.parse import parse_qs, quote, unquote, urlsplit

PATIENCE = 120  # seconds, for what should take a fraction of one


def is_large(name: str) -> bool:
    return name.endswith((".gguf", ".safetensors"))


def git_id(content: bytes) -> str:
    return hashlib.sha1(b"blob %d\0" % len(content) + content).hexdigest()


def checksum(name: str, content: bytes) -> str:
    return hashlib.sha256(content).hexdigest() if is_large(name) else git_id(content)


def commit_of(files: dict[str, bytes]) -> str:
    return git_id(repr(sorted((name, git_id(content)) for name, content in files.items())).encode())


@dataclass
class Request:
    method: str
    path: str
    headers: Message
    file: str = ""  # set if the answer carries this file's contents


@dataclass
class Reply:
    status: int = 200
    headers: dict[str, str] = field(default_factory=dict)
    body: bytes = b""
    cut_at: int | None = None  # only this much of the body is sent
    hold: bool = False  # the rest of it follows once the hub's `release` is set


Fault = Callable[[Reply], None]


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True
    server: Any

    def do_GET(self) -> None:
        hub = self.server.hub
        reply = hub.answer(Request(self.command, self.path, self.headers))
        self.send_response(reply.status)
        for name, value in {"Content-Length": str(len(reply.body)), **reply.headers}.items():
            self.send_header(name, value)
        self.end_headers()

        if self.command == "GET":
            self.wfile.write(reply.body[: reply.cut_at])
            self.close_connection = reply.cut_at is not None
        if reply.hold:
            hub.release.wait(PATIENCE)
            self.wfile.write(reply.body[reply.cut_at :])

    do_HEAD = do_GET

    def handle(self) -> None:
        with suppress(OSError):  # the client may hang up
            super().handle()

    def log_message(self, *_: Any) -> None:
        pass


class Hub:
    def __init__(self, tls: ssl.SSLContext | None = None) -> None:
        """With `tls` the hub speaks HTTPS, and the server of large files still does not."""
        self.repos: dict[str, dict[str, bytes]] = {}  # the branch main
        self.branches: dict[tuple[str, str], dict[str, bytes]] = {}
        self.tokens: dict[str, str] = {}  # of gated repos
        self.requests: list[Request] = []
        self.faults: dict[str, list[Fault]] = {}  # by file; each download of it takes the next
        self.tamper: Callable[[Request, Reply], None] = lambda request, reply: None
        self.no_listing: Reply | None = None  # what a mirror answers in place of a listing
        self.page_size = 1000
        self.ignores_range = False
        self.release = threading.Event()

        self.servers: list[Any] = [ThreadingHTTPServer(("127.0.0.1", 0), Handler) for _ in range(2)]
        self.url, self.storage_url = (f"http://127.0.0.1:{server.server_port}" for server in self.servers)
        if tls:
            self.servers[0].socket = tls.wrap_socket(self.servers[0].socket, server_side=True)
            self.url = self.url.replace("http:", "https:")
        for server in self.servers:
            server.hub = self
            threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()

    def close(self) -> None:
        self.release.set()
        for server in self.servers:
            server.shutdown()
            server.server_close()

    def downloads(self, name: str) -> list[str | None]:
        """The Range header of each download of a file."""
        return [request.headers["Range"] for request in self.requests if request.file == name]

    def downloaded(self) -> set[str]:
        return {request.file for request in self.requests if request.file}

    def answer(self, request: Request) -> Reply:
        self.requests.append(request)
        reply = self.route(request)
        if self.faults.get(request.file):
            self.faults[request.file].pop(0)(reply)
        self.tamper(request, reply)
        return reply

    def route(self, request: Request) -> Reply:
        parts = [unquote(part) for part in urlsplit(request.path).path.split("/")[1:]]
        is_api = parts[:2] == ["api", "models"]
        if is_api and self.no_listing:
            return self.no_listing
        org, name, action, revision, *rest = parts[2:] if is_api else parts
        repo, file = f"{org}/{name}", "/".join(rest)

        if repo not in self.repos:
            return Reply(401, {"X-Error-Message": "Invalid username or password."})
        files = self.files_at(repo, revision)
        if files is None:
            return Reply(404, {"X-Error-Code": "RevisionNotFound"})
        if action == "tree":
            return self.listing(request, files)
        if action == "revision":
            description = {"id": repo, "sha": commit_of(files), "siblings": [{"rfilename": name} for name in files]}
            return Reply(body=json.dumps(description).encode())
        if action == "storage":
            return self.contents(request, file, files[file], {"ETag": '"' + "5" * 64 + '"'})

        if repo in self.tokens and request.headers["Authorization"] != f"Bearer {self.tokens[repo]}":
            return Reply(403 if request.headers["Authorization"] else 401, {"X-Error-Code": "GatedRepo"})
        return self.resolve(request, repo, files, file)

    def files_at(self, repo: str, revision: str) -> dict[str, bytes] | None:
        if revision in ("main", commit_of(self.repos[repo])):
            return self.repos[repo]
        for (owner, branch), files in self.branches.items():
            if owner == repo and revision in (branch, commit_of(files)):
                return files
        return None

    def listing(self, request: Request, files: dict[str, bytes]) -> Reply:
        entries: list[dict[str, Any]] = []
        for name, content in files.items():
            entries.append({"type": "file", "path": name, "size": len(content), "oid": git_id(content)})
            if is_large(name):
                entries[-1]["lfs"] = {"oid": checksum(name, content), "size": len(content), "pointerSize": 134}

        url = urlsplit(request.path)
        start = int(parse_qs(url.query).get("cursor", ["0"])[0])
        end = start + self.page_size
        link = {"Link": f'<{self.url}{url.path}?cursor={end}>; rel="next"'} if end < len(entries) else {}
        return Reply(headers=link, body=json.dumps(entries[start:end]).encode())

    def resolve(self, request: Request, repo: str, files: dict[str, bytes], file: str) -> Reply:
        commit = {"X-Repo-Commit": commit_of(files)}
        if file not in files:
            return Reply(404, {"X-Error-Code": "EntryNotFound", **commit})
        etag = f'"{checksum(file, files[file])}"'
        if not is_large(file):
            return self.contents(request, file, files[file], {"ETag": etag, **commit})

        location = f"{self.storage_url}/{repo}/storage/{commit_of(files)}/{quote(file)}"
        linked = {"X-Linked-Etag": etag, "X-Linked-Size": str(len(files[file]))}
        return Reply(302, {"Location": location, **linked, **commit}, b"Found")

    def contents(self, request: Request, file: str, content: bytes, headers: dict[str, str]) -> Reply:
        request.file = file if request.method == "GET" else ""
        if not request.headers["Range"] or self.ignores_range:
            return Reply(200, headers, content)
        start = int(request.headers["Range"].removeprefix("bytes=").removesuffix("-"))
        return Reply(
            206, {"Content-Range": f"bytes {start}-{len(content) - 1}/{len(content)}", **headers}, content[start:]
        )


class User:
    """Runs the program against a hub, with a cache and a home of its own."""

    def __init__(self, program: Path, hub: Hub, home: Path) -> None:
        self.program = program
        self.home = home
        self.cache = home / "cache"
        inherited = {
            name: value
            for name, value in os.environ.items()
            if not name.startswith(("HF_", "HUGGING", "XDG_", "TRANSFORMERS_")) and not name.lower().endswith("_proxy")
        }
        self.environment = {**inherited, "HOME": str(home), "HF_HUB_CACHE": str(self.cache), "HF_ENDPOINT": hub.url}

    def start(self, *arguments: str | Path, **options: Any) -> subprocess.Popen[str]:
        pipes: dict[str, Any] = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
        command = [self.program, *arguments]
        return subprocess.Popen(command, env=self.environment, cwd=self.home, encoding="utf-8", **pipes, **options)

    def finish(self, process: subprocess.Popen[str], status: int) -> tuple[str, str]:
        try:
            output, messages = process.communicate(timeout=PATIENCE)
        finally:
            process.kill()
        assert process.returncode == status, messages
        return output, messages

    def run(self, *arguments: str | Path) -> str:
        """The output of a command that succeeds."""
        return self.finish(self.start(*arguments), 0)[0]

    def refused(self, *arguments: str | Path, status: int = 1, **options: Any) -> str:
        """The messages of a command that fails."""
        return self.finish(self.start(*arguments, **options), status)[1]

    def pull(self, name: str) -> Path:
        return Path(self.run("pull", name).strip())

    def reply(self, model: str | Path, *options: str) -> str:
        return self.run("run", model, "-p", "hello", "-n", "8", "--temp", "0", "-t", "1", "--ignore-eos", *options)

    def listed(self) -> dict[str, list[str]]:
        """The other columns of `quern list`, by model."""
        return {line.split()[0]: line.split()[1:] for line in self.run("list").splitlines()[1:]}

    def blobs(self) -> set[str]:
        return {path.name for path in self.cache.glob("*/blobs/*")}
