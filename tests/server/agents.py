"""What the tests of /v1/responses and /v1/messages share."""

import json
from pathlib import Path
from typing import Any

from serving import Answer, Server, kill_worker

CITY = {
    "type": "object",
    "properties": {"city": {"type": "string"}},
    "required": ["city"],
    "additionalProperties": False,
}
ZONE = {"type": "object", "properties": {"zone": {"type": "string"}}}
UNENFORCEABLE = {"type": "object", "properties": {"tags": {"type": "array", "uniqueItems": True}}}


def named_events(answer: Answer) -> list[dict[str, Any]]:
    """Each event of these APIs has its type as its name."""
    events = [json.loads(text) for text in answer.data]
    lines = answer.body.decode().splitlines()
    assert [line.removeprefix("event: ") for line in lines if line.startswith("event: ")] == [
        event["type"] for event in events
    ]
    return events


def template_input(server: Server, path: str, body: dict[str, Any]) -> list[Any]:
    """[messages, tools, enable_thinking, reasoning_effort], as the scripted model's template gets them."""
    answer = server.post(path, body | {"chat_template_kwargs": {"fail": True}})
    message = answer.json["error"]["message"]
    variables, _ = json.JSONDecoder().raw_decode(message, message.index("[[{"))
    return variables[:4]


def lose_device(serve: Any, model: Path, path: str, body: dict[str, Any]) -> list[dict[str, Any]]:
    """The events of an endless reply, whose worker dies under it."""
    with serve(model, "-dev", "worker", "-c", 1 << 16) as own:
        connection = own.begin("POST", path, body | {"stream": True, "ignore_eos": True})
        response = connection.getresponse()
        kill_worker(own)
        events = named_events(Answer(response.status, response.headers, response.read()))
        connection.close()
    return events


def call_of(id: str, name: str, arguments: str) -> dict[str, Any]:
    return {"id": id, "type": "function", "function": {"name": name, "arguments": arguments}}
