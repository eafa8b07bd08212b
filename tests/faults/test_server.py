"""Fails each allocation, thread, read and write of a running server, on every route."""

import http.client
import json
import os
import re

import pytest

from injection import Injector, Mode, check_reach
from recordings import wav
from scripted import CALLS, SAYS_JSON, THINKS_AND_CALLS, raw_prompt
from serving import Server, multipart, user, wait_until

CITY = {"type": "object", "properties": {"city": {"type": "string"}}}
WEATHER = {"name": "weather", "parameters": CITY}
CHAT = {"messages": user(THINKS_AND_CALLS), "tools": [{"type": "function", "function": WEATHER}], "temperature": 0}
RESPONSE = {
    "instructions": "Be brief.",
    "input": [
        {"type": "function_call", "call_id": "a", "name": "weather", "arguments": "{}"},
        {"type": "function_call_output", "call_id": "a", "output": "Rain"},
        {"role": "user", "content": [{"type": "input_text", "text": THINKS_AND_CALLS}]},
    ],
    "tools": [{"type": "function", **WEATHER}],
    "reasoning": {"effort": "low"},
}
MESSAGE = {
    "system": "Be brief.",
    "messages": [
        {"role": "assistant", "content": [{"type": "tool_use", "id": "a", "name": "weather", "input": {"a": 1.5}}]},
        {"role": "user", "content": [{"type": "tool_result", "tool_use_id": "a", "content": "Rain"}]},
        *user(CALLS),
    ],
    "tools": [{"name": "weather", "input_schema": CITY}],
    "tool_choice": {"type": "auto", "disable_parallel_tool_use": True},
    "thinking": {"type": "enabled", "budget_tokens": 1024},
    "max_tokens": 40,
}
STREAM = {"stream": True}
FORMAT = {"type": "json_schema", "json_schema": {"name": "a", "schema": CITY}}


REQUESTS = {
    "health": ("/health", None),
    "models": ("/v1/models", None),
    "page": ("/", None),
    "metrics": ("/metrics", None),
    "tokenize": ("/tokenize", {"content": "It is", "with_pieces": True}),
    "detokenize": ("/detokenize", {"tokens": [97, 98]}),
    "chat": ("/v1/chat/completions", CHAT | {"chat_template_kwargs": {"a": [1.5]}, "stop": ["never"]}),
    "chat-stream": ("/v1/chat/completions", CHAT | STREAM | {"stream_options": {"include_usage": True}}),
    "schema": ("/v1/chat/completions", {"messages": user(SAYS_JSON), "response_format": FORMAT, "max_tokens": 3}),
    "completions": ("/v1/completions", {"prompt": raw_prompt("x"), "n": 2, "logprobs": 1, "echo": True, "seed": 1}),
    "completions-stream": ("/v1/completions", STREAM | {"prompt": raw_prompt("x"), "logit_bias": {"97": -1}}),
    "responses": ("/v1/responses", RESPONSE),
    "responses-stream": ("/v1/responses", RESPONSE | STREAM),
    "messages": ("/v1/messages", MESSAGE),
    "messages-stream": ("/v1/messages", MESSAGE | STREAM),
    "count-tokens": ("/v1/messages/count_tokens", MESSAGE),
    "audio": (
        "/v1/audio/transcriptions",
        multipart(wav(), response_format="verbose_json", timestamp_granularities="word"),
    ),
    "audio-stream": ("/v1/audio/transcriptions", multipart(wav(), stream="true")),
    "audio-cues": ("/v1/audio/translations", multipart(wav(), response_format="srt")),
}

VARYING = re.compile(r"(^|_)id$|^created|_at$|^timings$|^sequence_number$|cache|^input_tokens$")
FRAMING = {"Content-Length", "Transfer-Encoding"}  # a stream that has ended before it starts has a length
PIECES = {"content", "reasoning_content", "arguments", "text", "delta", "thinking", "partial_json"}


def gather(value, path, found):
    """By path: a text that comes in pieces, joined, or else the set of values."""
    if isinstance(value, dict):
        for key, member in value.items():
            if not VARYING.search(key):
                gather(member, (*path, key), found)
    elif isinstance(value, list):
        for index, item in enumerate(value):
            gather(item, (*path, index), found)
    elif isinstance(value, str) and path[-1] in PIECES:
        found[path] = found.get(path, "") + value
    else:
        found.setdefault((*path, "values"), set()).add(value)


def essence(path, answer):
    """What must be the same each time, or None for an error that the client can see."""
    kind = answer.headers.get("Content-Type", "")
    if answer.status >= 500:
        assert "json" not in kind or answer.json["error"]["message"]
        return None

    found = {"status": answer.status, "headers": set(answer.headers) - FRAMING}
    if kind == "text/event-stream":
        events = [{"done": True} if data == "[DONE]" else json.loads(data) for data in answer.data]
        if any(event.get("error") or event.get("type") in ("error", "response.failed") for event in events):
            return None
        for event in events:
            event.get("message", {}).pop("usage", None)  # that of the moment when the stream starts
            gather(event, (event.get("type"),), found)
    elif kind == "application/json":
        gather(answer.json, (), found)
    else:
        found["body"] = (
            re.sub(rb'(?m)^.*code="\d+".*\n| [-+.e\d]+$', b"", answer.body) if path == "/metrics" else answer.body
        )
    return found


def ask(server, path, body):
    headers = {"Connection": "close"}
    if isinstance(body, bytes):
        headers["Content-Type"] = "multipart/form-data; boundary=cut"
    try:
        return essence(path, server.call("GET" if body is None else "POST", path, body, headers))
    except (ConnectionError, http.client.IncompleteRead):
        return None


def holdings(server):
    """Files and threads. LeakSanitizer looks at the memory when the server ends."""
    return [len(os.listdir(f"/proc/{server.process.pid}/{folder}")) for folder in ("fd", "task")]


@pytest.fixture(scope="module")
def injector(build_dir, quern, tmp_path_factory):
    made = Injector(build_dir, tmp_path_factory.mktemp("control") / "server", depth=6)
    made.take_library_calls_as_one(quern)
    return made


@pytest.fixture(scope="module")
def server(quern, injector, scripted, tiny):
    with Server(quern, tiny("speech"), scripted, "--temp", 0, variables=injector.environment) as running:
        running.at_rest = holdings(running)
        yield running


@pytest.mark.parametrize("name", REQUESTS)
def test_a_fault_gives_an_error_or_the_right_answer(server, injector, name):
    expected = ask(server, *REQUESTS[name])
    assert expected["status"] == 200, expected
    with injector.armed(Mode.SURVEY):
        assert ask(server, *REQUESTS[name]) == expected

    trials, struck = injector.trials(), 0
    for mode, point in trials:
        try:
            with injector.armed(mode, point):
                found = ask(server, *REQUESTS[name])
            struck += injector.has_struck
            assert found == expected or (found is None and injector.has_struck and mode != Mode.PARTIAL)
            assert found or ask(server, "/health", None)["status"] == 200
        except Exception as failure:
            failure.add_note(f"{injector.place}\n{server.log[-4000:]}")
            raise

    if "stream" not in name:  # whose calls depend on how far the reply is when the stream starts
        check_reach(len(trials), struck)
    assert ask(server, *REQUESTS[name]) == expected
    wait_until(lambda: holdings(server) == server.at_rest)
