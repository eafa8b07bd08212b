"""A case for each figure in the tables of docs/limits.md, by its section and the start of its row."""

import json
import struct
from collections.abc import Callable
from dataclasses import dataclass

import long_attempts as long
from hub_fixtures import FOLDER_REPO, GGUF
from trying import ARRAY, GIB, KIB, MIB, STRING, U32, Trial, gguf, key, safetensors, string, tool, wav


@dataclass
class Refused:
    """Input just past the figure gets a message that holds `words`, or else the figure as the page has it."""

    figure: str
    attempt: Callable[[Trial], str]
    words: str = ""


@dataclass
class Counted:
    """Input past the figure is not refused. The attempt counts what is kept: `count`, or else the figure."""

    figure: str
    attempt: Callable[[Trial], int]
    count: int | range | None = None


@dataclass
class Survived:
    """Input past the figure is dealt with under the caps, but nothing shows the figure. So a source file must have its
    `definition`."""

    figure: str
    attempt: Callable[[Trial], object]
    source: str
    definition: str


@dataclass
class Kept:
    """No input passes the figure here, for the `reason`. A source file must have its `definition`. `test` is in the
    name of a test elsewhere that passes it, or a smaller value of it, if there is one."""

    figure: str
    reason: str
    source: str
    definition: str
    test: str = ""


def transcribe(trial: Trial, rate: int, *flags: object, status: int = 1) -> str:
    return trial.run("transcribe", "-m", trial.model("speech"), trial.write("a.wav", wav(rate)), *flags, status=status)


def many_merges(count: int) -> tuple[bytes, int]:
    """They are empty, so a hole holds them."""
    start = gguf(
        key("tokenizer.ggml.model", STRING, string("gpt2")),
        key("tokenizer.ggml.pre", STRING, string("gpt-2")),
        key("tokenizer.ggml.tokens", ARRAY, struct.pack("<IQ", STRING, 1) + string("a")),
        key("tokenizer.ggml.merges", ARRAY, struct.pack("<IQ", STRING, count)),
    )
    return start, len(start) + 8 * count


def whisper_bin(mel_bins: int) -> bytes:
    return b"lmgg" + struct.pack("<13i", 51865, 1500, 384, 6, 4, 448, 384, 6, 4, mel_bins, 1, mel_bins, 201)


NESTED_ARRAYS = struct.pack("<IQ", ARRAY, 1) * 16 + struct.pack("<IQ", U32, 0)
EMPTY_TENSOR = {"dtype": "F32", "shape": [0], "data_offsets": [0, 0]}
RUNAWAY = "{% for a in range(9999) %}{% for b in range(9999) %}{% endfor %}{% endfor %}"
CHAIN_OF_REFS = {"$ref": "#/$defs/0", "$defs": {n: {"$ref": f"#/$defs/{n + 1}"} for n in range(64)} | {64: {}}}
COMBINATIONS = {"allOf": [{"anyOf": [{"required": [f"a{n}"]}, {"required": [f"b{n}"]}]} for n in range(40)]}
MANY_CALLS = {"role": "assistant", "tool_calls": [{"id": "a", "function": {"name": "f", "arguments": "{}"}}] * 1025}
IN_A_NAMESPACE = {"type": "namespace", "name": "n" * 64, "tools": [{"type": "function", "name": "f" * 63}]}
EARLIER_CALL = {"type": "function_call", "call_id": "a", "name": "f" * 512, "arguments": "{}"}
MANY_TOOLS = [tool(f"f{n}") for n in range(4097)]
MANY_ALLOWED = {"allowed_tools": {"mode": "auto", "tools": [0] * MIB + MANY_TOOLS}}
LONG_READING = "{% set text = 'a' * 100000 %}{% for a in range(99999) %}{{ text|int }}{% endfor %}"
MANY_FILES = json.dumps([{"path": f"{n}"} for n in range(100_001)]).encode()
POST = "POST /tokenize HTTP/1.1\r\n"

IN_A_CACHE = "nothing outside shows what the cache holds"
IN_A_BROWSER = "it needs a browser"
PART_OF_THE_STEPS = "it is part of the count of steps, which the case beside it passes"

CASES: dict[str, dict[str, list[Refused | Counted | Survived | Kept]]] = {
    "Model files": {
        "a GGUF header": [
            Refused(
                "256 MiB", lambda t: t.open(gguf(key("a", STRING, struct.pack("<Q", 256 * MIB))), GIB), "256.0 MiB"
            ),
            Refused("65,536", lambda t: t.open(gguf(keys=65_537), GIB)),
            Refused("16 levels", lambda t: t.open(gguf(key("a", ARRAY, NESTED_ARRAYS)))),
        ],
        "parts of a split": [
            Refused("65,535", lambda t: t.open(gguf(key("split.count", U32, struct.pack("<I", 65_536))))),
        ],
        "a safetensors header": [
            Refused(
                "100,000,000", lambda t: t.folder_with("model.safetensors", struct.pack("<Q", 10**8 + 1) + b'{"a', GIB)
            ),
        ],
        "a whisper.cpp file's": [Refused("4 MiB", lambda t: t.open(whisper_bin(5217), GIB), "4.0 MiB")],
        "tensors": [Refused("1,000,000", lambda t: t.open(gguf(tensors=1_000_001), GIB))],
        "a tensor's name": [
            Refused("1,024 bytes", lambda t: t.open(gguf(key("a" * 1025, U32, bytes(4))))),
            Refused("1,024", lambda t: t.folder_with("model.safetensors", safetensors({"a" * 1025: EMPTY_TENSOR}))),
        ],
        "a folder's JSON": [
            Refused(
                "256 MiB", lambda t: t.folder_with("config.json", '{"a": 1}'.ljust(8192), 256 * MIB + 1), "256.0 MiB"
            ),
        ],
        "JSON": [
            Refused("128 levels", lambda t: t.folder_with("config.json", '{"a":' * 129)),
            Refused("5,000,000 values", lambda t: t.folder_with("config.json", '{"a": [' + "0," * 5_000_000)),
            Refused("250,000 objects", lambda t: t.folder_with("config.json", '{"a": [' + "{}," * 250_000)),
            Refused("64 bits", lambda t: t.template("{{ a }}", {"a": 1 << 64})),
        ],
    },
    "A model's sizes": {
        "layers": [Refused("1,024", lambda t: t.config("llama", num_hidden_layers=1025))],
        "width": [Refused("131,072", lambda t: t.config("llama", hidden_size=131_073))],
        "feed-forward": [Refused("1,048,576", lambda t: t.config("llama", intermediate_size=MIB + 1))],
        "heads": [
            Refused("1,024", lambda t: t.config("llama", num_attention_heads=1025)),
            Refused("1,024", lambda t: t.config("llama", head_dim=1025)),
        ],
        "vocabulary": [Refused("4,194,304", lambda t: t.config("llama", vocab_size=4 * MIB + 1))],
        "experts": [
            Refused("1,024", lambda t: t.config("mixtral", num_local_experts=1025)),
            Refused("64", lambda t: t.config("mixtral", num_local_experts=100, num_experts_per_tok=65)),
        ],
        "taps": [Refused("16", lambda t: t.config("mamba", conv_kernel=17))],
        "states": [Refused("4,096", lambda t: t.config("mamba", state_size=4097))],
        "Whisper's": [
            Refused("256", lambda t: t.config("speech", num_mel_bins=257)),
            Refused("65,536", lambda t: t.config("speech", max_source_positions=65_537)),
            Refused("65,536", lambda t: t.config("speech", max_target_positions=65_537)),
        ],
        "`suppress_tokens`": [
            Refused("4,096", lambda t: t.warning("generation_config.json", {"suppress_tokens": [1] * 4097})),
        ],
    },
    "Tokenizers": {
        "text to encode": [
            Refused("256 MiB", lambda t: t.through_the_library("text"), "268,435,456"),
        ],
        "a vocabulary": [
            Refused("4,194,304 tokens", lambda t: t.tokenizer(vocab={"far": 4 * MIB})),
            Refused("16,777,216 merges", lambda t: t.open(*many_merges(16 * MIB + 1))),
        ],
        "a token": [
            Refused("65,535", lambda t: t.tokenizer(vocab={"a" * 65_536: 261})),
            Refused("1,024", lambda t: t.tokenizer(added_tokens=[{"id": 258, "content": "a" * 1025}])),
        ],
        "stages": [Refused("32", lambda t: t.replacing("b", 33), "32 stages")],
        "text that a stage": [
            Refused("63 bytes", lambda t: t.replacing("b" * 64)),
            Refused("64 times", lambda t: t.replacing("a" * 63, 8), "longer than 4.0 KiB"),
        ],
        "a pre-tokenizer's pattern": [
            Refused("16 KiB", lambda t: t.split_by("a" * (16 * KIB + 1)), "16,384"),
            Refused(
                "100,000 steps and 64", lambda t: t.split_by("(a|aa|a?a)+$", "a" * 60 + "b"), "100,000 steps, and 64"
            ),
        ],
    },
    "Chat templates": {
        "the source": [
            Refused("1 MiB", lambda t: t.template("{{ 1 }}".ljust(MIB + 1)), "1.0 MiB"),
            Refused("100 levels", lambda t: t.template("{{ " + "[" * 101 + "]" * 101 + " }}")),
        ],
        "nesting": [
            Refused(
                "400 levels, which need 512 KiB",
                lambda t: t.with_stack(512 * KIB).template("{% macro m() %}{{ m() }}{% endmacro %}{{ m() }}"),
                "400 levels",
            ),
        ],
        "a string": [Refused("64 MiB", lambda t: t.template(f"{{{{ 'a' * {64 * MIB + 1} }}}}"), "64.0 MiB")],
        "memory": [
            Refused(
                "1 GiB", lambda t: t.allow(GIB).template("{{ ([0] * 50000000)|length }}", {"a": [0] * 5000}), "1.0 GiB"
            ),
        ],
        "`range`": [Refused("100,000 items", lambda t: t.template("{{ range(100001) }}"))],
        "steps": [
            Refused(
                "20 million, plus 20,000 for each JSON value and 20",
                lambda t: t.template(RUNAWAY, {"a": "bcd"}),
                "20,040,080 steps",
            ),
            Refused("1 billion", lambda t: t.template(LONG_READING, {"a": [0] * 50_000}), "1,000,000,000 steps"),
        ],
        "integers": [Refused("64 bits", lambda t: t.template("{{ 2 ** 63 }}"))],
        "the precision": [Refused("1,000 digits", lambda t: t.template("{{ '%.1001f' % 1.5 }}"))],
    },
    "Tool calls": {
        "tools of": [
            Refused("4,096", lambda t: t.chat(tools=MANY_TOOLS), "limit is 4096"),
            Refused("4,096", lambda t: t.chat(tools=MANY_TOOLS, tool_choice=MANY_ALLOWED), "limit is 4096"),
        ],
        "a tool's name": [Refused("128 bytes", lambda t: t.chat(tools=[tool("f" * 129)]), "limit is 128")],
        "calls in a message": [Refused("1,024", lambda t: t.chat(messages=[MANY_CALLS]), "limit is 1024")],
        "calls in a reply": [
            Counted("1,024", long.calls_of_an_endless_reply),
        ],
    },
    "Schemas": {
        "a [schema]": [
            Refused("16 MiB", lambda t: t.schema({"title": "a" * 16 * MIB}), "16.0 MiB"),
            Refused("64 bits", lambda t: t.schema({"maximum": 1 << 64})),
        ],
        "compiling a": [Refused("200 million", lambda t: t.schema(COMBINATIONS), "200,000,000 units")],
        "compiling its": [
            Survived(
                "50 million, and up to 20 million of another 50",
                long.lose_a_pattern,
                "src/text/grammar/schema/jobs.c",
                "for_rules = {50000000, 50000000, 20000000}",
            )
        ],
        "finding": [
            Survived(
                "10, 5 and 10 million",
                long.lose_a_type,
                "src/text/grammar/schema/jobs.c",
                "for_keys = {10000000, 10000000, 5000000}",
            )
        ],
        "compiled": [
            Kept(
                "last 8", IN_A_CACHE, "src/engine/request/grammar_cache.h", "IDLE_GRAMMARS = 8", "the_last_few_are_kept"
            ),
            Kept("64 MiB", IN_A_CACHE, "src/engine/request/grammar_cache.h", "IDLE_GRAMMAR_BYTES = 64 << 20"),
        ],
        "`$ref`": [Refused("64 levels", lambda t: t.schema(CHAIN_OF_REFS), "more than 64 schemas")],
        "a pattern": [
            Refused("64 levels of groups", lambda t: t.pattern("(" * 65 + ")" * 65)),
            Refused("200,000 parts", lambda t: t.pattern("(a{1000}){201}")),
        ],
        "the automaton": [
            Refused("65,535 states", lambda t: t.pattern("^[ab]*a[ab]{16}$")),
            Refused("65,535 states", lambda t: t.schema({"type": "integer", "multipleOf": 65_537})),
        ],
        "`patternProperties`": [
            Refused("4", lambda t: t.schema({"patternProperties": dict.fromkeys("abcde", True)}), "at most 4 patterns"),
        ],
        "following": [
            Kept(
                "20,000",
                PART_OF_THE_STEPS,
                "src/text/grammar/matcher.c",
                "LEAST_ALLOWANCE = 20000",
                "adds_up_over_the_tokens",
            ),
            Kept(
                "and 4",
                PART_OF_THE_STEPS,
                "src/text/grammar/matcher.c",
                "ALLOWANCE_PER_PREFIX = 4",
                "is_within_the_allowance",
            ),
            Refused(
                "30 million steps",
                lambda t: t.chat(
                    max_tokens=20,
                    logit_bias={ord("["): 100},
                    json_schema={
                        "anyOf": [{"type": "array", "maxItems": n + 1, "items": {"$ref": "#"}} for n in range(100)]
                    },
                ),
                "30,000,000 steps",
            ),
        ],
    },
    "Engines and requests": {
        "context": [Refused("16,777,216", lambda t: t.options("-c", 16 * MIB + 1))],
        "tokens in a step": [Refused("65,536", lambda t: t.options("-b", 65_537, "-ub", 65_537))],
        "parallel": [Refused("1,024", lambda t: t.through_the_library("parallel"))],
        "threads": [Refused("1,024", lambda t: t.options("-t", 1025, status=2))],
        "events": [
            Counted("524,288", long.events_of_a_long_profile, range(524_288 - 20, 524_288 + 1)),
        ],
        "stop strings": [Refused("1,024", lambda t: t.chat(stop=["a"] * 1025), "limit is 1024")],
        "`user_message`": [
            Refused("2 GiB", lambda t: t.through_the_library("user")),
            Refused("2 GiB", lambda t: t.through_the_library("system")),
        ],
    },
    "Reusing a prompt": {
        "checkpoints kept": [
            Counted("256 MiB", lambda t: long.checkpoints(t, 15), 256 // 15),
            Counted("from 6", lambda t: long.checkpoints(t, 64)),
            Counted("to 32", lambda t: long.checkpoints(t, 1)),
            Counted("2 more", lambda t: long.checkpoints(t, 1, parallel=2), 32 + 2),
        ],
        "checkpoints taken": [
            Kept(
                "16",
                "their gaps double, so it takes a prompt of half a million tokens",
                "src/state/state.h",
                "QN_MOST_MARKS = 16",
            )
        ],
        "a generation prompt": [
            Counted("32 tokens", lambda t: long.longest_free_rewrite(t, "<|im_end|>")),
            Counted("8 tokens", lambda t: long.longest_free_rewrite(t, "")),
        ],
    },
    "GPUs": {
        "devices": [Refused("16", lambda t: t.options("-dev", ",".join("abcdefghijklmnopq")), "at most 16 devices")],
        "an attention head": [
            Counted("512", lambda t: long.largest_run(t, "opencl0", long.with_head, 512, 2)),
            Counted("256", lambda t: long.largest_run(t, "opencl0", long.with_delta_key, 256, 1)),
        ],
        "a matrix, one": [
            Refused(
                "largest buffer", lambda t: long.refuse_a_huge_table(t, "opencl0", 8192, "at most"), "in one buffer"
            ),
        ],
        "a wait": [
            Kept(
                "600 s",
                "it takes ten minutes",
                "src/device/device.h",
                "QN_LOST_AFTER (600ULL * 1000 * 1000 * 1000)",
                "work_that_never_ends_runs_out_of_time",
            )
        ],
        "silence": [Refused("10 s", long.silence_a_worker, "10 seconds")],
        "memory of": [
            Survived(
                "2,032 MiB",
                lambda t: long.refuse_a_huge_table(t, "hexagon", 128, "GiB to give"),
                "src/device/hexagon/dsp/requests.c",
                "MEMORY = 2032 << 20",
            ),
            Counted("131,072", lambda t: long.largest_run(t, "hexagon", long.with_columns, 131_072, 32)),
        ],
        "matching a pattern": [
            Refused(
                "100,000 steps",
                lambda t: t.options("-dev", "worker", "-t", 1, "-ot", r"^(.*)*(.*)*\d{9}=CPU", status=2),
            )
        ],
    },
    "Audio": {
        "the sample rate": [
            Refused("1 to 768 kHz", lambda t: transcribe(t, 999), "1000 to 768000"),
            Refused("768 kHz", lambda t: transcribe(t, 768_001), "1000 to 768000"),
        ],
        "anything but": [
            Kept("16 GiB", "it takes 16 GiB of disk", "apps/audio/reader.h", "QN_AUDIO_PIPE_LIMIT_GIB = 16")
        ],
        "`--prompt`": [  # the tiny model's context is 80
            Refused("223 tokens", lambda t: transcribe(t, 16_000, "--prompt", "a" * 39), "the limit is 39"),
        ],
        "`--beam-size`": [Refused("256", lambda t: transcribe(t, 16_000, "--beam-size", 257, status=2))],
    },
    "The server": {
        "a request's body": [Refused("32 MiB", lambda t: t.announce("/tokenize", 32 * MIB + 1), str(32 * MIB))],
        "an upload": [
            Refused("512 MiB", lambda t: t.announce("/v1/audio/translations", 512 * MIB + 1), str(512 * MIB))
        ],
        "the fields": [
            Refused("256", lambda t: t.form(None, **{f"a{n}": "" for n in range(257)}), "256 fields"),
            Refused("64 KiB", lambda t: t.form(b"a", prompt="a" * (64 * KIB + 1)), "65536 bytes"),
        ],
        "transcriptions": [
            Refused(
                "4 run. They and those that wait may number its `-np`, by default 10",
                long.crowd_a_speech_model,
                "10 requests",
            ),
        ],
        "a function's name": [
            Refused(
                "128 bytes",
                lambda t: t.post("/v1/responses", {"input": "a", "tools": [IN_A_NAMESPACE]}),
                "limit is 128",
            ),
            Refused("511", lambda t: t.post("/v1/responses", {"input": [EARLIER_CALL]})),
        ],
        "Markdown": [
            Kept("16 levels", IN_A_BROWSER, "apps/server/page/markdown.js", "DEEPEST = 16", "markdown_past_its_limits"),
            Kept(
                "32 open marks",
                IN_A_BROWSER,
                "apps/server/page/inline.js",
                "MOST_OPEN_MARKS = 32",
                "markdown_past_its_limits",
            ),
            Kept(
                "64 columns",
                IN_A_BROWSER,
                "apps/server/page/markdown.js",
                "MOST_COLUMNS = 64",
                "markdown_past_its_limits",
            ),
        ],
        "all uploads": [
            Refused("1 GiB", lambda t: long.fill_a_pool(t, long.UPLOADS, "quern_upload_bytes", 512 * MIB), "1073741824")
        ],
        "the bodies": [
            Refused(
                "1 GiB. A request that needs under 1 MiB",
                lambda t: long.fill_a_pool(t, "/tokenize", "quern_body_bytes", 32 * MIB),
                "1073741824",
            ),
        ],
        "stop strings": [
            Refused("1,024", lambda t: t.chat(stop=["a"] * 1025), "limit is 1024"),
            Refused("64 KiB", lambda t: t.chat(stop=["a" * 32 * KIB] * 2 + ["b"]), "65536 bytes"),
        ],
        "log-probabilities": [
            Refused(
                "8,388,608",
                lambda t: t.post("/v1/completions", {"prompt": "a" * 325, "n": 256, "logprobs": 100, "echo": True}),
                "8388608",
            )
        ],
        "the time for": [
            Survived(
                "`--timeout`", lambda t: long.trickle(t, f"{POST}A: ", 4 * KIB), "apps/server/http.c", "idle_seconds"
            )
        ],
        "a body that": [
            Survived(
                "1 KiB",
                lambda t: long.trickle(t, f"{POST}Content-Length: {MIB}\r\n\r\n", KIB // 2),
                "apps/server/http.c",
                "SLOWEST_BODY = 1 << 10",
            )
        ],
        "a request's line": [Refused("128 KiB", lambda t: t.post("/tokenize", b"", {"A": "a" * 128 * KIB}), "431 ")],
        "JSON": [
            Refused("64 levels", lambda t: t.post("/tokenize", b'{"a":' * 65)),
            Refused("2,097,152 values", lambda t: t.post("/tokenize", b'{"a": [' + b"0," * 2 * MIB)),
            Refused("131,072 objects", lambda t: t.post("/tokenize", b'{"a": [' + b"{}," * 128 * KIB)),
        ],
        "choices in": [
            Refused("256", lambda t: t.post("/v1/completions", {"prompt": ["a", "b"], "n": 129}), "256 choices")
        ],
        "`top_logprobs`": [
            Refused("100", lambda t: t.chat(logprobs=True, top_logprobs=101), "to 100"),
            Refused("262,144", lambda t: t.chat(logit_bias=[[1, 1]] * (256 * KIB + 1)), "262144 tokens"),
        ],
        "connections": [Refused("512", long.pass_the_connections)],
        "choices that wait": [Refused("256", long.overfill_the_queue, "256 may wait")],
        "a client that": [Survived("60 s", lambda t: long.trickle(t, "", 0), "apps/cli/parse.c", ".idle_seconds = 60")],
    },
    "Downloads": {
        "tries": [
            Counted("5", lambda t: long.tries(t, is_answered=True)),
            Counted("2", lambda t: long.tries(t, is_answered=False)),
        ],
        "a pause": [Refused("60 s", lambda t: long.pull_with_headers(t, 429, "", {"Retry-After": "61"}))],
        "redirects": [Refused("10", lambda t: long.pull_with_headers(t, 302, GGUF, {"Location": GGUF}), "10 times")],
        "a listing": [
            Refused("100,000 files", lambda t: long.pull_listing(t, MANY_FILES), "100000 files"),
            Refused("1,000 pages", lambda t: long.pull_listing(t, b"[]", {"Link": "<?again>; rel=next"}), "1000 pages"),
            Refused("32 MiB", lambda t: long.pull_listing(t, b"[]".ljust(32 * MIB + 1))),
        ],
        "a file's name": [Counted("255 bytes", long.longest_name_fetched)],
        "shards": [
            Refused("10,000", lambda t: long.pull_shards(t, 10_001), "10000 shards"),
        ],
        "a file other": [
            Refused(
                "256 MiB",
                lambda t: long.pull_with_headers(
                    t, 200, "/config.json", {"X-Linked-Size": str(256 * MIB + 1)}, FOLDER_REPO
                ),
            )
        ],
    },
    "The command line": {
        "a text file": [
            Refused(
                "256 MiB",
                lambda t: t.allow(256 * MIB).run("tokenize", t.model(), "-f", t.write("a", "a", GIB)),
                "256.0 MiB",
            ),
        ],
        "values given": [Refused("256", lambda t: t.run("run", "m", *["-r", "a"] * 257, status=2))],
        "`-np`": [Refused("256", lambda t: t.options("-np", 257, status=2))],
        "chat history": [Counted("1,000 lines", lambda t: long.lines_recalled(t, 1005))],
    },
}
