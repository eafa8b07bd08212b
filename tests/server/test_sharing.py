"""Many clients on one engine: batches, the prefix cache, the queue, and clients that leave or lag."""

import json

import pytest

from chatting import BOTH_WAYS, CHAT, chat, chat_body, choices_of, refusal
from scripted import ANSWER
from serving import ENDLESS, LONG_CONTEXT, RUNNING, WAITING, finish, user, wait_until

COMPLETIONS = "/v1/completions"


@pytest.fixture(scope="module", params=["aligned", "gemma3", "mamba", "qwen35", "qwen3moe"])
def family(request, serve, tiny_model):
    """Dense, windowed, recurrent, hybrid and with experts."""
    with serve(tiny_model(request.param), *LONG_CONTEXT, "-ub", 48, "-t", 2) as running:
        yield running


def test_sixteen_at_once_each_get_what_they_get_alone(family, conforms):
    bodies = [
        chat_body("Tell me. " * (seed % 5 * 4) + str(seed), seed=seed, max_tokens=20 + seed, stream=seed % 2 == 0)
        | {"temperature": 1.2, "ignore_eos": True}
        for seed in range(16)
    ]
    # A small model could finish each before the next has come, so they first queue behind sixteen others.
    blocker = family.begin("POST", COMPLETIONS, ENDLESS | {"n": 16})
    wait_until(lambda: family.metric(RUNNING) == 16)
    started = [family.begin("POST", CHAT, body) for body in bodies]
    wait_until(lambda: family.metric("quern_requests") == 32)
    blocker.close()

    together = [choices_of(finish(connection), conforms)[0] for connection in started]
    alone = [family.post(CHAT, body | {"stream": False, "cache_prompt": False}).json for body in bodies]
    assert [choice.text for choice in together] == [reply["choices"][0]["message"]["content"] for reply in alone]
    assert len({choice.text for choice in together}) == 16


def test_a_conversation_is_still_cached_after_an_unrelated_request(family, conforms):
    messages = [{"role": "system", "content": "Be brief. " * 40}, *user("Why?")]
    first = chat(family, conforms, messages, seed=1, max_tokens=8)
    chat(family, conforms, "Something else", max_tokens=8)
    again = chat(family, conforms, messages, seed=1, max_tokens=8)
    cold = chat(family, conforms, messages, seed=1, max_tokens=8, cache_prompt=False)
    assert first == again == cold
    assert again.usage["prompt_tokens_details"]["cached_tokens"] > 400
    assert cold.usage["prompt_tokens_details"]["cached_tokens"] == 0


@pytest.fixture(scope="module")
def one_slot(serve, tiny_model):
    flags = ("-np", 1, "--max-queue", 1, "-ub", 64, "--sse-ping-interval", 1)
    with serve(tiny_model("aligned"), *LONG_CONTEXT, *flags) as running:
        yield running


@BOTH_WAYS
def test_a_client_that_leaves_frees_its_place(one_slot, stream):
    left = one_slot.metric('quern_http_requests_total{status="499"}')
    endless = one_slot.begin("POST", COMPLETIONS, ENDLESS | {"stream": stream})
    wait_until(lambda: one_slot.metric(RUNNING) == 1)
    following = one_slot.begin("POST", COMPLETIONS, {"prompt": "b", "max_tokens": 1})
    wait_until(lambda: one_slot.metric(WAITING) == 1)
    endless.close()
    assert finish(following).status == 200
    wait_until(lambda: one_slot.metric('quern_http_requests_total{status="499"}') == left + 1)


@BOTH_WAYS
def test_a_client_that_leaves_during_its_prompt_can_resume(one_slot, stream):
    prompt = f"{stream} " + "0123456789" * 90_000
    steps = one_slot.metric("llamacpp:n_decode_total")
    leaving = one_slot.begin("POST", COMPLETIONS, {"prompt": prompt, "stream": stream})
    wait_until(lambda: one_slot.metric("llamacpp:n_decode_total") > steps + 5)
    leaving.close()
    retry = one_slot.post(COMPLETIONS, {"prompt": prompt[:400], "max_tokens": 1}).json
    assert retry["usage"]["prompt_tokens_details"]["cached_tokens"] >= 5 * 64


def test_a_full_queue_says_when_to_retry_and_a_waiting_stream_is_pinged(one_slot, conforms):
    endless = one_slot.begin("POST", COMPLETIONS, ENDLESS)
    wait_until(lambda: one_slot.metric(RUNNING) == 1)
    waiting = one_slot.begin("POST", CHAT, chat_body("Hi", stream=True, max_tokens=2))
    wait_until(lambda: one_slot.metric(WAITING) == 1)
    answer = one_slot.post(CHAT, chat_body("Hi", stream=True))
    assert "--max-queue" in refusal(answer, conforms, 503)["message"] and answer.headers["Retry-After"] == "1"

    response = waiting.getresponse()
    assert [response.readline()[:6] for _ in range(3)] == [b"data: ", b"\n", b": ping"]
    assert one_slot.metric(RUNNING) == 1
    endless.close()
    assert response.read().endswith(b"data: [DONE]\n\n")


def test_the_idle_time_counts_for_a_reader_that_never_reads_but_not_in_the_queue(serve, tiny_model):
    with serve(tiny_model("aligned"), *LONG_CONTEXT, "-np", 1, "--timeout", 4) as impatient:
        slow = lag(impatient)
        wait_until(lambda: impatient.metric("llamacpp:tokens_predicted_total") == 1600)
        endless = impatient.begin("POST", COMPLETIONS, ENDLESS)
        wait_until(lambda: impatient.metric(RUNNING) == 1)
        body = {"prompt": "b", "max_tokens": 1}
        waiting = [impatient.begin("POST", COMPLETIONS, body | {"stream": stream}) for stream in (False, True)]
        with impatient.socket() as idle:
            assert idle.recv(1) == b""
        wait_until(lambda: impatient.metric('quern_http_requests_total{status="499"}') == 1)
        endless.close()
        assert [finish(connection).status for connection in waiting] == [200, 200]
        slow.close()


def test_only_enough_choices_to_fill_the_engine_are_in_it(one_slot):
    wait_until(lambda: one_slot.metric("quern_requests") == 0)
    for fields in ({"n": 256}, {"prompt": ["a"] * 256}):
        many = one_slot.begin("POST", COMPLETIONS, ENDLESS | fields)
        wait_until(lambda: one_slot.metric(RUNNING) == 1 and one_slot.metric(WAITING) > 0)
        assert (one_slot.metric("quern_requests"), one_slot.metric(WAITING)) == (256, 1)
        many.close()
        wait_until(lambda: one_slot.metric("quern_requests") == 0)


def test_an_idle_model_takes_more_choices_than_its_queue_holds(one_slot):
    wait_until(lambda: one_slot.metric("quern_requests") == 0)
    assert len(one_slot.post(COMPLETIONS, {"prompt": "a", "n": 5, "max_tokens": 1}).json["choices"]) == 5


def lag(server):
    """Asks for a stream of 10 MB, which is more than the system holds for a socket, and reads none of it."""
    body = chat_body("Hi", stream=True, ignore_eos=True, max_tokens=1600, logprobs=True, top_logprobs=100)
    return server.begin_lagging(CHAT, body)


def test_a_slow_reader_holds_up_no_one_and_loses_nothing(server, conforms):
    generated = server.metric("llamacpp:tokens_predicted_total")
    slow = lag(server)
    wait_until(lambda: server.metric("llamacpp:tokens_predicted_total") >= generated + 1600)
    assert chat(server, conforms, "Hi").text == ANSWER
    chunks = [json.loads(text) for text in finish(slow).data[:-2]]
    assert "".join(chunk["choices"][0]["delta"].get("content", "") for chunk in chunks) == ANSWER * 200


def test_requests_sent_back_to_back_are_answered_in_order(server):
    body = json.dumps(chat_body("Hi"))
    with server.socket() as raw:
        raw.sendall(f"POST {CHAT} HTTP/1.1\r\nHost: localhost\r\nContent-Length: {len(body)}\r\n\r\n{body}".encode())
        raw.sendall(b"GET /health HTTP/1.1\r\nHost: localhost\r\nConnection: close\r\n\r\n")
        received = raw.makefile("rb").read()
    assert received.count(b"200 OK") == 2 and b"sunny" in received and received.endswith(b'{"status":"ok"}')
