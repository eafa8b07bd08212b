"""/v1/completions: prompts as harnesses send them, sampling, and log-probabilities."""

import json
import math
import struct
import subprocess
from array import array

import pytest

from chatting import refusal
from driving import VOCABULARY
from scripted import ANSWER, SPLITS, THINKS, raw_prompt

PATH = "/v1/completions"
PROMPT = "Twas brillig, and slid"  # a token for each byte


def complete(server, prompt, **fields):
    answer = server.post(PATH, {"prompt": prompt} | fields)
    assert answer.status == 200, answer.body
    return answer.json


def texts(server, prompt, **fields):
    return [choice["text"] for choice in complete(server, prompt, **fields)["choices"]]


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_the_official_client_gets_the_text_whole_and_streamed(client):
    assert client.completions.create(model="", prompt=raw_prompt("")).choices[0].text == ANSWER
    chunks = list(client.completions.create(model="", prompt=raw_prompt(THINKS), stream=True, stop="four"))
    assert "".join(chunk.choices[0].text for chunk in chunks) == "<think>Let me see. </think>\nIt is "
    assert [chunk.choices[0].finish_reason for chunk in chunks[-2:]] == [None, "stop"]


def test_replies_and_chunks_follow_the_specification(server, conforms):
    body = {"prompt": raw_prompt(SPLITS), "logprobs": 2, "n": 2}
    scores = conforms(server.post(PATH, body).json, "CreateCompletionResponse")["choices"][1]["logprobs"]
    assert scores["tokens"] == [r"bytes:\x61\xe6\xad", r"bytes:\xa6\x62", r"bytes:\x80", "c\0\u2028", "<|im_end|>"]

    *data, last = server.post(PATH, body | {"stream": True, "stream_options": {"include_usage": True}}).data
    chunks = [json.loads(text) for text in data]
    assert (last, chunks[-1]["choices"], chunks[-1]["usage"]["completion_tokens"]) == ("[DONE]", [], 10)
    for chunk in chunks:
        # The specification has no word for a chunk that is not the last, though OpenAI sends null as well.
        choices = [choice | {"finish_reason": choice["finish_reason"] or "stop"} for choice in chunk["choices"]]
        conforms(chunk | {"choices": choices}, "CreateCompletionResponse")
    parts = [choice["logprobs"] for chunk in chunks for choice in chunk["choices"] if choice["index"] == 1]
    assert {key: [item for part in parts for item in part[key]] for key in scores} == scores


def test_every_form_of_a_prompt_gives_the_same(random_server):
    fields = {"max_tokens": 8, "seed": 3, "temperature": 1.5}
    [first], [second] = texts(random_server, PROMPT, **fields), texts(random_server, "Ab", **fields)
    assert first != second
    assert texts(random_server, list(PROMPT.encode()), **fields) == [first]
    assert texts(random_server, [PROMPT[:-1], ord(PROMPT[-1])], **fields) == [first]
    assert texts(random_server, [PROMPT, "Ab"], **fields) == [first, second]
    assert texts(random_server, [[65, 98], list(PROMPT.encode())], n=2, **fields)[::2] == [second, first]


@pytest.mark.parametrize(
    "fields",
    [
        {"temperature": 0, "repeat_penalty": 1.8, "repeat_last_n": 5},
        {"temperature": 2, "top_k": 4},
        {"temperature": 2, "top_p": 0.3},
        {"temperature": 2, "min_p": 0.7},
        {"presence_penalty": -3},
        {"frequency_penalty": -2},
    ],
    ids=str,
)
def test_sampling_fields_do_what_their_flags_do(quern, tiny_model, random_server, fields):
    flags = [f"--{name}={value}" for name, value in fields.items()]
    command = [quern, "run", tiny_model("aligned"), "-t", "1", "--raw", "-p", PROMPT, "-n", "30", "-s", "5", *flags]
    printed = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, check=True).stdout.decode()
    [text] = texts(random_server, PROMPT, max_tokens=30, seed=5, **fields)
    assert printed in (text, f"{text}\n")
    assert [text] != texts(random_server, PROMPT, max_tokens=30, seed=5, temperature=fields.get("temperature"))


def test_without_a_seed_replies_differ(random_server):
    fields = {"max_tokens": 20, "temperature": 2, "ignore_eos": True}
    assert len(set(texts(random_server, PROMPT, n=2, seed=-1, **fields))) == 2
    assert texts(random_server, PROMPT, seed=2**32 - 1, **fields) != texts(
        random_server, PROMPT, seed=2**32 - 1, **fields
    )
    assert texts(random_server, PROMPT, seed=-5, **fields) == texts(random_server, PROMPT, seed=-5, **fields)


def reference_scores(quern, model, tokens):
    """[tokens, vocabulary], from the `ref` device."""
    command = [quern, "logits", model, "-dev", "ref", "--tokens", ",".join(map(str, tokens)), "-o", "-"]
    data = subprocess.run(command, capture_output=True, check=True).stdout
    logits = array("f", data[10 + struct.unpack_from("<H", data, 8)[0] :])
    rows = [logits[start : start + VOCABULARY] for start in range(0, len(logits), VOCABULARY)]
    totals = [math.log(sum(map(math.exp, row))) for row in rows]
    return [[logit - total for logit in row] for row, total in zip(rows, totals, strict=True)]


@pytest.mark.parametrize("max_tokens", [0, 40])
def test_an_echo_scores_the_prompt_and_the_reply_as_the_reference_does(quern, tiny_model, random_server, max_tokens):
    # The bias makes the reply repeat, so that steps check drafts. It must not show in the scores.
    prompt = "zzzzzzzz " * 8
    fields = {"max_tokens": max_tokens, "echo": True, "logprobs": 3, "logit_bias": {"122": 100}}
    complete(random_server, prompt, max_tokens=1)  # a cached prompt is scored all the same
    [choice] = complete(random_server, list(prompt.encode()), **fields)["choices"]
    text, scores = prompt + "z" * max_tokens, choice["logprobs"]
    assert (choice["text"], scores["tokens"], scores["text_offset"]) == (text, list(text), list(range(len(text))))
    assert (scores["token_logprobs"][0], scores["top_logprobs"][0]) == (None, None)

    rows = reference_scores(quern, tiny_model("aligned"), text.encode())
    for place, row in enumerate(rows[:-1], 1):
        own, top = scores["token_logprobs"][place], scores["top_logprobs"][place]
        assert own == top[text[place]] == pytest.approx(row[ord(text[place])], abs=0.02)
        assert list(top.values())[:3] == pytest.approx(sorted(row, reverse=True)[:3], abs=0.02)


def test_the_choices_of_an_echo_share_its_scores(random_server):
    prompt, fields = "Echo. " * 50, {"max_tokens": 4, "echo": True, "logprobs": 2, "temperature": 2}
    before = random_server.metric("llamacpp:prompt_tokens_total")
    choices = complete(random_server, prompt, n=4, seed=1, **fields)["choices"]
    assert random_server.metric("llamacpp:prompt_tokens_total") - before < 2 * len(prompt)
    [alone] = complete(random_server, prompt, seed=4, **fields)["choices"]
    assert choices[3] == alone | {"index": 3} and choices[3]["text"] != choices[0]["text"]


def test_scores_have_a_limit_that_only_long_replies_meet(serve, tiny_model, conforms):
    many = {"prompt": "a", "n": 256, "logprobs": 100}  # which leaves each 324 tokens
    with serve(tiny_model("aligned"), "-np", 1) as own:
        for fields in ({"prompt": "a" * 324, "echo": True}, {"ignore_eos": True}):
            assert "limit of 8388608" in refusal(own.post(PATH, many | fields), conforms)["message"]
        short = own.post(PATH, many | {"logit_bias": {"<|im_end|>": 100}}).json
        assert [choice["finish_reason"] for choice in short["choices"]] == ["stop"] * 256


def test_a_stream_echoes_once(server):
    prompt = raw_prompt("")
    data = server.post(PATH, {"prompt": prompt, "echo": True, "stream": True}).data[:-1]
    assert "".join(json.loads(text)["choices"][0]["text"] for text in data) == prompt + ANSWER


@pytest.mark.parametrize(
    "field",
    [{"suffix": "end"}, {"best_of": 3}, {"logprobs": 101}, {"prompt": None}, {"prompt": [1, 99999]}]
    + [{"prompt": [[1], [None]]}, {"prompt": ["a"] * 257}],
    ids=lambda field: str(field)[:30],
)
def test_a_field_that_cannot_be_honoured_is_named(server, conforms, field):
    assert [refusal(server.post(PATH, {"prompt": "a"} | field), conforms)["param"]] == list(field)


@pytest.mark.parametrize("prompt", ["", [], ["a", ""]])
def test_an_empty_prompt_is_refused(server, conforms, prompt):
    assert "empty" in refusal(server.post(PATH, {"prompt": prompt}), conforms)["message"]


@pytest.mark.parametrize("stream", [False, True])
def test_the_context_is_never_cut_in_silence(serve, tiny_model, conforms, stream):
    with serve(tiny_model("aligned"), "-c", 64) as small:
        assert (
            small.get("/v1/models").json["data"][0]["meta"] | {"n_ctx": 64, "n_ctx_train": 1024}
            == (small.get("/v1/models/any").json["meta"])
        )
        for size in (50, 63):
            answer = small.post(PATH, {"prompt": "a" * size, "max_tokens": 99, "ignore_eos": True, "stream": stream})
            last = json.loads(answer.data[-2]) if stream else answer.json
            assert (last["choices"][0]["finish_reason"], last["timings"]["predicted_n"]) == ("length", 64 - size)
        for size in (64, 65):
            error = refusal(small.post(PATH, {"prompt": ["a"] * 99 + ["a" * size], "stream": stream}), conforms)
            assert (error["n_prompt_tokens"], error["n_ctx"]) == (size, 64)
            assert error["code"] == "context_length_exceeded" and f"({size} tokens)" in error["message"]
            assert "exceeds the available context size (64 tokens)" in error["message"]
