"""Fails each allocation, mapping, thread, read and write in the library. loop.c says what must hold then."""

import json
import os
import re
import struct
import subprocess
from pathlib import Path

import pytest

import speech_models
from hub_fixtures import sharded
from injection import READING, Injector, check_reach, symbolize
from recordings import wav
from scripted import CALLS, SAYS_JSON, THINKS_AND_CALLS

FIXTURES = Path(__file__).parent.parent / "fixtures"
TEXT = "the Ünïcode ﬁ, 123 <|im_end|> 日本\n\n  a" + "b" * 70
FAMILIES = ["mamba", "qwen35moe", "gemma4-moe", "gpt-oss", "phi3-long", "granitemoe"]

CITY = {"type": "object", "properties": {"city": {"type": "string"}}, "required": ["city"]}
SCHEMA = {
    "$defs": {"day": {"type": "integer", "minimum": 1, "maximum": 31}},
    "type": "object",
    "properties": {
        "city": {"type": "string", "pattern": "^[A-Z](i|a)[a-z]{1,3}$"},
        "days": {"$ref": "#/$defs/day"},
        "more": {"anyOf": [{"enum": [1.5, "a", None]}, {"type": "array", "items": {"format": "date"}, "maxItems": 2}]},
    },
    "required": ["city", "days"],
}


def tools(strict=False):
    parameters = CITY | {"additionalProperties": False}
    weather = {"name": "weather", "description": "Of a city", "parameters": parameters, "strict": strict}
    return [{"type": "function", "function": weather}, {"type": "function", "function": {"name": "time"}}]


def conversation(last):
    call = {"id": "abcdefghi", "type": "function", "function": {"name": "weather", "arguments": '{"city": "Bern"}'}}
    return [
        {"role": "system", "content": "Be brief."},
        {"role": "user", "content": [{"type": "text", "text": "And <|im_end|> now?"}]},
        {"role": "assistant", "content": None, "reasoning_content": "Hm.", "tool_calls": [call]},
        {"role": "tool", "tool_call_id": "abcdefghi", "content": "Rain"},
        {"role": "assistant", "content": "It rains."},
        {"role": "user", "content": last},
    ]


@pytest.fixture(scope="module")
def injector(build_dir, tmp_path_factory):
    return Injector(build_dir, tmp_path_factory.mktemp("control") / "library", depth=6)


def run_loop(build_dir, injector, scenario, **settings):
    """The settings are those that work.c reads. Lists and dicts go as JSON text."""
    settings = {"text": TEXT, "context": 64, "max_tokens": 2} | settings
    texts = {key: json.dumps(value) if isinstance(value, list | dict) else value for key, value in settings.items()}
    command = [build_dir / "tests" / "faults" / "library_faults", scenario, json.dumps(texts, default=str)]
    pipes = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
    return subprocess.run(command, env=os.environ | injector.environment, encoding="utf-8", errors="replace", **pipes)


@pytest.fixture
def loop(build_dir, injector):
    """Returns the results of the run with no fault."""

    def run(scenario, **settings):
        done = run_loop(build_dir, injector, scenario, **settings)
        if done.returncode != 0:
            pytest.fail(f"{symbolize(done.stdout)}\nIt ended {injector.place}", pytrace=False)
        check_reach(*map(int, re.search(r"(\d+) trials, (\d+) struck", done.stdout).groups()))
        return done.stdout

    return run


@pytest.mark.parametrize(
    ("scenario", "words"),
    [
        ("leak-memory", "a leak: 24 bytes"),
        ("leak-pages", "a leak: 0 bytes, 1 pages"),
        ("leak-file", "0 threads, 1 files"),
        ("miss-a-check", "null pointer"),
        ("drop-text", "another result: all"),
        ("trust-a-short-read", "another result"),
        ("blame-the-input", "a misleading error: the file is damaged"),
        ("stay-broken", "it stays broken"),
    ],
)
def test_the_loop_finds_a_planted_defect(build_dir, tmp_path, scenario, words):
    own = Injector(build_dir, tmp_path / "control", depth=6)
    own.environment["ASAN_OPTIONS"] += ":symbolize=0"
    done = run_loop(build_dir, own, scenario)
    assert done.returncode != 0 and words in done.stdout, done.stdout


def test_opening_a_gguf_file(loop, tiny):
    loop("open", model=tiny("aligned.gguf"))
    loop("check", model=tiny("aligned.gguf"))


def test_opening_a_split_gguf_file(loop, tiny, tmp_path):
    whole = tiny("aligned.gguf").read_bytes()
    tensors, keys = struct.unpack_from("<2Q", whole, 8)

    def part(number, tensor_count, key_count, rest):
        pairs = [(b"split.no", 2, "H", number), (b"split.count", 2, "H", 2), (b"split.tensors.count", 5, "i", tensors)]
        pairs.append((b"p" * 33, 0, "B", 0))  # so that the tensors stay aligned
        added = b"".join(struct.pack(f"<Q{len(key)}sI{form}", len(key), key, kind, n) for key, kind, form, n in pairs)
        assert len(added) % 32 == 0
        return whole[:8] + struct.pack("<2Q", tensor_count, key_count + len(pairs)) + added + rest

    (tmp_path / "a-00001-of-00002.gguf").write_bytes(part(0, tensors, keys, whole[24:]))
    (tmp_path / "a-00002-of-00002.gguf").write_bytes(part(1, 0, 0, bytes(8)))
    loop("open", model=tmp_path)


def test_opening_a_folder(loop, tiny):
    loop("open", model=tiny("aligned"))
    loop("check", model=tiny("aligned"))


def test_opening_a_folder_with_shards_and_optional_files(loop, tiny, tmp_path):
    files = sharded({path.name: path.read_bytes() for path in tiny("aligned").iterdir()})
    files["generation_config.json"] = b'{"do_sample": true, "temperature": 0.3, "suppress_tokens": [101]}'
    files["chat_template.jinja"] = "{{ messages[0].content }} in UTF-16".encode("utf-16")
    files["special_tokens_map.json"] = b'{"bos_token": "<|im_start|>"}'
    for name, content in files.items():
        (tmp_path / name).write_bytes(content)
    assert " 0.3 " in loop("open", model=tmp_path)


def test_opening_a_folder_with_no_template(build_dir, tiny, tmp_path):
    own = Injector(build_dir, tmp_path / "control", depth=6)  # its stacks are those of a folder that has one
    own.control.kinds = READING
    done = run_loop(build_dir, own, "open", model=tiny("speech"), context=20)
    assert done.returncode == 0, symbolize(done.stdout)


def test_opening_a_whisper_cpp_file(loop, tmp_path):
    (tmp_path / "model.bin").write_bytes(b"".join(speech_models.bin_parts()))
    loop("open", model=tmp_path / "model.bin", has_no_weights=True)
    loop("load", model=tmp_path / "model.bin", context=16)


@pytest.mark.parametrize("variant", ["llama3", "llama2", "nfkc", "flags", "syntax"])
def test_a_tokenizer(loop, tmp_path, variant):
    description = json.loads((FIXTURES / "tokenizer" / "variants.json").read_text())[variant]
    base = json.loads((FIXTURES / "tokenizer" / f"{description['base']}.json").read_text())
    description["tokenizer"]["model"] |= {"vocab": base["vocab"], "merges": base["merges"]}
    (tmp_path / "tokenizer.json").write_text(json.dumps(description["tokenizer"]))
    loop("open", model=tmp_path / "tokenizer.json", has_no_weights=True)
    loop("tokenize", model=tmp_path / "tokenizer.json")


@pytest.mark.parametrize("name", ["Qwen3.5-4B", "google-gemma-4-31B-it", "openai-gpt-oss-120b"])
def test_rendering_a_template(loop, data_dir, name):
    messages = conversation("Why?")
    messages[1]["content"], messages[2]["content"] = "Well?", ""
    messages[2]["tool_calls"][0]["function"]["arguments"] = {"city": "Bern", "days": [1.5, None]}
    source = (data_dir / "templates" / "permissive" / f"{name}.jinja").read_text()
    variables = {"messages": messages, "tools": tools()[:1], "add_generation_prompt": True}
    loop("render", chat_template=source, variables=variables)


def test_loading_and_generating(loop, tiny):
    loop("create", model=tiny("aligned.gguf"))
    loop("use", model=tiny("aligned.gguf"))


def test_threads_a_draft_model_and_a_profile(loop, tiny):
    settings = {"model": tiny("aligned"), "draft_model": tiny("aligned.gguf"), "quant": "Q8_0", "profile": True}
    loop("create", more_threads=2, **settings)
    loop("use", max_tokens=6, **settings)


@pytest.mark.parametrize("family", FAMILIES)
def test_a_family(loop, tiny, family):
    for model in tiny(family), tiny(f"{family}.gguf"):
        loop("open", model=model)
        loop("create", model=model)
    loop("use", model=model)


def test_the_model_cache(loop, tiny, tmp_path):
    settings = {"model": tiny("aligned.gguf"), "quant": "Q4_0", "folder": tmp_path}
    loop("create-twice", empties_folder=True, **settings)
    loop("create-twice", **settings)


@pytest.mark.parametrize("model", ["aligned", "aligned.gguf"])
def test_quantizing(loop, tiny, tmp_path, model):
    loop("quantize", model=tiny(model), quant="Q8_0", more_threads=1, folder=tmp_path, output=tmp_path / "out.gguf")


def test_a_schema(loop, scripted):
    messages = [{"role": "user", "content": SAYS_JSON}]
    assert "finish 1" in loop("use", model=scripted, messages=messages, json_schema=SCHEMA, max_tokens=20)


@pytest.mark.parametrize(("cue", "is_forced"), [(THINKS_AND_CALLS, False), (CALLS, True)])
def test_tool_calls(loop, scripted, cue, is_forced):
    settings = {"messages": conversation(cue), "tools": tools(strict=is_forced), "tool_choice": 2 * is_forced}
    assert 'call weather {"city"' in loop("use", model=scripted, context=1024, max_tokens=40, **settings)


def test_tools_in_a_template_that_has_none(loop, tiny):
    template = "{% for m in messages %}{{ m.content[:4] }}{% endfor %}"
    settings = {"model": tiny("aligned.gguf"), "chat_template": template}
    loop("create", **settings)
    loop("use", messages=conversation("Why?"), tools=tools(), **settings)


def test_transcribing(loop, tiny):
    settings = {"model": tiny("speech"), "context": 20}
    loop("open", **settings)
    loop("create", **settings)
    loop("use", **settings)
    loop("use", no_vad=True, **settings)


def encoded(path):
    subprocess.run(["ffmpeg", "-v", "error", "-i", "-", path], input=wav(rate=22050), check=True)
    return path


def test_reading_vorbis_leaks_only_what_libsndfile_does_after_a_failed_read(loop, tmp_path, monkeypatch):
    (tmp_path / "leaks").write_text("leak:vorbis_info_init\n")
    monkeypatch.setenv("LSAN_OPTIONS", f"suppressions={tmp_path / 'leaks'}")
    loop("audio-file", recording=encoded(tmp_path / "a.ogg"), excused_leak=5784)


@pytest.mark.parametrize("ending", ["wav", "flac", "mp3", "opus", "m4a"])
def test_reading_a_recording(loop, tmp_path, ending):
    path = encoded(tmp_path / f"a.{ending}")
    loop("audio-file", recording=path)
    if ending in ("wav", "flac"):
        loop("audio-pipe", recording=path)
