"""The attempts of limit_cases.py that take several steps."""

import contextlib
import itertools
import json
import os
import re
import select
import signal
import time
from collections.abc import Callable
from pathlib import Path

from driving import Outcome, Terminal
from hub_fixtures import FOLDER_REPO, GGUF, GGUF_REPO, sharded
from hub_server import Reply, Request
from scripted import TEMPLATE, TEMPLATE_WITH_TAGS, write_scripted
from serving import ENDLESS, FORM, LONG_CONTEXT, Server, finish, is_closed, multipart, user, wait_until, worker_of
from trying import GIB, MIB, Trial, describe, tool, wav

PROMPT = r">(\x1b\[0m)? "
UPLOADS = "/v1/audio/transcriptions"

# ---- Tools -----------------------------------------------------------------------------------------------------------


def calls_of_an_endless_reply(trial: Trial) -> int:
    script = [" \n", "<tool_call>", '{"name": "f", "arguments": {}}', "</tool_call>"]
    with trial.server(write_scripted(trial.folder / "m", {"": script}, context=8192)) as server:
        body = {"messages": user("a"), "tools": [tool("f")], "ignore_eos": True, "temperature": 0}
        [choice] = server.post("/v1/chat/completions", body).json["choices"]
    assert choice["finish_reason"] == "length"
    return len(choice["message"]["tool_calls"])


def offer_tool(trial: Trial, script: list[str], template: str, tools: list[dict]) -> dict:
    """The arguments of the call that the model makes."""
    with trial.server(write_scripted(trial.folder / "m", {"": script}, template, context=1 << 15)) as server:
        body = {"messages": user("a"), "tools": tools, "temperature": 0, "max_tokens": 30}
        [call] = server.post("/v1/chat/completions", body).json["choices"][0]["message"]["tool_calls"]
    return json.loads(call["function"]["arguments"])


def lose_a_pattern(trial: Trial) -> None:
    """The strict tool beside it brings a grammar about."""
    script = ["Here:", "<tool_call>", '\n{"name": "f", "arguments": {"a": "', "xy", '"}}\n', "</tool_call>"]
    schema = {"type": "object", "properties": {"a": {"type": "string", "pattern": "^z$"}}}
    tools = [tool("f", parameters=schema | {"allOf": [{"anyOf": [{}, {}]}] * 30}), tool("g", strict=True)]
    assert offer_tool(trial, script, TEMPLATE, tools) == {"a": "xy"}


def lose_a_type(trial: Trial) -> None:
    """Without its type, the string is read as a number."""
    script = [
        "Here:",
        "<tool_call>",
        "\n<function=f>\n<parameter=a>\n",
        "12",
        "\n</parameter>\n</function>\n",
        "</tool_call>",
    ]
    strings = {"anyOf": [{"type": "string"}] * 500}
    for count, value in (0, "12"), (500, 12):
        properties = dict.fromkeys(["a", *map(str, range(count))], {"$ref": "#/d"})
        tools = [tool("f", parameters={"d": strings, "properties": properties})]
        assert offer_tool(trial, script, TEMPLATE_WITH_TAGS, tools) == {"a": value}


# ---- Engines ---------------------------------------------------------------------------------------------------------


def events_of_a_long_profile(trial: Trial) -> int:
    said = trial.ok("bench", trial.model(), "-p", 0, "-n", 10, "-r", 2600, "-t", 1, "--profile", "profile.json").err
    assert "is cut" in said
    return (trial.folder / "profile.json").read_bytes().count(b'"ph":"X"')


def checkpoints(trial: Trial, mebibytes: int, parallel: int = 1) -> int:
    """Of a Mamba whose recurrent state has about that size."""
    inner = 32 * mebibytes
    sizes = {144: inner, 288: 2 * inner, 16: 4096, 37: 5 + 2 * 4096}
    plan = trial.ok("plan", trial.resized("mamba", sizes, state_size=4096, intermediate_size=inner), "-np", parallel)
    row = re.search(r"checkpoints, at most\n.*?([\d.]+) MiB +\S+ \w+ +([\d.]+) MiB\n", plan.text)
    assert row, plan.text
    return round(float(row[2]) / (float(row[1]) / 2))  # a request has two slots


def longest_free_rewrite(trial: Trial, before: str) -> int:
    """The most tokens after `before`, at the end of a prompt, that can change with none of the earlier ones lost."""
    with trial.server("mamba") as server:

        def is_free(length: int) -> bool:
            for letter in "bc":
                body = {"prompt": f"{length:02}{'a' * 100}{before}{letter * length}", "max_tokens": 1}
                usage = server.post("/v1/completions", body).json["usage"]
            return usage["prompt_tokens"] - usage["prompt_tokens_details"]["cached_tokens"] == length

        return max(filter(is_free, range(1, 40)))


# ---- Devices ---------------------------------------------------------------------------------------------------------


def plan_on(trial: Trial, device: str, model: Path) -> Outcome:
    """With nothing left to the CPU."""
    trial.cli.environment.pop("OCL_ICD_VENDORS", None)
    flags = "-dev", device, "-ngl", "all", "--strict", "-t", 1, "-ub", 16
    return trial.cli.call("plan", model, *flags, preexec_fn=trial.cap)


def refuse_a_huge_table(trial: Trial, device: str, width: int, words: str) -> str:
    """A table of 16 MiB for each of its columns."""
    members = {"vocab_size": 4 * MIB, "hidden_size": width, "num_attention_heads": width // 32}
    model = trial.resized("aligned", {261: 4 * MIB, 64: width, 32: 64}, **members)
    outcome = plan_on(trial, device, model)
    assert outcome.status == 1 and words in outcome.err, outcome.err
    return outcome.err


def largest_run(trial: Trial, device: str, write: Callable[[Trial, int], Path], size: int, step: int) -> int:
    """The device runs a model with this size, and leaves one with the next to the CPU."""
    fitting, larger = (plan_on(trial, device, write(trial, tried)) for tried in (size, size + step))
    assert fitting.status == 0, fitting.err
    assert larger.status == 1 and f"{device} cannot run" in larger.err, larger.err
    return size


def with_head(trial: Trial, size: int) -> Path:
    return trial.resized("llama3", {120: 6 * size, 40: 2 * size}, head_dim=size)


def with_delta_key(trial: Trial, size: int) -> Path:
    """Its feed-forward size happens to be that of the queries, keys and values together, and so changes with it."""
    together = 4 * size + 60
    return trial.resized("qwen35", {100: together}, linear_key_head_dim=size, intermediate_size=together)


def with_columns(trial: Trial, size: int) -> Path:
    return trial.resized("aligned", {96: size}, intermediate_size=size)


def silence_a_worker(trial: Trial) -> str:
    with trial.server("aligned", "-dev", "worker") as server:
        worker = worker_of(server)
        os.kill(worker, signal.SIGSTOP)
        try:
            return describe(server.post("/v1/completions", {"prompt": "a"}))
        finally:
            with contextlib.suppress(ProcessLookupError):
                os.kill(worker, signal.SIGKILL)


# ---- The server ------------------------------------------------------------------------------------------------------


def crowd_a_speech_model(trial: Trial) -> str:
    """Each upload has its file open, and those that run have a reader of it too."""
    long = multipart(wav(1000, seconds=1000))
    with trial.server("speech", "--max-queue", 0) as server, contextlib.ExitStack() as clients:
        files = Path(f"/proc/{server.process.pid}/fd")
        for _ in range(10):
            clients.callback(server.begin("POST", UPLOADS, long, FORM).close)
        wait_until(lambda: sum("upload" in os.path.realpath(file) for file in files.iterdir()) == 10 + 4)
        return describe(server.post(UPLOADS, long, FORM))


def fill_a_pool(trial: Trial, path: str, metric: str, size: int) -> str:
    """With bodies of `size` that lack their last byte. One of 1 MiB still fits, and a byte more does not."""
    count = GIB // size
    with trial.allow(2 * GIB, seconds=10).server("speech") as server, contextlib.ExitStack() as clients:
        for _ in range(count):
            clients.callback(server.begin("POST", path, bytes(size - 1), {"Content-Length": str(size)}).close)
        wait_until(lambda: server.metric(metric) == GIB - count)
        assert server.post(path, bytes(MIB)).status == 400
        return describe(server.post(path, bytes(MIB + 1)))


def overfill_the_queue(trial: Trial) -> str:
    with trial.allow(GIB).server("aligned", "-np", 1, *LONG_CONTEXT) as server, contextlib.ExitStack() as clients:
        for count, total in (1, 1), (256, 257):
            clients.callback(server.begin("POST", "/v1/completions", ENDLESS | {"n": count}).close)
            wait_until(lambda total=total: server.metric("quern_requests") == total)
        return describe(server.post("/v1/completions", ENDLESS))


def open_connections(server: Server, clients: contextlib.ExitStack, count: int) -> list:
    connections = [clients.enter_context(contextlib.closing(server.connection())) for _ in range(count)]
    for connection in connections:
        connection.connect()
    return connections


def pass_the_connections(trial: Trial) -> str:
    """The last that is served, the last that is told so, and the first that is closed unanswered."""
    with trial.allow(5 * GIB).server() as server, contextlib.ExitStack() as clients:  # each has a thread's stack
        *held, further = open_connections(server, clients, 512 + 64 + 1)
        assert is_closed(further.sock)
        for connection in held[511], held[-1]:
            connection.request("GET", "/v1/models")
        assert finish(held[511]).status == 200
        return describe(finish(held[-1]))


def trickle(trial: Trial, start: str, rate: int) -> None:
    """After `start`, so many bytes a second until the server closes the connection, which it must do in 20 s."""
    with trial.server("aligned", "--timeout", 1) as server, server.socket() as raw:
        raw.sendall(start.encode())
        end = time.monotonic() + 20
        while not select.select([raw], [], [], 0.25)[0]:
            assert time.monotonic() < end
            with contextlib.suppress(ConnectionError):
                raw.sendall(b"a" * (rate // 4))
        assert is_closed(raw)


# ---- Downloads -------------------------------------------------------------------------------------------------------


def pull_tampered(trial: Trial, tamper: Callable[[Request, Reply], None], repo: str = GGUF_REPO) -> str:
    trial.hub.tamper = tamper
    return trial.refused_pull(repo)


def pull_with_headers(trial: Trial, status: int, ending: str, headers: dict[str, str], repo: str = GGUF_REPO) -> str:
    """Each request whose path has that ending gets this answer."""

    def change(request: Request, reply: Reply) -> None:
        if request.path.partition("?")[0].endswith(ending):
            reply.status = status
            reply.headers |= headers

    return pull_tampered(trial, change, repo)


def tries(trial: Trial, is_answered: bool) -> int:
    def fail(request: Request, reply: Reply) -> None:
        if not is_answered:
            raise ConnectionAbortedError
        reply.status = 429

    pull_tampered(trial, fail)
    return len(trial.hub.requests)


def pull_listing(trial: Trial, listing: bytes, headers: dict[str, str] | None = None) -> str:
    trial.hub.no_listing = Reply(200, headers or {}, listing)
    return trial.refused_pull(GGUF_REPO)


def longest_name_fetched(trial: Trial) -> int:
    content = trial.hub.repos[GGUF_REPO][GGUF]
    for size in 255, 256:
        trial.hub.repos[f"org/of-{size}"] = {f"{'a' * 100}/{GGUF.rjust(size - 101, 'b')}": content}
    trial.refused_pull("org/of-256")
    trial.hub_user.pull("org/of-255")
    return max(map(len, trial.hub.downloaded()))


def pull_shards(trial: Trial, count: int) -> str:
    index = json.dumps({"weight_map": {number: f"{number}.safetensors" for number in range(count)}}).encode()
    trial.hub.repos[FOLDER_REPO] = sharded(trial.hub.repos[FOLDER_REPO]) | {"model.safetensors.index.json": index}
    return trial.refused_pull(FOLDER_REPO)


# ---- The chat --------------------------------------------------------------------------------------------------------


def lines_recalled(trial: Trial, count: int) -> int:
    """Types so many unknown commands, and goes up as far as it can."""
    commands = ["/x" + "".join(letters) for letters in itertools.product("abcdefghijk", repeat=3)][:count]
    with Terminal(trial.cli, "run", trial.model(), "-t", 1) as chat:
        trial.cap(chat.process.pid)
        chat.expect(PROMPT)
        for command in commands:
            chat.type(f"{command}\r")
            chat.expect(rf"Unknown command {command}\..*{PROMPT}")
        for _ in range(count):
            chat.type("\x1b[A")
            while chat.read(0):
                pass
        chat.type("\r")
        return count - commands.index(chat.expect(r"Unknown command (\S+)\.")[1].decode())
