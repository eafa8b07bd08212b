"""/v1/chat/completions, whole and streamed."""

import pytest

from chatting import chat
from scripted import ANSWER, SPLITS, THINKING, THINKS
from serving import user

both_ways = pytest.mark.parametrize("stream", [False, True])


def test_the_official_client_gets_the_answer(client):
    reply = client.chat.completions.create(model="any name", messages=user("Hi"))
    assert (reply.choices[0].message.content, reply.choices[0].finish_reason) == (ANSWER, "stop")
    prompt = len("user\nHi\nassistant\n") + 3
    assert (reply.model, reply.usage.prompt_tokens, reply.usage.completion_tokens) == ("scripted", prompt, 9)


def test_the_official_client_streams_it(client):
    with client.chat.completions.stream(
        model="", messages=user("Hi"), stream_options={"include_usage": True}
    ) as events:
        reply = events.get_final_completion()
    assert (reply.choices[0].message.content, reply.usage.completion_tokens) == (ANSWER, 9)


@both_ways
def test_reasoning_comes_apart_from_the_answer(server, conforms, stream):
    reply = chat(server, conforms, THINKS, stream=stream)
    assert (reply.reasoning, reply.text) == (THINKING, "It is four.")


@both_ways
def test_every_piece_is_whole_characters(server, conforms, stream):
    assert chat(server, conforms, SPLITS, stream=stream).text == "a武b\ufffdc\0\u2028"
