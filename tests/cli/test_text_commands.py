"""`quern tokenize`, `template` and `logits`."""

import ast
import json
import signal
import struct
import time

import pytest

from driving import GREEDY, PATIENCE, VOCABULARY

IM_END = 260


def read_array(data):
    """The rows of a NumPy file, version 1.0."""
    assert data[:8] == b"\x93NUMPY\x01\x00"
    start = 10 + struct.unpack_from("<H", data, 8)[0]
    assert start % 64 == 0 and data[start - 1 : start] == b"\n"
    header = ast.literal_eval(data[10:start].decode())
    assert (header["descr"], header["fortran_order"]) == ("<f4", False)
    rows = list(struct.iter_unpack(f"<{header['shape'][1]}f", data[start:]))
    assert len(rows) == header["shape"][0]
    return rows


@pytest.mark.parametrize("text", ["", "a\r\n\r\nb\n", r"C:\new", "世界 😀"])
def test_tokenize_keeps_every_byte_from_any_source(cli, tiny_gguf, tmp_path, text):
    (tmp_path / "text.txt").write_bytes(text.encode("utf-16"))
    for flags, piped in [(("-p", text), b""), (("-f", "text.txt"), b""), ((), text.encode())]:
        assert json.loads(cli.ok("tokenize", tiny_gguf, *flags, input=piped).out) == list(text.encode())


def test_tokenize_takes_a_lone_tokenizer_and_can_leave_markers_as_text(cli, tiny_folder):
    arguments = ("tokenize", tiny_folder / "tokenizer.json", "-p", "<|im_end|>")
    assert json.loads(cli.ok(*arguments).out) == [IM_END]
    assert json.loads(cli.ok(*arguments, "--no-parse-special").out) == list(b"<|im_end|>")


def test_no_bos_leaves_the_first_token_out(cli, tiny_gguf, tmp_path):
    off = b"add_bos_token\x07\x00\x00\x00\x00"
    data = tiny_gguf.read_bytes()
    assert off in data
    (tmp_path / "bos.gguf").write_bytes(data.replace(off, off[:-1] + b"\x01").replace(b".eos_", b".bos_"))
    assert json.loads(cli.ok("tokenize", "bos.gguf", "-p", "a").out) == [IM_END, ord("a")]
    assert json.loads(cli.ok("tokenize", "bos.gguf", "-p", "a", "--no-bos").out) == [ord("a")]


def test_template_prints_exactly_the_models_prompt(cli, tiny_gguf, tiny_folder):
    variables = json.dumps({"messages": [{"role": "user", "content": "Hi \x1b"}], "add_generation_prompt": True})
    for model in (tiny_gguf, tiny_folder):
        prompt = cli.ok("template", model, input=variables.encode()).text
        assert prompt == "<|im_start|>user\nHi \x1b<|im_end|>\n<|im_start|>assistant\n"


def test_template_takes_a_file_with_or_without_a_model(cli, tiny_gguf, tmp_path):
    (tmp_path / "own.jinja").write_text("{{ name }}:{{ eos_token }}", encoding="utf-8-sig")
    arguments = ("template", "--chat-template-file", "own.jinja")
    variables = '{"name": "Zoë"}'.encode("utf-16")
    assert cli.ok(*arguments, input=variables).text == "Zoë:"
    assert cli.ok(*arguments, tiny_gguf, input=variables).text == "Zoë:<|im_end|>"


@pytest.mark.parametrize(
    ("source", "variables", "cause"),
    [
        ("{% if %}", b"{}", "line 1"),
        ("{{ raise_exception('not so') }}", b"{}", "not so"),
        ("{{ 1 }}", b"{oops", "line 1"),
    ],
)
def test_template_reports_faults(cli, tmp_path, source, variables, cause):
    (tmp_path / "own.jinja").write_text(source)
    assert cause in cli.fails(1, "template", "--chat-template-file", "own.jinja", input=variables)


def test_logits_has_a_row_for_each_token_in_order(cli, tiny_gguf, tmp_path):
    tokens = list(range(200))
    cli.ok("logits", tiny_gguf, "--tokens", json.dumps(tokens), "-o", "all.npy", "-ub", 64)
    rows = read_array((tmp_path / "all.npy").read_bytes())
    assert (len(rows), len(rows[0])) == (200, VOCABULARY)
    assert read_array(cli.ok("logits", tiny_gguf, "--tokens", "0,1,2", "-o", "-").out) == rows[:3]


def test_a_greedy_reply_starts_with_the_top_logit(cli, tiny_gguf):
    letters = "abcdefgijklmnopqrs"
    rows = read_array(cli.ok("logits", tiny_gguf, "--tokens", list(letters.encode()), "-o", "-").out)
    best = [row.index(max(row)) for row in rows]
    position = next(position for position, token in enumerate(best) if token < 128)
    reply = cli.ok("run", tiny_gguf, "--raw", "-p", letters[: position + 1], "-n", 1, *GREEDY).out
    assert reply == bytes([best[position]]) + b"\n"


def test_ctrl_c_leaves_no_part_of_the_logits(cli, tiny_gguf):
    draft, tokens = cli.folder / "out.npy.partial", ",".join("7" * 60000)
    with cli.start("logits", tiny_gguf, "--tokens", tokens, "-c", 60001, "-t", 1, "-o", "out.npy") as process:
        while process.poll() is None and not (draft.exists() and draft.stat().st_size):
            time.sleep(0.01)
        process.send_signal(signal.SIGINT)
        process.communicate(timeout=PATIENCE)
    assert process.returncode == -signal.SIGINT
    assert not list(cli.folder.glob("out.npy*"))


def test_quant_changes_the_logits_a_little(cli, tiny_folder):
    exact, quantized = (
        read_array(cli.ok("logits", tiny_folder, "--tokens", "1,2,3", "-o", "-", *flags).out)[-1]
        for flags in ([], ["--quant", "q8_0"])
    )
    error = sum((a - b) ** 2 for a, b in zip(exact, quantized, strict=True)) / sum(a * a for a in exact)
    assert 0 < error < 1e-2


@pytest.mark.parametrize("tokens", ["", "1,", "1,,2", "1 2", "-1", "1.5", "[1", "[]", "99999999999999999999", "261"])
def test_bad_token_ids_leave_the_old_file(cli, tiny_gguf, tmp_path, tokens):
    (tmp_path / "out.npy").write_text("old")
    assert "token" in cli.fails(2, "logits", tiny_gguf, "--tokens", tokens, "-o", "out.npy")
    assert (tmp_path / "out.npy").read_text() == "old"
