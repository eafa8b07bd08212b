"""The load of scripts/soak-server. Every reply is known beforehand: it is the scripted model's, or what the same
request got from the idle server. An answer that takes longer than PATIENCE is a hang."""

import argparse
import io
import json
import math
import os
import random
import socket
import statistics
import struct
import sys
import tempfile
import threading
import time
import traceback
import wave
from array import array
from collections import Counter
from contextlib import suppress
from pathlib import Path
from typing import Any

from scripted import ANSWER, CALLS_TWICE, SAYS_JSON, SCRIPTS, THINKS, raw_prompt, write_scripted
from serving import FORM, RUNNING, Answer, Server, finish, multipart, user, wait_until
from tiny_files import write_tiny_model

CLIENTS = 12
SETTLING_SECONDS = 200  # in a shorter run, the swings of caches and pools look like growth
PARAMETERS = {"type": "object"}
TOOLS = [{"type": "function", "function": {"name": name, "parameters": PARAMETERS}} for name in ("weather", "time")]
CALLED = 'Both:weather{"city": "Oslo"}time{"zone": "CET"}'

# Where the replies of all the APIs, whole and streamed, have what the model said.
SAYING = {"content", "reasoning_content", "text", "thinking", "name", "arguments", "partial_json", "delta"}


def said(value: Any, key: str = "") -> str:
    if isinstance(value, dict):
        names = sorted(value, key=lambda name: name != "reasoning_content")
        return "".join(said(value[name], name) for name in names if name not in ("tools", "logprobs"))
    if isinstance(value, list):
        return "".join(map(said, value))
    return value if isinstance(value, str) and key in SAYING else ""


def text_of(answer: Answer) -> str:
    assert answer.status == 200, answer.body[:500]
    if answer.headers["Content-Type"] == "application/json":
        return said(answer.json)
    events = [json.loads(data) for data in answer.data if data != "[DONE]"]
    assert answer.data[-1] == "[DONE]" or events[-1]["type"] in ("message_stop", "response.completed"), answer.data[-1]

    # The other events of /v1/responses repeat its deltas.
    kinds = [event.get("type", "") for event in events]
    pairs = zip(events, kinds, strict=True)
    return "".join(said(event) for event, kind in pairs if not kind.startswith("response.") or kind.endswith(".delta"))


def upload(seconds: int) -> bytes:
    tone = [int(9000 * math.sin(index / 4) * (index % 2000 < 1200)) for index in range(8000)]
    buffer = io.BytesIO()
    with wave.open(buffer, "wb") as file:
        file.setparams((1, 2, 8000, 0, "NONE", ""))
        file.writeframes(array("h", tone) * seconds)
    return multipart(buffer.getvalue())


def any_value(chance: random.Random, depth: int = 0) -> Any:
    plain = [None, True, -1, 0, 3, 2**31, 10**30, 0.5, "", "text", "function", "\0", "\ud800", "<|im_end|>", [], {}]
    if depth > 1 or chance.random() < 0.8:
        return chance.choice(plain)
    return chance.choice([[any_value(chance, depth + 1)], {"type": any_value(chance, depth + 1)}])


def spoil(chance: random.Random, value: Any) -> Any:
    """A copy with one part replaced."""
    if not value or not isinstance(value, dict | list) or chance.random() < 0.15:
        return any_value(chance)
    copy = value.copy()
    key = chance.choice(list(copy)) if isinstance(copy, dict) else chance.randrange(len(copy))
    copy[key] = spoil(chance, copy[key])
    return copy


class Load:
    def __init__(self, server: Server) -> None:
        self.server = server
        self.recording = upload(2)
        self.known: list[tuple[str, dict[str, Any], str]] = []  # a path, a body, and what it must say
        for stream in (False, True):
            self.add_scripted(stream)
        for seed in range(48):
            body = {"model": ("dense", "hybrid")[seed % 2], "seed": seed, "temperature": 1.2, "max_tokens": 8 + seed}
            body |= {"messages": user(f"{seed % 3} shared. " * (seed % 7 * 8) + str(seed)), "logprobs": seed % 5 == 0}
            text = text_of(server.post("/v1/chat/completions", body | {"cache_prompt": False}))
            self.known.append(("/v1/chat/completions", body | {"stream": seed % 4 < 2}, text))
        self.transcripts = {
            path: text_of(server.post(path, self.recording, FORM))
            for path in ("/v1/audio/transcriptions", "/v1/audio/translations")
        }

    def add_scripted(self, stream: bool) -> None:
        chat, thought = "/v1/chat/completions", "Let me see. It is four."
        schema = {"type": "object", "properties": {"city": {"type": "string"}, "days": {"type": "integer"}}}
        cases = [
            (chat, {"messages": user([{"type": "text", "text": "Hi"}]), "stop": ["never"]}, ANSWER),
            (chat, {"messages": user(THINKS), "logprobs": True, "top_logprobs": 2, "logit_bias": {"1": 1}}, thought),
            (chat, {"messages": user(CALLS_TWICE), "tools": TOOLS, "tool_choice": "auto"}, CALLED),
            (chat, {"messages": user(SAYS_JSON), "json_schema": schema}, '{"city": "Lima", "days": 3}'),
            (chat, {"messages": user("Hi"), "n": 3, "max_tokens": 1}, "It is" * 3),
            ("/v1/completions", {"prompt": [raw_prompt("")], "echo": True, "logprobs": 1}, raw_prompt("") + ANSWER),
            ("/v1/responses", {"input": user("Hi"), "instructions": "Be brief."}, ANSWER),
            ("/v1/messages", {"messages": user(THINKS), "system": "Be brief.", "max_tokens": 99}, thought),
        ]
        self.known += [(path, body | {"model": "scripted", "stream": stream}, text) for path, body, text in cases] * 3

    def ask(self, chance: random.Random) -> None:
        path, body, expected = chance.choice(self.known)
        text = text_of(self.server.post(path, body))
        assert text == expected, (body, text, expected)

    def transcribe(self, chance: random.Random) -> None:
        path, expected = chance.choice(list(self.transcripts.items()))
        assert text_of(self.server.post(path, self.recording, FORM)) == expected

    def look(self, chance: random.Random) -> None:
        path = chance.choice(["/", "/health", "/metrics", "/props", "/v1/models", "/v1/models/dense"])
        assert self.server.get(path).status == 200
        text = "".join(chance.choices("ab é武\0\n", k=chance.randrange(200)))
        tokens = self.server.post("/tokenize", {"content": text}).json["tokens"]
        assert tokens == list(text.encode())
        assert self.server.post("/detokenize", {"tokens": tokens}).json["content"] == text
        assert self.server.post("/v1/messages/count_tokens", {"messages": user("Hi")}).json["input_tokens"] == 21

    def leave(self, chance: random.Random) -> None:
        """At any point of a long prompt, a long reply or a transcription, by a close or by a reset."""
        path, body, _ = chance.choice(self.known)
        long = {
            "messages": user(f"{chance.random()} " * chance.randrange(1, 90)),
            "ignore_eos": True,
            "max_tokens": 900,
        }
        if chance.random() < 0.05:
            connection = self.server.begin("POST", "/v1/audio/transcriptions", upload(40), FORM)
        else:
            connection = self.server.begin("POST", path, body | long)
        time.sleep(chance.choice([0, 0.002, 0.02, 0.2]) * chance.random())
        if chance.random() < 0.5:
            connection.sock.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
        connection.close()

    def lag(self, chance: random.Random) -> None:
        body = {"model": "scripted", "messages": user("Hi"), "stream": True, "ignore_eos": True, "max_tokens": 400}
        connection = self.server.begin_lagging("/v1/chat/completions", body | {"logprobs": True, "top_logprobs": 100})
        time.sleep(3 * chance.random())
        if chance.random() < 0.5:
            assert text_of(finish(connection)) == ANSWER * 50
        connection.close()

    def send_wrong_fields(self, chance: random.Random) -> None:
        path, body, _ = chance.choice(self.known)
        path = chance.choice([path] * 12 + ["/tokenize", "/detokenize", "/v1/messages/count_tokens"])
        answer = self.server.post(path, json.dumps(spoil(chance, body)).encode())
        assert answer.status == 200 or (answer.status in (400, 404) and answer.json["error"]["message"]), answer.body

    def send_wrong_bytes(self, chance: random.Random) -> None:
        path, body, _ = chance.choice(self.known)
        data, headers = bytearray(json.dumps(body).encode()), {}
        if chance.random() < 0.1:
            path, data, headers = "/v1/audio/transcriptions", bytearray(self.recording), FORM
        for _ in range(chance.randrange(1, 4)):
            place = chance.randrange(min(len(data), 200))
            data[place : place + chance.randrange(3)] = bytes([chance.choice(b'\0"\\{}[],:-1u\xff\r')])
        answer = self.server.post(path, bytes(data), headers)
        assert answer.status == 200 or (answer.status in (400, 404) and answer.json["error"]["message"]), answer.body

    def send_wrong_http(self, chance: random.Random) -> None:
        start = b"POST /v1/chat/completions HTTP/1.1\r\nHost: localhost\r\n"
        endings = [b"Content-Length: 99\r\n\r\n{", b"Content-Length: -1\r\n\r\n", b"Origin: \xff\r\n\r\n", b"A"]
        endings += [b"Transfer-Encoding: chunked\r\n\r\nzz\r\n", b"Content-Length: 99999999999\r\n\r\n", b": \r\n\r\n"]
        with self.server.socket() as raw, suppress(ConnectionError):
            raw.sendall(chance.choice([start + chance.choice(endings), chance.randbytes(60) + b"\r\n\r\n"]))
            time.sleep(0.01)


WEIGHTS = {
    Load.ask: 40,
    Load.transcribe: 1,
    Load.look: 4,
    Load.leave: 15,
    Load.lag: 1,
    Load.send_wrong_fields: 12,
    Load.send_wrong_bytes: 8,
    Load.send_wrong_http: 4,
}


def run_client(load: Load, seed: int, end: float, done: Counter[str], failures: list[str]) -> None:
    """Neighbouring seeds begin with different actions, so that even the shortest run has them all."""
    chance = random.Random(seed)
    action = list(WEIGHTS)[seed % len(WEIGHTS)]
    try:
        while not done or (time.monotonic() < end and not failures):
            action(load, chance)
            done[action.__name__] += 1
            [action] = chance.choices(list(WEIGHTS), list(WEIGHTS.values()))
    except Exception:
        failures.append(traceback.format_exc())


def resident_mib(server: Server) -> float:
    return int(Path(f"/proc/{server.process.pid}/statm").read_text().split()[1]) * os.sysconf("SC_PAGE_SIZE") / 2**20


def open_files(server: Server) -> int:
    return len(os.listdir(f"/proc/{server.process.pid}/fd"))


def soak(server: Server, seconds: int, seed: int) -> None:
    files = open_files(server)
    load = Load(server)
    end = time.monotonic() + seconds
    counts: list[Counter[str]] = [Counter() for _ in range(CLIENTS)]
    failures: list[str] = []
    clients = [
        threading.Thread(target=run_client, args=(load, seed + number, end, done, failures), daemon=True)
        for number, done in enumerate(counts)
    ]
    for client in clients:
        client.start()
    samples = []
    while time.monotonic() < end and not failures:
        samples.append(resident_mib(server))
        time.sleep(seconds / 400)
    for client in clients:
        client.join()

    done = sum(counts, Counter())
    print(", ".join(f"{name} {count}" for name, count in done.most_common()))
    assert not failures, f"{failures[0]}\n{server.log[-4000:]}"
    wait_until(lambda: server.metric("quern_requests") + server.metric(RUNNING) == 0)
    wait_until(lambda: server.metric("quern_body_bytes") + server.metric("quern_upload_bytes") == 0)
    wait_until(lambda: open_files(server) <= files)
    if seconds >= SETTLING_SECONDS:
        check_memory(server, samples, done.total())
    else:
        print(f"Growth in memory is not judged in under {SETTLING_SECONDS} s.")


def check_memory(server: Server, samples: list[float], actions: int) -> None:
    # The first half fills the prefix caches and the allocator's pools.
    size = len(samples) // 8
    eighths = [statistics.median(samples[part * size :][:size]) for part in range(8)]
    print("Resident MiB in each eighth:", *(f"{value:.0f}" for value in eighths))

    # A sanitizer keeps a record of every thread that there has been, and each connection has one.
    is_sanitized = "san.so" in Path(f"/proc/{server.process.pid}/maps").read_text()
    records = actions / 2 / 1024 if is_sanitized else 0
    assert min(eighths[-2:]) <= 1.05 * max(eighths[:4]) + 4 + records, "memory grows"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("program", type=Path)
    parser.add_argument("seconds", type=int)
    parser.add_argument("--seed", type=int, default=random.randrange(1 << 30))
    arguments = parser.parse_args()
    print(f"Seed {arguments.seed}", file=sys.stderr)

    # ASan holds 256 MiB of freed memory by default, which would take minutes to fill and look like growth.
    os.environ["ASAN_OPTIONS"] = "quarantine_size_mb=32:" + os.environ.get("ASAN_OPTIONS", "")
    with tempfile.TemporaryDirectory() as folder:
        models = [write_scripted(Path(folder, "scripted"), SCRIPTS)]
        for name, recipe in (("dense", "aligned"), ("hybrid", "qwen35"), ("speech", "speech")):
            models.append(Path(folder, name))
            write_tiny_model(arguments.program.parent, recipe, models[-1])
        flags = ["-dev", "cpu", "-c", 2048, "-n", 300, "-np", 4, "-ub", 128, "-t", 2, "--sse-ping-interval", 1]
        with Server(arguments.program, *models, *flags) as server:
            soak(server, arguments.seconds, arguments.seed)
    print("No wrong reply, hang or sanitizer report.")


if __name__ == "__main__":
    main()
