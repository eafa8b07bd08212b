"""A chat completion, whole or streamed, checked against the specification and brought to one form."""

import json
from dataclasses import dataclass, field
from typing import Any

import pytest

from serving import Answer, Server, user

CHAT = "/v1/chat/completions"
BOTH_WAYS = pytest.mark.parametrize("stream", [False, True], ids=["whole", "streamed"])


@dataclass
class Choice:
    text: str = ""
    reasoning: str = ""
    calls: list[dict[str, Any]] = field(default_factory=list)
    scores: list[dict[str, Any]] = field(default_factory=list)
    finish: str | None = None
    usage: Any = field(default=None, compare=False)

    @property
    def functions(self) -> list[tuple[str, Any]]:
        return [(call["function"]["name"], json.loads(call["function"]["arguments"])) for call in self.calls]

    def add(self, choice: dict[str, Any]) -> None:
        assert self.finish is None, "something follows the finish"
        part = choice["delta"] if "delta" in choice else choice["message"]
        self.text += part.get("content") or ""
        self.reasoning += part.get("reasoning_content") or ""
        self.scores += choice["logprobs"]["content"] if choice["logprobs"] else []
        self.finish = choice["finish_reason"]
        for call in part.get("tool_calls", []):
            if "id" in call:
                assert call.pop("index", len(self.calls)) == len(self.calls)
                self.calls.append(call)
            else:
                self.calls[call["index"]]["function"]["arguments"] += call["function"]["arguments"]


def choices_of(answer: Answer, conforms: Any) -> list[Choice]:
    assert answer.status == 200, answer.body
    if answer.headers["Content-Type"] == "application/json":
        parts = [conforms(answer.json, "CreateChatCompletionResponse")]
    else:
        *data, last = answer.data
        assert last == "[DONE]"
        parts = [conforms(json.loads(text), "CreateChatCompletionStreamResponse") for text in data]
    assert len({part["id"] for part in parts}) == 1

    choices: dict[int, Choice] = {}
    for part in parts:
        for choice in part["choices"]:
            choices.setdefault(choice["index"], Choice(usage=parts[-1].get("usage"))).add(choice)
    assert all(choice.finish for choice in choices.values())
    return [choices[index] for index in range(len(choices))]


def chat_body(messages: Any, **fields: Any) -> dict[str, Any]:
    """`messages` may be one user's text."""
    messages = user(messages) if isinstance(messages, str) else messages
    return {"messages": messages, "stream_options": {"include_usage": True}} | fields


def chat(server: Server, conforms: Any, messages: Any, **fields: Any) -> Choice:
    [choice] = choices_of(server.post(CHAT, chat_body(messages, **fields)), conforms)
    return choice


def refusal(answer: Answer, conforms: Any, status: int = 400) -> dict[str, Any]:
    assert (answer.status, answer.headers["Content-Type"]) == (status, "application/json"), answer.body[:500]
    error: dict[str, Any] = conforms(answer.json, "ErrorResponse")["error"]
    return error


def variables(server: Server, conforms: Any, messages: Any, **fields: Any) -> dict[str, Any]:
    """What the scripted model's template was given."""
    fields["chat_template_kwargs"] = {"fail": True} | fields.get("chat_template_kwargs", {})
    message = refusal(server.post(CHAT, chat_body(messages, **fields)), conforms)["message"]
    values = json.JSONDecoder().raw_decode(message, message.index("[["))[0]
    return dict(zip(["messages", "tools", "enable_thinking", "reasoning_effort", "fail"], values, strict=True))
