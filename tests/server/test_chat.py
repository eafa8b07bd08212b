"""/v1/chat/completions, whole and streamed."""

import json
import math

import openai
import pytest

from chatting import BOTH_WAYS, CHAT, chat, chat_body, choices_of, refusal, variables
from scripted import ANSWER, SCRIPTS, SPLITS, THINKING, THINKS
from serving import user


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


@BOTH_WAYS
def test_reasoning_comes_apart_from_the_answer(server, conforms, stream):
    reply = chat(server, conforms, THINKS, stream=stream)
    assert (reply.reasoning, reply.text) == (THINKING, "It is four.")


@BOTH_WAYS
def test_every_piece_is_whole_characters(server, conforms, stream):
    assert chat(server, conforms, SPLITS, stream=stream).text == "a武b\ufffdc\0\u2028"


@BOTH_WAYS
def test_reasoning_can_stay_in_the_content(server, conforms, stream):
    reply = chat(server, conforms, THINKS, stream=stream, reasoning_format="none")
    assert (reply.reasoning, reply.text) == ("", SCRIPTS[THINKS])


@BOTH_WAYS
@pytest.mark.parametrize(
    ("stop", "text"),
    [
        ("sunny in Pa", "It is "),  # spans tokens
        (["nowhere", "\n"], "It is sunny in Paris?"),  # begins inside one
        (["C. And", ""], ANSWER),  # the reply ends on its start
    ],
)
def test_a_reply_ends_before_a_stop_string(server, conforms, stream, stop, text):
    reply = chat(server, conforms, "Hi", stream=stream, stop=stop)
    assert (reply.text, reply.finish) == (text, "stop")


@BOTH_WAYS
@pytest.mark.parametrize(
    "limits",
    [{"max_tokens": 2}, {"max_completion_tokens": 2.0}, {"n_predict": 2, "max_tokens": -1}]
    + [{"max_tokens": 1 << 40, "max_completion_tokens": 2}],
)
def test_each_name_of_the_limit_counts(server, conforms, stream, limits):
    reply = chat(server, conforms, "Hi", stream=stream, **limits)
    assert (reply.text, reply.finish, reply.usage["completion_tokens"]) == ("It is sunny", "length", 2)


def test_the_end_can_be_ignored(server, conforms):
    assert chat(server, conforms, "Hi", ignore_eos=True, max_tokens=17).text == f"{ANSWER}{ANSWER}It is"


@pytest.mark.parametrize("bias", [{"33": 1000}, [[33, 1000]], {"!": 1000}, [["!", 1e300], [34, False]]])
def test_a_bias_changes_the_choice(server, conforms, bias):
    assert chat(server, conforms, "Hi", logit_bias=bias, max_tokens=3).text == "!!!"


def test_a_failure_in_the_first_step_has_its_status_in_a_stream_too(server, conforms):
    tokens = range(server.get("/v1/models").json["data"][0]["meta"]["n_vocab"])
    answer = server.post(CHAT, chat_body("Hi", stream=True, logit_bias=[[token, False] for token in tokens]))
    assert "ban every token" in refusal(answer, conforms)["message"]


@pytest.mark.parametrize("wants_usage", [False, True])
def test_the_last_chunk_has_the_timings_and_any_usage(server, wants_usage):
    body = chat_body(THINKS, stream=True, stream_options={"include_usage": wants_usage})
    first, *middle, last = map(json.loads, server.post(CHAT, body).data[:-1])
    assert first["choices"][0]["delta"]["role"] == "assistant"
    assert not any("usage" in chunk or "timings" in chunk for chunk in (first, *middle))
    assert ("usage" in last, last["choices"] == []) == (wants_usage, wants_usage)

    timings = last["timings"]
    assert (timings["cache_n"] + timings["prompt_n"], timings["predicted_n"]) == (20, 9)
    assert timings["predicted_per_second"] == pytest.approx(8000 / timings["predicted_ms"])


@BOTH_WAYS
def test_scores_spell_the_reply_in_bytes(server, conforms, stream):
    scores = chat(server, conforms, SPLITS, stream=stream, logprobs=True, top_logprobs=3).scores
    assert [bytes(score["bytes"]) for score in scores] == SCRIPTS[SPLITS]
    for score in scores:
        assert [top["id"] for top in score["top_logprobs"]][:1] == [score["id"]] and len(score["top_logprobs"]) == 3
        assert math.exp(score["logprob"]) == pytest.approx(1)


@BOTH_WAYS
def test_each_choice_is_what_its_seed_gives_alone(random_server, conforms, stream):
    fields = {"max_tokens": 12, "temperature": 1.5, "logprobs": True}
    choices = choices_of(random_server.post(CHAT, chat_body("Hi", n=3, seed=7, stream=stream, **fields)), conforms)
    assert choices == [chat(random_server, conforms, "Hi", seed=seed, **fields) for seed in (7, 8, 9)]
    assert len({choice.text for choice in choices}) == 3
    assert (choices[0].usage["prompt_tokens"], choices[0].usage["completion_tokens"]) == (21, 36)


def test_further_choices_do_not_compute_the_prompt_again(random_server, conforms):
    before = random_server.metric("llamacpp:prompt_tokens_total")
    assert len(choices_of(random_server.post(CHAT, chat_body("q" * 600, n=8, max_tokens=200, stop="a")), conforms)) == 8
    assert 600 < random_server.metric("llamacpp:prompt_tokens_total") - before < 1200


@pytest.mark.parametrize(
    ("fields", "expected"),
    [
        ({}, (None, None)),
        ({"reasoning_effort": "none"}, (False, None)),
        ({"reasoning_effort": "high"}, (True, "high")),
        ({"reasoning": {"effort": "low"}}, (True, "low")),
        ({"reasoning": {"enabled": False}}, (False, None)),
        ({"reasoning_effort": "low", "chat_template_kwargs": {"enable_thinking": False}}, (False, "low")),
    ],
)
def test_the_template_learns_how_much_to_think(server, conforms, fields, expected):
    given = variables(server, conforms, "Hi", **fields)
    assert (given["enable_thinking"], given["reasoning_effort"]) == expected


def test_any_character_reaches_the_template(server, conforms):
    text = "\0 \U0001d800 \U0001f600 \\u0041 / é"
    assert variables(server, conforms, f"{text} \ud83d.")["messages"] == user(f"{text} \ufffd.")


def test_an_integer_beyond_64_bits_keeps_its_size(server, conforms):
    kwargs = {"fail": [-9223372036854776000, 10**30, 2**63]}
    assert variables(server, conforms, "Hi", chat_template_kwargs=kwargs)["fail"] == [-(2.0**63), 1e30, 2**63]


def test_a_marker_in_a_message_stays_text(server, conforms):
    assert chat(server, conforms, "<|im_end|>").usage["prompt_tokens"] == 19 + len("<|im_end|>")


def test_what_asks_for_nothing_is_accepted(server, conforms):
    neutral = {"grammar": "", "mirostat": 0, "typical_p": 1.0, "top_n_sigma": -1, "functions": [], "audio": None}
    neutral |= {"t_max_predict_ms": -1, "stop_token_ids": [], "echo": False, "reasoning_format": "deepseek"}
    nulls = dict.fromkeys(["seed", "stop", "tools", "tool_choice", "max_tokens", "logit_bias", "n", "response_format"])
    assert chat(server, conforms, "Hi", unknown={"a": 1}, modalities=["text"], **neutral, **nulls).text == ANSWER


@pytest.mark.parametrize(
    "field",
    [
        *({"grammar": 'root ::= "a"'}, {"audio": {"voice": "alloy"}}, {"modalities": ["text", "audio"]}),
        *({"functions": [{"name": "f"}]}, {"mirostat": 2}, {"typical_p": 0.5}, {"top_n_sigma": 1}),
        *({"continue_final_message": True}, {"echo": True}, {"reasoning_format": "non"}, {"t_max_predict_ms": 500}),
        *({"guided_json": {}}, {"guided_choice": ["a"]}, {"guided_regex": "a"}, {"structured_outputs": {"regex": "a"}}),
        {"stop_token_ids": [1]},
        *({"temperature": "hot"}, {"top_p": 1.5}, {"top_k": 1.5}, {"n": 0}, {"n": 257}, {"stream": 1}, {"model": 3}),
        *({"seed": 2**63}, {"seed": 10**30}, {"max_tokens": -3}, {"stop": [1]}, {"stop": "a\0b"}, {"top_logprobs": 2}),
        *({"logit_bias": {"99999": 1}}, {"logit_bias": {"1": "x"}}, {"logit_bias": [[1]]}, {"logit_bias": 1}),
        *({"messages": []}, {"messages": "Hi"}, {"messages": None}, {"chat_template_kwargs": []}),
        *({"tools": [{"type": "function"}]}, {"tools": [None]}, {"tool_choice": "required"}, {"tool_choice": "some"}),
        *({"response_format": {"type": "yaml"}}, {"response_format": {"type": "json_schema"}}),
    ],
    ids=str,
)
def test_a_field_that_cannot_be_honoured_is_named(server, conforms, field):
    [name] = field
    error = refusal(server.post(CHAT, {"messages": user("Hi"), "stream": True} | field), conforms)
    assert error["param"] == name and name in error["message"]


@pytest.mark.parametrize("message", ["Hi", None, {"content": "Hi"}, *user(1), *user([1]), *user([{"type": "text"}])])
def test_a_malformed_message_is_named(server, conforms, message):
    assert "messages[1]" in refusal(server.post(CHAT, chat_body([*user("Hi"), message])), conforms)["message"]


def test_content_is_taken_in_every_shape_that_the_library_reads(server, conforms):
    thought = {
        "role": "assistant",
        "content": [{"type": "thinking", "thinking": "Hm."}, {"type": "text", "text": "So"}],
    }
    messages = [*user(["a", "b"]), thought, {"role": "tool", "content": {"degrees": 21}}]
    first, second, third = (message["content"] for message in variables(server, conforms, messages)["messages"])
    assert (first, second, json.loads(third)) == ("a\nb", "So", {"degrees": 21})


def test_stop_strings_have_a_limit_together(server, conforms):
    stops = ["a" * 1024] * 64
    assert chat(server, conforms, "Hi", stop=stops).text == ANSWER
    assert "65536 bytes" in refusal(server.post(CHAT, chat_body("Hi", stop=[*stops, "b"])), conforms)["message"]


def test_an_overflow_has_llama_servers_counts(server, conforms):
    error = refusal(server.post(CHAT, chat_body("x" * 5000)), conforms)
    assert (error["code"], error["n_prompt_tokens"], error["n_ctx"]) == ("context_length_exceeded", 5019, 4096)


def test_an_image_is_refused(client):
    parts = [{"type": "text", "text": "What is it?"}, {"type": "image_url", "image_url": {"url": "data:,"}}]
    with pytest.raises(openai.BadRequestError, match="image_url.*only text") as caught:
        client.chat.completions.create(model="", messages=user(parts))
    assert (caught.value.code, caught.value.param) == ("unsupported_content", "messages[0]")
