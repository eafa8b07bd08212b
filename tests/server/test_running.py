"""Starting, stopping and watching a server, and several models in one."""

import json
import os
import re
import signal
import time
from pathlib import Path

import openai
import pytest

from chatting import CHAT, chat, chat_body, choices_of, refusal
from driving import Program
from scripted import ANSWER, SCRIPTS, TEMPLATE, THINKS, write_scripted
from serving import ENDLESS, LONG_CONTEXT, PATIENCE, RUNNING, finish, is_closed, kill_worker, wait_until


@pytest.fixture
def cli(quern, tmp_path):
    return Program(quern, tmp_path)


def test_it_answers_while_it_loads(serve, scripted, conforms):
    with serve(scripted, "--chat-template-file", "-", waits=False) as loading:
        for answer in (loading.get("/health"), loading.get("/v1/models"), loading.post(CHAT, chat_body("Hi"))):
            assert refusal(answer, conforms, 503)["code"] == "loading" and answer.headers["Retry-After"] == "1"
        loading.finish_loading(TEMPLATE)
        assert loading.get("/health").json == loading.get("/v1/health").json == {"status": "ok"}
        assert loading.call("HEAD", "/health").status == 200


def test_a_port_in_use_is_found_before_the_model(cli, server):
    assert f"port {server.port} of 127.0.0.1 is in use" in cli.fails(1, "serve", "absent.gguf", "--port", server.port)


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        (("--api-key", ""), "--api-key gives is empty"),
        (("--api-key-file", os.devnull), "--api-key-file gives is empty"),
        (("--alias", "a", "--alias", "b"), "more than one --alias"),
        (("--chat-template-kwargs", "[]"), "--chat-template-kwargs"),
        (("--port", 65536), "65"),
        (("--embeddings",), "has no embeddings"),
    ],
)
def test_wrong_usage_starts_nothing(cli, scripted, flags, words):
    assert words in cli.fails(2, "serve", scripted, "--port", 0, *flags)


def test_two_models_need_two_names(cli, scripted):
    outcome = cli.call("serve", scripted, f"{scripted}/", "--port", 0)
    assert outcome.status == 2 and "two models would be called 'scripted'" in outcome.err


def test_llama_servers_flags_set_the_defaults(serve, scripted, conforms, tmp_path):
    pasted = ["--jinja", "-fa", "on", "-cb", "--metrics", "--cache-reuse", 256, "-ngl", 99, "--threads-http", 4]
    flags = [
        "-np",
        3,
        "-n",
        4,
        "--temp",
        0.25,
        "--reasoning",
        "off",
        "--reasoning-format",
        "none",
        "--no-prefill-assistant",
    ]
    flags += ["--chat-template-kwargs", '{"reasoning_effort": "low"}', "--stats", tmp_path / "stats.json"]
    with serve("-m", scripted, *pasted, *flags) as running:
        assert chat(running, conforms, THINKS).text == "<think>Let me see. "
        assert chat(running, conforms, THINKS, max_tokens=-1).text == SCRIPTS[THINKS]
        assert chat(running, conforms, [{"role": "assistant", "content": THINKS}], max_tokens=1).text == "<think>"
        answer = running.post(CHAT, chat_body("Hi", chat_template_kwargs={"fail": 1}))
        assert 'false, "low", 1]' in refusal(answer, conforms)["message"]

        props = running.get("/props").json
        settings = props["default_generation_settings"]
        assert (props["total_slots"], settings["n_ctx"], settings["params"]["temperature"]) == (3, 4096, 0.25)
    assert json.loads((tmp_path / "stats.json").read_text())["generated_tokens"] == 4 + 9 + 1


def test_sixteen_run_at_once_by_default(server):
    assert server.get("/props").json["total_slots"] == 16


def test_a_base_model_serves_text_completions(serve, conforms, tmp_path):
    folder = write_scripted(tmp_path, SCRIPTS)
    (folder / "tokenizer_config.json").write_text("{}")
    with serve(folder) as base:
        assert base.post("/completions", {"prompt": "Once upon a time"}).json["choices"][0]["text"] == ANSWER
        assert "template" in refusal(base.post(CHAT, chat_body("Hi")), conforms)["message"]
        assert "only /v1/completions" in base.log


def is_refused(server):
    try:
        server.socket().close()
    except (ConnectionRefusedError, ConnectionResetError):
        return True
    return False


def test_a_signal_lets_replies_finish_and_takes_no_more(serve, tiny_model, conforms):
    with serve(tiny_model("aligned"), *LONG_CONTEXT, "-np", 1) as ending:
        kept, unused = ending.begin("GET", "/health"), ending.socket()
        kept.getresponse().read()
        endless = ending.begin("POST", "/completions", ENDLESS)
        wait_until(lambda: ending.metric(RUNNING) == 1)
        waiting = ending.begin("POST", CHAT, chat_body("Hi", stream=True, max_tokens=30, ignore_eos=True))
        wait_until(lambda: ending.metric("quern_requests") == 2)

        ending.process.send_signal(signal.SIGTERM)
        wait_until(lambda: is_refused(ending))
        kept.request("GET", "/health")
        assert refusal(finish(kept), conforms, 503)["code"] == "shutting_down"
        endless.close()
        assert choices_of(finish(waiting), conforms)[0].usage["completion_tokens"] == 30
        assert ending.process.wait(PATIENCE) == 0
        unused.close()


def test_a_signal_drops_what_has_not_arrived_whole(serve, scripted, tiny_model):
    with serve(scripted, tiny_model("speech"), "--timeout", 1000) as ending:
        paths = (CHAT, "/v1/audio/transcriptions", "/absent")
        halves = [ending.begin("POST", path, bytes(1000), {"Content-Length": "2000"}) for path in paths]
        wait_until(lambda: ending.metric("quern_body_bytes") == ending.metric("quern_upload_bytes") == 1000)
        ending.process.send_signal(signal.SIGTERM)
        assert ending.process.wait(PATIENCE) == 0
        for connection in halves:
            assert is_closed(connection.sock)
            connection.close()


def test_a_second_signal_ends_it_at_once(serve, tiny_model):
    with serve(tiny_model("aligned"), *LONG_CONTEXT) as ending:
        endless = ending.begin("POST", "/completions", ENDLESS)
        wait_until(lambda: ending.metric(RUNNING) == 1)
        ending.process.send_signal(signal.SIGINT)
        wait_until(lambda: "Stopping" in ending.log)
        ending.process.send_signal(signal.SIGTERM)
        assert ending.process.wait(PATIENCE) == -signal.SIGTERM
        endless.close()


def test_a_lost_device_ends_streams_with_an_error_and_shows_in_health(serve, tiny_model, conforms):
    with serve(tiny_model("aligned"), *LONG_CONTEXT, "-dev", "worker") as far:
        connection = far.begin("POST", "/completions", ENDLESS | {"stream": True})
        response = connection.getresponse()
        kill_worker(far)

        *_, error, last, _ = response.read().decode().split("\n\n")
        assert "worker is lost" in conforms(json.loads(error[6:]), "ErrorResponse")["error"]["message"]
        assert last == "data: [DONE]"
        assert refusal(far.post(CHAT, chat_body("Hi", stream=True)), conforms, 500)["code"] == "device_error"
        assert refusal(far.get("/health"), conforms, 503)["code"] == "device_lost"
        assert "worker is lost" in far.log


def test_logits_that_are_not_finite_fail_only_their_request(serve, conforms, tmp_path):
    weights = write_scripted(tmp_path, SCRIPTS) / "model.safetensors"
    data = bytearray(weights.read_bytes())
    width = json.loads((tmp_path / "config.json").read_text())["hidden_size"]
    start = 8 + int.from_bytes(data[:8], "little") + 4 * width * ord("~")  # in the table, which comes first
    data[start : start + 4] = b"\0\0\xc0\x7f"
    weights.write_bytes(data)
    with serve(tmp_path) as damaged:
        assert "not finite" in refusal(damaged.post("/completions", {"prompt": "~"}), conforms, 500)["message"]
        wait_until(lambda: damaged.get("/health").status == 200)
        assert chat(damaged, conforms, "Hi").text == ANSWER


@pytest.fixture(scope="module")
def several(serve, scripted, tiny_model):
    """So many threads that the engines must take turns."""
    models = [tiny_model("aligned"), scripted, tiny_model("speech")]
    threads = len(os.sched_getaffinity(0))
    with serve(*models, *LONG_CONTEXT, "-t", threads, "--alias", 'r"a\\ndom', "--alias", "org/says, says") as running:
        yield running


def test_each_of_several_models_answers_to_its_names(several, conforms):
    listed = conforms(several.get("/v1/models").json, "ListModelsResponse")["data"]
    assert [model["id"] for model in listed] == ['r"a\\ndom', "org/says", "speech"]
    assert [model["kind"] for model in listed] == ["language", "language", "speech"]
    with openai.OpenAI(base_url=f"{several.url}/v1", api_key="none") as client:
        assert [client.models.retrieve(name).id for name in ("org/says", "speech")] == ["org/says", "speech"]

    assert chat(several, conforms, "Hi", model="says").text == ANSWER
    assert several.post(CHAT, chat_body("Hi", max_tokens=1)).json["model"] == 'r"a\\ndom'
    for answer in (several.post(CHAT, chat_body("Hi", model="speech")), several.get("/v1/models/other")):
        assert refusal(answer, conforms, 404)["code"] == "model_not_found"


def test_a_busy_model_lets_another_compute(several, conforms):
    endless = several.begin("POST", "/completions", ENDLESS)
    wait_until(lambda: several.metric(RUNNING) == 1)
    assert chat(several, conforms, "Hi", model="says").text == ANSWER
    steps = several.metric("llamacpp:n_decode_total")
    wait_until(lambda: several.metric("llamacpp:n_decode_total") > steps)
    endless.close()


def test_idle_threads_sleep(several):
    def activity():
        tasks = Path(f"/proc/{several.process.pid}/task").iterdir()
        return [task.joinpath("schedstat").read_text() for task in tasks]

    def is_still():
        try:
            before = activity()
            time.sleep(0.3)
            return activity() == before
        except (FileNotFoundError, ProcessLookupError):  # a connection's thread has just ended
            return False

    wait_until(is_still)


def test_metrics_are_well_formed_and_count_the_work(several, conforms):
    names = ["llamacpp:prompt_tokens_total", "quern_cached_tokens_total", "llamacpp:tokens_predicted_total"]
    wait_until(lambda: several.metric(RUNNING) == 0)
    before = [several.metric(name) for name in names]
    usage = chat(several, conforms, "Count this", model="says").usage
    cached = usage["prompt_tokens_details"]["cached_tokens"]
    growth = [several.metric(name) - old for name, old in zip(names, before, strict=True)]
    assert growth == [usage["prompt_tokens"] - cached, cached, 9]

    text = several.get("/metrics").body.decode()
    assert r'llamacpp:requests_processing{model="r\"a\\ndom"} 0' in text
    sample = r'[a-z_:]+(\{[a-z]+="([^"\\]|\\["\\n])*"\})? [0-9.e+-]+'
    assert all(re.fullmatch(rf"# HELP \S+ .+|# TYPE \S+ (counter|gauge)|{sample}", line) for line in text.splitlines())


def test_a_speech_model_alone_takes_no_chat(serve, tiny_model, conforms):
    with serve(tiny_model("speech")) as hearing:
        assert "no language model" in refusal(hearing.post(CHAT, chat_body("Hi")), conforms, 404)["message"]


def test_text_becomes_tokens_and_back(random_server):
    def tokens(**fields):
        return random_server.post("/tokenize", {"content": "the é<|im_end|>"} | fields).json["tokens"]

    assert tokens() == [257, 32, 0xC3, 0xA9, 260]
    assert tokens(parse_special=False)[4:] == list(b"<|im_end|>")
    assert [token["piece"] for token in tokens(with_pieces=True)] == ["the", " ", [0xC3], [0xA9], "<|im_end|>"]
    assert random_server.post("/detokenize", {"tokens": tokens()}).json == {"content": "the é<|im_end|>"}
    assert random_server.post("/detokenize", {"tokens": []}).json == {"content": ""}
    assert random_server.post("/detokenize", {"tokens": [261]}).status == 400


@pytest.mark.parametrize("adds_bos", [False, True])
def test_a_template_that_begins_with_bos_gives_exactly_one(serve, conforms, tmp_path, adds_bos):
    folder = write_scripted(tmp_path, SCRIPTS)
    tokenizer = json.loads((folder / "tokenizer.json").read_text())
    bos = {"id": "<|endoftext|>", "ids": [tokenizer["added_tokens"][0]["id"]], "tokens": ["<|endoftext|>"]}
    single = [{"SpecialToken": {"id": bos["id"], "type_id": 0}}] * adds_bos + [{"Sequence": {"id": "A", "type_id": 0}}]
    processor = {"type": "TemplateProcessing", "single": single, "special_tokens": {bos["id"]: bos}}
    (folder / "tokenizer.json").write_text(json.dumps(tokenizer | {"post_processor": processor}))
    config = {"bos_token": "<|endoftext|>", "chat_template": "{{ bos_token }}" + TEMPLATE}
    (folder / "tokenizer_config.json").write_text(json.dumps(config))
    with serve(folder) as running:
        assert chat(running, conforms, "Hi").usage["prompt_tokens"] == 21 + 1
        counts = [
            len(running.post("/tokenize", {"content": "a", "add_special": add}).json["tokens"]) for add in (False, True)
        ]
        assert counts == [1, 1 + adds_bos]
