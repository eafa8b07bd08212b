"""The server's clients go on working: its routes, the fields of its replies, and its metrics."""

import json
import re
from pathlib import Path

import pytest

from ledger import shape
from scripted import SCRIPTS, THINKS, THINKS_AND_CALLS, write_scripted
from serving import FORM, Server, multipart, user
from test_transcribe import LOW

ROOT = Path(__file__).resolve().parents[2]
CITY = {"type": "object", "properties": {"city": {"type": "string"}}}
WEATHER = {"name": "weather", "parameters": CITY}
TOO_LONG = "a " * 2000


def requests_of(prompt):
    """A body for each of the APIs that converse."""
    chat = {"tools": [{"type": "function", "function": WEATHER}], "logprobs": True, "top_logprobs": 1}
    return {
        "/v1/chat/completions": {"messages": user(prompt), "stream_options": {"include_usage": True}} | chat,
        "/v1/responses": {"input": prompt, "tools": [{"type": "function"} | WEATHER]},
        "/v1/messages": {"messages": user(prompt), "tools": [{"name": "weather", "input_schema": CITY}]},
    }


@pytest.fixture(scope="module")
def server(quern, models, tmp_path_factory):
    scripted = write_scripted(tmp_path_factory.mktemp("models") / "scripted", SCRIPTS, context=1024)
    with Server(quern, scripted, models / "speech", "--temp", 0) as running:
        yield running


@pytest.fixture(scope="module")
def routes():
    table = re.findall(r'\{"([A-Z]+)", "(/[^"]*)"', (ROOT / "apps" / "server" / "routes.c").read_text())
    return [(method, start + path) for method, path in table for start in ("", "/v1")]


def test_the_routes(promised, server, routes):
    for method, path in routes:
        filled = path.replace("/models/*", "/models/scripted").replace("/page/*", "/page/style.css")
        assert server.call(method, filled, {} if method == "POST" else None).status in (200, 400), (method, path)
    promised("routes", (f"{method} {path}" for method, path in routes))


def calls():
    """(the path, the body or None, the status that it gets)."""
    for prompt, limit in (THINKS, 99), (THINKS_AND_CALLS, 99), ("Hello", 2), (TOO_LONG, 2):
        for stream in False, True:
            fields = {"stream": stream, "max_tokens": limit, "max_output_tokens": limit}
            bodies = requests_of(prompt) | {"/v1/completions": {"prompt": prompt, "logprobs": 1, "echo": True}}
            yield from ((path, body | fields, 400 if prompt == TOO_LONG else 200) for path, body in bodies.items())

    words = {"timestamp_granularities[]": "word"}
    for fields in {}, {"stream": "true"}, {"response_format": "verbose_json"} | words:
        yield "/v1/audio/transcriptions", multipart(LOW, **fields), 200
    for fields in {}, {"response_format": "verbose_json"}:
        yield "/v1/audio/translations", multipart(LOW, **fields), 200

    yield "/v1/messages/count_tokens", {"messages": user("Hello")}, 200
    yield "/tokenize", {"content": "Hello"}, 200
    yield "/tokenize", {"content": "Hello", "with_pieces": True}, 200
    yield "/detokenize", {"tokens": [65]}, 200
    yield from ((path, None, 200) for path in ("/v1/models", "/v1/models/scripted", "/props", "/health"))
    yield "/absent", None, 404


def test_the_replies(promised, server):
    facts = []
    for path, body, status in calls():
        headers = FORM if isinstance(body, bytes) else None
        answer = server.call("GET" if body is None else "POST", path, body, headers)
        assert answer.status == status, (path, answer.body)
        is_stream = answer.headers["Content-Type"] == "text/event-stream"
        for value in [json.loads(text) for text in answer.data if text != "[DONE]"] if is_stream else [answer.json]:
            facts += shape(f"{path} {'event' if is_stream else status} $", value, maps=("logprobs.top_logprobs[]",))
    promised("replies", facts)


def test_the_metrics(promised, server):
    assert server.get("/health").status == 200
    server.get("/metrics")  # so that one request has ended
    text = server.get("/metrics").body.decode()
    facts = [f"{name} is a {kind}" for name, kind in re.findall(r"^# TYPE (\S+) (\w+)", text, re.MULTILINE)]
    for name, labels in re.findall(r"^([\w:]+)\{(.*)\} ", text, re.MULTILINE):
        facts += [f"{name} has the label {label}" for label in re.findall(r'(\w+)="', labels)]
    promised("metrics", facts)
