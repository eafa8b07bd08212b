"""A case for each figure in the tables of docs/limits.md, by its section and the start of its row."""

import json
import struct
from collections.abc import Callable
from dataclasses import dataclass

from trying import ARRAY, STRING, U32, Trial, gguf, key, safetensors, string

KIB, MIB, GIB = 1 << 10, 1 << 20, 1 << 30


@dataclass
class Refused:
    """Input just past the figure gets a message that holds `words`, or else the figure as the page has it."""

    figure: str
    attempt: Callable[[Trial], str]
    words: str = ""


@dataclass
class Kept:
    """A figure that is no refusal, or that would take hardware, minutes or gigabytes to reach. A source file must have
    its `definition`. `test` names one elsewhere that passes it, or a smaller value of it, if there is one."""

    figure: str
    source: str
    definition: str
    test: str = ""


def tool(name: str) -> dict:
    return {"type": "function", "function": {"name": name}}


def wav(rate: int) -> bytes:
    layout = struct.pack("<IHHIIHH", 16, 1, 1, rate, 2 * rate, 2, 16)
    return b"RIFF" + struct.pack("<I", 236) + b"WAVEfmt " + layout + b"data" + struct.pack("<I", 200) + bytes(200)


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
SHARDS = json.dumps({"weight_map": {n: f"{n}.safetensors" for n in range(10_001)}}).encode()

CASES: dict[str, dict[str, list[Refused | Kept]]] = {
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
            Kept("256 MiB", "src/text/tokenizer/encode.c", "MAX_TEXT_SIZE = 1 << 28", "text_past_the_limit_is_refused"),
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
            Kept("1 billion", "src/text/jinja/run.h", "JINJA_MAX_STEPS = 1000 * 1000 * 1000"),
        ],
        "integers": [Refused("64 bits", lambda t: t.template("{{ 2 ** 63 }}"))],
        "the precision": [Refused("1,000 digits", lambda t: t.template("{{ '%.1001f' % 1.5 }}"))],
    },
    "Tool calls": {
        "tools of": [Refused("4,096", lambda t: t.chat(tools=[tool(f"f{n}") for n in range(4097)]), "limit is 4096")],
        "a tool's name": [Refused("128 bytes", lambda t: t.chat(tools=[tool("f" * 129)]), "limit is 128")],
        "calls in a message": [Refused("1,024", lambda t: t.chat(messages=[MANY_CALLS]), "limit is 1024")],
        "calls in a reply": [
            Kept("1,024", "src/text/tools/scanner.h", "QN_MAX_TOOL_CALLS = 1024", "ends_at_the_limit_of_calls"),
        ],
    },
    "Schemas": {
        "a [schema]": [
            Refused("16 MiB", lambda t: t.schema({"title": "a" * 16 * MIB}), "16.0 MiB"),
            Refused("64 bits", lambda t: t.schema({"maximum": 1 << 64})),
        ],
        "compiling a": [Refused("200 million", lambda t: t.schema(COMBINATIONS), "200,000,000 units")],
        "compiling its": [
            Kept(
                "50 million, and up to 20 million of another 50",
                "src/text/grammar/schema/jobs.c",
                "for_rules = {50000000, 50000000, 20000000}",
                "starve_no_other",
            )
        ],
        "finding": [
            Kept(
                "10, 5 and 10 million",
                "src/text/grammar/schema/jobs.c",
                "for_keys = {10000000, 10000000, 5000000}",
                "are_read_within_a_budget",
            )
        ],
        "compiled": [
            Kept("last 8", "src/engine/request/grammar_cache.h", "IDLE_GRAMMARS = 8", "the_last_few_are_kept"),
            Kept("64 MiB", "src/engine/request/grammar_cache.h", "IDLE_GRAMMAR_BYTES = 64 << 20"),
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
            Kept("20,000", "src/text/grammar/matcher.c", "LEAST_ALLOWANCE = 20000", "adds_up_over_the_tokens"),
            Kept("and 4", "src/text/grammar/matcher.c", "ALLOWANCE_PER_PREFIX = 4", "is_within_the_allowance"),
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
        "parallel": [Kept("1,024", "src/engine/setup/settings.h", "QN_MAX_PARALLEL = 1024", "100,000 parallel")],
        "threads": [Refused("1,024", lambda t: t.options("-t", 1025, status=2))],
        "events": [
            Kept("524,288", "src/plan/profile.h", "QN_PROFILE_EVENTS = 1 << 19", "a_full_timeline_says_that_it_is_cut"),
        ],
        "stop strings": [Refused("1,024", lambda t: t.chat(stop=["a"] * 1025), "limit is 1024")],
        "`user_message`": [Kept("2 GiB", "src/engine/request/prompt.c", "and the limit is 2 GiB")],
    },
    "Reusing a prompt": {
        "checkpoints kept": [
            Kept("256 MiB", "src/engine/setup/budget.c", "CHECKPOINT_BYTES = 256 << 20"),
            Kept("from 6", "src/engine/setup/budget.c", "FEWEST_CHECKPOINTS = 6"),
            Kept("to 32", "src/engine/setup/budget.c", "MOST_CHECKPOINTS = 32"),
            Kept("2 more", "src/engine/setup/budget.c", "CHECKPOINTS_PER_REQUEST = 2"),
        ],
        "checkpoints taken": [Kept("16", "src/state/state.h", "QN_MOST_MARKS = 16")],
        "a generation prompt": [
            Kept("32 tokens", "src/engine/request/marks.c", "LONGEST_GENERATION_PROMPT = 32"),
            Kept("8 tokens", "src/engine/request/marks.c", "UNMARKED_TAIL = 8"),
        ],
    },
    "GPUs": {
        "devices": [Refused("16", lambda t: t.options("-dev", ",".join("abcdefghijklmnopq")), "at most 16 devices")],
        "an attention head": [
            Kept("512", "src/device/gpu/launch.h", "QN_GPU_LARGEST_HEAD = 512"),
            Kept("256", "src/device/gpu/launch.h", "QN_GPU_LARGEST_DELTA_KEY = 256"),
        ],
        "a matrix, one": [
            Kept("largest buffer", "src/device/registry.h", "largest_buffer", "what_no_buffer_holds_is_announced"),
        ],
        "a wait": [
            Kept(
                "600 s",
                "src/device/device.c",
                "lost_after = 600ULL * 1000 * 1000 * 1000",
                "work_that_never_ends_runs_out_of_time",
            )
        ],
        "silence": [
            Kept(
                "10 s",
                "src/device/remote/remote.h",
                "QN_REMOTE_SILENCE (10ULL * 1000 * 1000 * 1000)",
                "gone_silent_confused",
            )
        ],
        "memory of": [
            Kept("2,032 MiB", "src/device/hexagon/dsp/requests.c", "MEMORY = 2032 << 20"),
            Kept("131,072", "src/device/hexagon/dsp/strips.h", "MOST_COLUMNS = 1 << 17"),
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
        "anything but": [Kept("16 GiB", "apps/audio/reader.h", "QN_AUDIO_PIPE_LIMIT_GIB = 16")],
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
            Refused("256", lambda t: t.form({f"a{n}": "" for n in range(257)}), "256 fields"),
            Refused("64 KiB", lambda t: t.form({"file": "a", "prompt": "a" * (64 * KIB + 1)}), "65536 bytes"),
        ],
        "transcriptions": [
            Kept(
                "4 run. They and those that wait may number its `-np`, by default 10",
                "apps/server/speech.h",
                "SERVER_MOST_TRANSCRIPTIONS = 4",
                "count_uploads() == 10 + 4",
            ),
        ],
        "a function's name": [
            Refused(
                "511",
                lambda t: t.post("/v1/responses", {"input": "a", "tools": [{"type": "function", "name": "f" * 512}]}),
            ),
        ],
        "Markdown": [
            Kept("16 levels", "apps/server/page/markdown.js", "DEEPEST = 16", "runaways = "),
            Kept("32 open marks", "apps/server/page/inline.js", "MOST_OPEN_MARKS = 32", "runaways = "),
            Kept("64 columns", "apps/server/page/markdown.js", "MOST_COLUMNS = 64", "runaways = "),
        ],
        "all uploads": [Kept("1 GiB", "apps/server/account.h", "POOL_LIMIT = 1 << 30", "uploads_have_their_own")],
        "the bodies": [
            Kept("1 GiB", "apps/server/account.h", "POOL_LIMIT = 1 << 30", "under_way_share_a_pool"),
            Kept("1 MiB", "apps/server/account.h", "ALLOWANCE = 1 << 20", "under_way_share_a_pool"),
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
        "the time for": [Kept("`--timeout`", "apps/server/http.c", "idle_seconds", "is_silent_or_trickles_is_closed")],
        "a body that": [
            Kept("1 KiB", "apps/server/http.c", "SLOWEST_BODY = 1 << 10", "is_silent_or_trickles_is_closed")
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
        "connections": [Refused("512", lambda t: t.allow(5 * GIB).connections(513))],  # each has a thread's stack
        "choices that wait": [Kept("256", "apps/cli/parse.c", ".max_queue = 256", "a_full_queue_says_when_to_retry")],
        "a client that": [Kept("60 s", "apps/cli/parse.c", ".idle_seconds = 60", "is_silent_or_trickles_is_closed")],
    },
    "Downloads": {
        "tries": [
            Kept("5", "apps/hub/network/http.c", "MAX_TRIES = 5", "tries_that_get_no_further_come_to_an_end"),
            Kept("2", "apps/hub/network/http.c", "MAX_TRIES_UNANSWERED = 2", "an_unreachable_hub_is_named"),
        ],
        "a pause": [Kept("60 s", "apps/hub/network/http.c", "MAX_PAUSE_SECONDS = 60")],
        "redirects": [Kept("10", "apps/hub/network/http.c", "MAX_REDIRECTS = 10", "redirects more than")],
        "a listing": [
            Kept("100,000 files", "apps/hub/support.h", "QN_HUB_MAX_FILES = 100000"),
            Kept("1,000 pages", "apps/hub/network/remote.c", "MAX_PAGES = 1000", "a_listing_that_never_ends"),
            Kept("32 MiB", "apps/hub/network/remote.c", "MAX_PAGE_BYTES = 32 << 20"),
        ],
        "a file's name": [Kept("255 bytes", "apps/hub/support.h", "QN_HUB_FILE_SIZE = 256")],
        "shards": [
            Refused("10,000", lambda t: t.pull_shards(SHARDS), "10000 shards"),
        ],
        "a file other": [Kept("256 MiB", "apps/hub/network/fetch.c", "MAX_TEXT_FILE_SIZE = 256 << 20")],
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
        "chat history": [Kept("1,000 lines", "apps/cli/editor.c", "HISTORY_SIZE = 1000")],
    },
}
